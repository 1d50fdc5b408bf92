import tempfile

import numpy as np
import pytest

from splat_addon.engine.planning.parcels import pack
from tests.support.worlds import manifest_only


@pytest.mark.parametrize("folder", ["there", "missing"])
def test_large_arrays_arrive_and_leave_no_file_even_when_none_can_be_written(tmp_path, monkeypatch, folder):
    (tmp_path / "there").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / folder))
    ours, theirs = manifest_only([[1]]), manifest_only([[2]])
    arrays = [np.arange(100_001).astype(np.uint8), np.arange(50_000.0), np.arange(3)]
    parcel = pack((ours, arrays), {ours: 7}.__getitem__)
    assert (len(parcel.pickled) < 1000) == (folder == "there")
    asset, arrived = parcel.unpack({7: theirs})
    assert asset is theirs
    assert all(map(np.array_equal, arrived, arrays))
    assert all(each.flags.aligned for each in arrived)
    del arrived
    assert not list((tmp_path / "there").iterdir())
