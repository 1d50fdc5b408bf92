import pytest

from tests.blender import scenes
from tests.support.sog_writer import write_sog
from tests.window.remote import open_window


@pytest.fixture(scope="package")
def shared_window(program):
    with open_window(program) as remote:
        yield remote


@pytest.fixture
def blender(shared_window):
    """The window, on a new file. Handlers and panels only print their errors, so the output is checked."""
    already = [len(text) for text in shared_window.running.output()]
    shared_window.start_afresh()
    yield shared_window
    shared_window("None")
    for text, start in zip(shared_window.running.output(), already, strict=True):
        assert "Traceback" not in text[start:], text[start:]


@pytest.fixture(scope="session")
def ground(tmp_path_factory):
    return scenes.write_ground(tmp_path_factory.mktemp("scenes") / "ground")


@pytest.fixture(scope="session")
def markers(tmp_path_factory):
    return write_sog(tmp_path_factory.mktemp("scenes") / "markers.sog", scenes.markers())
