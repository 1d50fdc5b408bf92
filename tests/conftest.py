import os
import sys
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, settings

from tests.support import ROOT, unavailable
from tests.support.program import TRACEBACK, Program

# The same examples on every run, and no limits that depend on the machine's speed.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Blender only prints an exception from a handler, a timer or a panel, and goes on."""
    report = yield
    in_blender = item.get_closest_marker("gpu") or item.get_closest_marker("program")
    if in_blender and report.when == "teardown" and report.passed and TRACEBACK in report.capstderr:
        report.outcome, report.longrepr = "failed", f"a traceback was printed:\n{report.capstderr}"
    return report


@pytest.fixture(autouse=True)
def no_swallowed_exception(monkeypatch):
    """The same, for tests that read their own output."""
    printed = []
    monkeypatch.setattr(sys, "excepthook", lambda _kind, error, _traceback: printed.append(error))
    yield
    if printed:
        raise printed[0]


@pytest.fixture
def uploads(gpu_context, monkeypatch):
    """The number of pages in each upload to the pool."""
    from splat_addon.engine.page_store import PageStore

    counts, store = [], PageStore.store
    monkeypatch.setattr(
        PageStore, "store", lambda own, keys, slots: counts.append(len(keys)) or store(own, keys, slots)
    )
    return counts


def pytest_addoption(parser):
    parser.addoption(
        "--draw-path",
        choices=("software", "hardware"),
        help="sort by numpy and draw triangles, or sort in compute and draw quads; default: the device's own",
    )


@pytest.fixture(scope="session", autouse=True)
def session_cache(tmp_path_factory):
    """Keeps the tests, and the processes they start, out of the user's own cache and settings."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPLAT_STREAM_CACHE", str(folder))
        patch.setenv("BLENDER_USER_RESOURCES", str(tmp_path_factory.mktemp("user")))
        yield folder


@pytest.fixture(scope="session")
def shared_data():
    """Real scenes and reference pictures, which lie beside the checkout."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        if (ROOT.parent / "shared").exists():
            pytest.fail("../shared has no data folder", pytrace=False)
        pytest.skip("../shared is absent")
    return folder


@pytest.fixture(scope="session")
def gpu_context(request):
    """Starts the GPU without a window, and gives the back end's name: "OPENGL" or "VULKAN"."""
    import bpy  # noqa: F401  (it provides the gpu module)
    import gpu

    gpu.init()
    backend = gpu.platform.backend_type_get()
    # Blender falls back to OpenGL in silence, which would leave Vulkan untested.
    expected = os.environ.get("SPLAT_STREAM_EXPECT_BACKEND", backend)
    assert backend == expected, f"Blender started {backend}, not {expected}"
    with pytest.MonkeyPatch.context() as patch:
        if path := request.config.getoption("--draw-path"):
            from splat_addon.render import device

            described = replace(device.describe(), software=path == "software")
            patch.setattr(device, "describe", lambda: described)
        yield backend


@pytest.fixture(scope="session")
def program(tmp_path_factory, session_cache):
    """The real Blender, with the built extension installed and enabled."""
    executable = os.environ.get("BLENDER")
    if not executable:
        unavailable("BLENDER does not name a Blender program")
    return Program.install(executable, tmp_path_factory.mktemp("blender"))
