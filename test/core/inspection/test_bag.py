"""Each fault of a bag is told, alone, and a sound bag has none."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.bags import CONTAINERS, noise, snapshot, stamp, write_part, write_split
from support.image_messages import camera_info, compressed, encoded
from support.inspections import (
    CALIBRATED,
    CAMERA,
    INFO,
    MOUNTED,
    codes,
    each,
    inspect,
    photo,
    record,
)
from support.sensor_messages import ZERO_S, header, ns, twist
from support.videos import CARRIERS, packets, pan

from wat3r_core.inspection import bag_contents
from wat3r_core.readers.source import Span


def lens(focal_px, **changes):
    k = (focal_px, 0, 39.5, 0, focal_px, 29.5, 0, 0, 1)
    return camera_info(k=k, size=(80, 60), **changes)


def after(seconds, rgb):
    return lambda t: photo(t, rgb if t >= seconds else None)


def filled(level):
    return np.full((60, 80, 3), level, np.uint8)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_gap_between_the_sampled_stretches_is_found_in_every_container(tmp_path, container):
    images = each(CAMERA, photo, 60, 2, keep=lambda t: not 15 < t < 20)
    bag = record(tmp_path, CALIBRATED, images, container=container)
    before = snapshot(tmp_path)
    report = inspect(bag)
    assert codes(report) == ["image_gap"] and snapshot(tmp_path) == before
    assert report.problems[0].message.startswith("/cam/image has a gap of 5.0 s at 15.0 s.")
    assert (report.footage.frames, report.footage.rate_hz) == (111, pytest.approx(2))


FAULTS = {
    "zero stamps": (lambda t: photo(ZERO_S), "image_stamps", "zero, repeated"),
    "one stamp": (lambda t: photo(0), "image_stamps", "zero, repeated"),
    "another clock": (lambda t: photo(t - 7200), "image_stamps", "from the record time"),
    "skew": (lambda t: photo(t - 12), "clock_skew", "12.0 s behind the record time"),
    "step ahead": (lambda t: photo(t + 30 * (t > 16)), "image_stamps", "stepped by +30.0 s"),
    "step back": (lambda t: photo(t - 3 * (t > 19)), "clock_skew", "moved by -3.0 s"),
    "black": (after(30, filled(1)), "black_frames", "are black"),
    "blank": (after(30, filled(90)), "blank_frames", "are blank"),
    "saturated": (after(30, filled(255)), "saturated_frames", "are saturated"),
    "larger": (after(30, noise(1, 160, 120)), "size_change", "80x60 to 160x120"),
    "reshaped": (after(30, noise(1, 90, 50)), "size_change", "drops"),
    "short buffer": (
        lambda t: replace(photo(t), height=60 + (t > 30)),
        "unreadable_frames",
        "do not decode",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_of_the_images_is_told_with_a_fix(tmp_path, fault):
    message_at, code, words = FAULTS[fault]
    report = inspect(record(tmp_path, CALIBRATED, each(CAMERA, message_at, 40, 4)))
    assert codes(report) == [code]
    assert words in report.problems[0].message and report.problems[0].fix
    is_unsound = fault in ("zero stamps", "one stamp", "another clock")
    assert report.footage.stamps == ("record" if is_unsound else "header")


def test_frames_lost_in_transport_are_told_from_a_recorder_that_writes_in_bursts(tmp_path):
    random = np.random.default_rng(0)
    bursts = [(topic, (t + 0.3) // 0.3 * 0.3, m) for topic, t, m in each(CAMERA, photo, 10)]
    assert codes(inspect(record(tmp_path / "bursts", CALIBRATED, bursts))) == []
    lossy = each(CAMERA, photo, 10, 30, keep=lambda _: random.random() > 0.3)
    assert codes(inspect(record(tmp_path / "lossy", CALIBRATED, lossy))) == ["dropped_frames"]


def test_a_strobe_survey_has_no_gaps_but_a_camera_that_dies_is_told(tmp_path):
    stills = each(CAMERA, photo, 200, 0.2)
    assert codes(inspect(record(tmp_path / "a", CALIBRATED, stills))) == []
    report = inspect(record(tmp_path / "b", CALIBRATED, stills, [(INFO, 400, lens(100))]))
    assert "stops 3 min 25 s before the recording does" in report.problems[0].message


@pytest.mark.parametrize(
    ("infos", "code", "fx"),
    [
        ([], "no_calibration", None),
        ([(INFO, 0, lens(0))], "refused_calibration", None),
        ([(INFO, 0, lens(100, model="omni"))], "refused_calibration", None),
        ([(INFO, 0, lens(100, d=(0, 0, 0, 0.07, 0)))], "doubtful_calibration", 100),
        (each(INFO, lambda t: lens(100 + 20 * (t > 3))), "changing_calibration", 100),
    ],
)
def test_a_fault_of_camera_info(tmp_path, infos, code, fx):
    report = inspect(record(tmp_path, infos, each(CAMERA, photo)))
    assert codes(report) == [code]
    assert (report.calibration and report.calibration.fx) == fx


def test_a_span_has_its_own_count_picture_calibration_and_problems(tmp_path):
    infos = each(INFO, lambda t: lens(100 + 20 * (t >= 3)))
    bag = record(tmp_path, infos, each(CAMERA, lambda t: photo(t, filled(0) if t < 3 else None)))
    report = inspect(bag, span=Span(3, 4.5))
    assert (codes(report), report.footage.frames, report.calibration.fx) == ([], 15, 120)
    assert np.array_equal(report.first_picture, noise(0, 80, 60))
    assert "no frame between" in inspect(bag, span=Span(9)).error


@pytest.mark.parametrize("container", ["mcap", "db3", "bag"])
def test_a_bag_that_was_cut_off(tmp_path, container):
    bag = record(tmp_path, CALIBRATED, each(CAMERA, photo), container=container)
    bag.write_bytes(bag.read_bytes()[:500_000])
    report = inspect(bag)
    assert codes(report) == ["damaged"] and "cut short" in report.problems[0].message
    assert 20 < report.footage.frames < 40


def test_the_stream_that_loses_is_listed_with_the_reason(tmp_path):
    def packed(t):
        return replace(compressed(encoded(noise(0, 80, 60))), header=header(t, "camera"))

    bag = record(tmp_path, each(CAMERA, photo, 1), each(f"{CAMERA}/compressed", packed, 2))
    raw, jpeg = inspect(bag).cameras
    assert (raw.used, jpeg.used, raw.encoding) == (False, True, "rgb8")
    assert "same camera" in raw.reason
    assert inspect(bag, image_topic=CAMERA).cameras[0].reason == "--image-topic names it."


def test_large_parts_that_are_compressed_whole_are_sampled_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(bag_contents, "_MAX_QUICKLY_UNPACKED_BYTES", 0)
    rows = [(topic, ns(t), m) for topic, t, m in CALIBRATED + each(CAMERA, photo, 60, 2)]
    *_, last = write_split(tmp_path / "dive", rows, "mcap.zstd", per_part=40)
    last.write_bytes(b"never opened")
    report = inspect(tmp_path / "dive")
    assert (codes(report), report.footage.frames, report.footage.rate_hz) == ([], 120, 2)
    assert "only the start" in report.checked[0]


@pytest.mark.parametrize("carrier", CARRIERS)
def test_video_in_messages_that_starts_between_keyframes_is_sound(tmp_path, carrier):
    sent = list(enumerate(packets(pan(30) * 6, params="bframes=2")))[3:]
    rows = [
        (CAMERA, stamp(n + 2), CARRIERS[carrier](data, "h264", stamp(shown)))
        for n, (shown, data) in sent
    ]
    report = inspect(write_part(tmp_path / "dive", rows))
    assert (codes(report), report.footage.width, report.footage.frames) == (
        ["no_calibration"],
        96,
        177,
    )


@pytest.mark.parametrize("container", ["mcap", "db3", "bag"])
def test_a_corrupted_bag_gives_a_report_or_a_refusal(tmp_path, container):
    rows = CALIBRATED, MOUNTED, each(CAMERA, photo, 2, 1), each("/dvl", twist, 2)
    bag, random = record(tmp_path, *rows, container=container), np.random.default_rng(0)
    sound = np.frombuffer(bag.read_bytes(), np.uint8)
    for _ in range(20):
        data = sound.copy()
        data[random.integers(len(data), size=10)] = random.choice([0, 127, 255], 10)
        bag.write_bytes(data.tobytes())
        found = json.loads(inspect(bag).as_json())
        assert found["error"] or found["checked"]
