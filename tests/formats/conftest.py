import pytest

from splat_addon.core.asset import ReadOptions
from splat_addon.core.disk_cache import DiskCache
from tests.formats.scenes import small_scene
from tests.support.sog_writer import random_splats, write_sog


@pytest.fixture
def read_options(tmp_path):
    return ReadOptions(DiskCache(tmp_path / "cache"))


@pytest.fixture
def manifest(tmp_path):
    return small_scene(tmp_path / "scene")


@pytest.fixture
def meta(tmp_path):
    return write_sog(tmp_path / "single", random_splats(100, bands=1))
