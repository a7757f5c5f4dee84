"""Bags of every container, cut and damaged at seeded places."""

import numpy as np
import pytest
from support.bags import CONTAINERS, dive, indices, noise, read, snapshot, stamp, write_part

from wat3r_core.errors import InputError

COUNT = 24
IMAGE_BYTES = noise(0).nbytes
# Only these notice a changed pixel.
CHECKSUMMED = ("mcap", "mcap zstd", "mcap lz4", "mcap messages", "bag bz2")
CASES = 12


@pytest.fixture(scope="module", params=CONTAINERS)
def stored(request, tmp_path_factory):
    """The container, a file of it to overwrite, and that file's sound bytes."""
    file = write_part(tmp_path_factory.mktemp("bag") / "dive", dive(COUNT), request.param)
    return request.param, file, file.read_bytes()


def attempt(file, content):
    """The frames and the warnings. A refusal gives no frames, and itself as the warning."""
    file.write_bytes(content)
    before = snapshot(file.parent)
    try:
        frames, recording = read(file)
        return frames, recording.warnings
    except InputError as error:
        return [], [str(error)]
    finally:
        assert snapshot(file.parent) == before


def lying_whole(container, content):
    """How many pictures must be read at least: all that are there, less a block."""
    if container not in ("mcap", "mcap unchunked", "bag"):
        # A zstd block holds 128 KiB. SQLite's tables come first, and a row's leaf after its data.
        slack_bytes = (131_072 if ".zstd" in container else 0) + (
            70_000 if "db3" in container else 40_000
        )
        return min((len(content) - slack_bytes) // (IMAGE_BYTES * 1.25), COUNT - 1)
    tails = (noise(n).tobytes()[-64:] for n in range(COUNT))
    return sum(tail in content for tail in tails)


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["cut", "zero-filled"])
def test_a_power_loss_keeps_what_was_written_and_is_stated(stored, filler):
    container, file, sound = stored
    places = np.random.default_rng(1).integers(1, len(sound) - 8192, CASES).tolist()
    for size in [0, 5, *places, *([] if filler else [len(sound) - 1])]:
        frames, warnings = attempt(file, sound[:size] + filler * (len(sound) - size + 8192))
        assert indices(frames) == list(range(len(frames))), size
        assert len(frames) >= lying_whole(container, sound[:size]), size
        assert any(file.name in warning for warning in warnings), size


def test_damage_gives_sound_frames_or_a_stated_loss(stored):
    container, file, sound = stored
    random = np.random.default_rng(2)
    for case in range(2 * CASES):
        length = int(random.choice([1, 8, 512, 4096]))
        # Heads and indexes, where most can go wrong, lie at the ends.
        regions = [(0, 6000), (len(sound) - 4000, len(sound)), (0, len(sound))]
        start = int(random.integers(*regions[case % 3]))
        noisy = random.bytes(length) if case % 2 else bytes(length)
        frames, warnings = attempt(
            file, (sound[:start] + noisy + sound[start + length :])[: len(sound)]
        )
        exact = {stamp(n): noise(n) for n in range(COUNT)}
        changed = sum(not np.array_equal(f.rgb, exact.get(f.stamp_ns)) for f in frames)
        assert changed <= (0 if container in CHECKSUMMED else 2), (start, length)
        assert len(frames) == COUNT or warnings, (start, length)


@pytest.mark.parametrize("is_cut", [False, True], ids=["closed", "cut"])
def test_damage_in_the_middle_loses_only_that_stretch(stored, is_cut):
    container, file, sound = stored
    middle = len(sound) // 2 // 4096 * 4096
    content = sound[:middle] + bytes(5 * 4096) + sound[middle + 5 * 4096 :]
    frames, warnings = attempt(file, content[:-4096] if is_cut else content)
    stamps = {frame.stamp_ns for frame in frames}
    if container.endswith(".zstd"):
        # One compressed stream has no place to go on from.
        assert len(stamps) == COUNT or warnings
    else:
        assert {stamp(n) for n in (*range(5), *range(COUNT - 7, COUNT - 4))} <= stamps
        assert len(stamps) < COUNT and "damaged" in " ".join(warnings)
