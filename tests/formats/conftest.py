import pytest

from splat_addon.disk_cache import DiskCache
from splat_addon.formats.scene import Access


@pytest.fixture
def access(tmp_path):
    return Access(DiskCache(tmp_path / "cache"))
