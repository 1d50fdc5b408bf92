import pytest

from splat_addon.engine import engine as engines
from splat_addon.engine.messages import Settings
from tests.support.worlds import WALL, write_patches


@pytest.fixture(scope="package")
def shared_engine(gpu_context):
    """One for all tests, so that its workers start once."""
    engines.shutdown()
    engines.shared().jobs.size = 2  # so that as many loads run at once on every machine
    yield engines.shared()
    engines.shutdown()


@pytest.fixture
def engine(shared_engine):
    shared_engine.configure(Settings(vram_budget_bytes=1 << 30))
    yield shared_engine
    shared_engine.close_viewports()
    shared_engine.retain(["keeps the workers"])
    assert shared_engine.usage().gpu_bytes == 0


@pytest.fixture
def limit(engine):
    """Sets the VRAM budget, in MB."""
    return lambda megabytes, **more: engine.configure(Settings(int(megabytes * 2**20), **more))


@pytest.fixture(scope="session")
def wall_path(tmp_path_factory):
    """Twelve speckled leaves that fill the default camera's view, of 4,096, 1,024 and 64 splats."""
    return write_patches(tmp_path_factory.mktemp("wall"), WALL, leaves_per_chunk=3)
