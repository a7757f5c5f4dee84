import numpy as np
import pytest
from support.scenes import exact_map

from wat3r_core import spill
from wat3r_core.spill import Spill
from wat3r_core.tracking.sparse_map import LANDMARK, RESIDENT_KEYFRAMES


@pytest.fixture(params=["writable", "unwritable"])
def writable(request, tmp_path, monkeypatch):
    (tmp_path / "unwritable").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / request.param))
    monkeypatch.setattr(spill, "GROWTH_BYTES", 1000)
    return request.param == "writable"


def test_what_is_stored_comes_back_whether_or_not_the_disk_takes_it(writable, tmp_path):
    room, random = Spill(), np.random.default_rng(0)
    arrays = [random.random(size) for size in (0, 5, 1000)]
    stored = [room.store(array) for array in arrays]
    table = np.zeros(4, LANDMARK)
    for row in range(300):
        table = room.grown("table", table, row + 1)
        table["anchor"][row] = row
    assert all(
        np.array_equal(each.load(), array) for each, array in zip(stored, arrays, strict=True)
    )
    assert table["anchor"][:300].tolist() == list(range(300))
    assert ("stay in memory" in room.fault) is not writable
    assert not list(tmp_path.glob("writable/wat3r/*"))


def test_old_keyframes_keep_their_tracks_on_disk(writable):
    sparse_map = exact_map(np.random.default_rng(0), keyframes=3)
    first = sparse_map.keyframes[0]
    before = first.tracks
    for index in range(RESIDENT_KEYFRAMES):
        sparse_map.add_keyframe(index, 0, np.eye(4), 1.0)
    assert first.tracks is not before
    assert np.array_equal(first.tracks.ids, before.ids)
    np.testing.assert_allclose(first.tracks.pixels, before.pixels, atol=1e-4)
