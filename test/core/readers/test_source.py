from math import inf, nan

import numpy as np
import pytest
from support.bags import CONTAINERS, dive, indices, noise, read, write_part

from wat3r_core.errors import InputError
from wat3r_core.readers.recording import Span, open_recording


@pytest.mark.parametrize("bounds", [(-1, 5), (5, 5), (nan, 5), (0, nan), (inf, inf)])
def test_an_impossible_span_is_refused(bounds):
    with pytest.raises(InputError, match=r"--start|--end"):
        Span(*bounds)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_span_gives_its_first_picture_and_then_all_of_its_frames(tmp_path, container):
    file = write_part(tmp_path / "dive", dive(60, 8, 6), container, chunk_bytes=999)
    with open_recording(file, span=Span(4.1, 4.5)) as recording:
        np.testing.assert_array_equal(recording.first_picture(), noise(41, 8, 6))
        assert indices(list(recording.frames())) == [41, 42, 43, 44]
    assert (recording.frame_count, recording.warnings) == (4, [])
    assert len(read(file, span=Span(0, 1e300))[0]) == 60
    with pytest.raises(InputError, match=r"It lasts 5\.9 s"):
        read(file, span=Span(1e300))
