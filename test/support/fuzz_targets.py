"""What the fuzz tries. Each target takes a random generator and a scratch folder."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from support import fuzz_seeds as seeds
from support.fuzz_seeds import FLOATS, INTEGERS, WORDS, damaged_bytes, damaged_text
from support.image_messages import RAW_ENCODINGS, camera_info, compressed, raw
from support.videos import CARRIERS

from wat3r_core.errors import InputError
from wat3r_core.readers.calibration_choice import check_calibration_file, choose_calibration
from wat3r_core.readers.images import read_image
from wat3r_core.readers.messages import ImageDecoder
from wat3r_core.readers.recording import open_recording
from wat3r_core.readers.source import Span
from wat3r_core.rectifier import Rectifier
from wat3r_core.settings import Settings, read_settings_file

_FORMATS = ("", "jpeg", "h264", "rgb8; tiff compressed", "bayer_rggb8; png compressed ")
_VIDEO_LABELS = ("h264", "hevc", "h264;nv12;bayer_rggb8;bayer_rggb8", "h264;gray;mono8")
_LENSES = (("plumb_bob", 5), ("rational_polynomial", 8), ("equidistant", 4), ("", 0), ("x", 14))


def raw_message(random, _):
    width, height = random.choice(((64, 48), (64, 48), (2, 2), (6, 2), (2, 6)))
    rgb = seeds.PICTURES[0][:height, :width]
    message = raw(rgb, random.choice(RAW_ENCODINGS), padding=random.choice((0, 1, 6)))
    for field in random.choices(("width", "height", "step", "encoding", "data", "rows"), k=2):
        if field == "encoding":
            change = {field: random.choice(RAW_ENCODINGS + WORDS[-8:])}
        elif field == "data":
            change = {field: damaged_bytes(random, message.data), "is_bigendian": 1}
        elif field == "rows":
            rows = random.choice((1, 2, 3))
            change = {"height": rows, "data": message.data[: rows * message.step]}
        else:
            change = {field: random.choice((*INTEGERS, *range(8), getattr(message, field) // 2))}
        message = replace(message, **change)
    _check_pictures(ImageDecoder().decode(message, None))


def compressed_message(random, _):
    data = damaged_bytes(random, random.choice(seeds.picture_files()))
    _check_pictures(ImageDecoder().decode(compressed(data, random.choice(_FORMATS)), None))


def video_packets(random, _):
    streams = seeds.video_streams()
    items = [data for stream in random.choices(streams, k=2) for _, data in stream]
    for _ in range(random.choice((1, 3, 9))):
        at = random.randrange(len(items))
        faults = ([], [random.choice(items)], *[[damaged_bytes(random, items[at])]] * 3)
        items[at : at + 1] = random.choice(faults)
    carry, label = random.choice(list(CARRIERS.values())), random.choice(_VIDEO_LABELS)
    decoder, pictures = ImageDecoder(), []
    for index, data in enumerate(items):
        with suppress(InputError):
            pictures += decoder.decode(carry(data, label), index)
    pictures += decoder.flush()
    _check_pictures(pictures)
    assert len({index for index, _ in pictures}) == len(pictures)


def picture_file(random, folder):
    (folder / "picture").write_bytes(damaged_bytes(random, random.choice(seeds.picture_files())))
    _check_pictures([(None, read_image(folder / "picture"))])


def video_file(random, folder):
    name, data = random.choice(seeds.video_files())
    (folder / name).write_bytes(damaged_bytes(random, data))
    with open_recording(folder / name, span=Span(random.choice((0, 0, 0.2)))) as recording:
        _check_pictures((frame.stamp_ns, frame.rgb) for frame in recording.frames())


def camera_info_message(random, _):
    model, count = random.choice(_LENSES)
    spread = random.choice((0.01, 0.3, 10))
    info = camera_info(model=model, d=[random.gauss(0, spread) for _ in range(count)])
    for field in random.choices(("k", "p", "d", "size", "roi", "none"), k=2):
        if field in ("k", "p", "d") and len(values := getattr(info, field)):
            values[random.randrange(len(values))] = random.choice(FLOATS)
        elif field == "size":
            name = random.choice(("width", "height", "binning_x", "binning_y"))
            setattr(info, name, random.choice(INTEGERS))
        elif field == "roi":
            region = (random.choice((0, 8, 24, 32, random.choice(INTEGERS))) for _ in range(4))
            info.roi = type(info.roi)(*region, False)
    topic = random.choice(("/image_raw", "/image_rect"))
    _rectify(Settings(flat_port=random.random() < 0.3), (64, 48), topic, "/camera_info", [info])


def calibration_file(random, folder):
    name, data = random.choice(seeds.CALIBRATIONS)
    damage = damaged_bytes if name.endswith(".bin") else damaged_text
    (folder / name).write_bytes(damage(random, data))
    settings = Settings(calibration=str(folder / name), flat_port=random.random() < 0.3)
    check_calibration_file(settings)
    _rectify(settings, random.choice(((320, 240), (160, 120))), "/cam1/image")


def settings_file(random, folder):
    (folder / "settings.yaml").write_bytes(damaged_text(random, random.choice(seeds.SETTINGS)))
    check_calibration_file(Settings().updated(read_settings_file(folder / "settings.yaml")))


def _check_pictures(pictures):
    for _, rgb in pictures:
        assert rgb.dtype == np.uint8 and rgb.ndim == 3 and rgb.shape[2] == 3 and rgb.size


def _rectify(settings, size, *topics_and_infos):
    chosen = choose_calibration(settings, size, *topics_and_infos)
    if chosen.calibration is None:
        raise InputError(*chosen.warnings)
    rectifier = Rectifier(chosen.calibration, *size, 80)
    assert np.isfinite(rectifier.camera.matrix).all()
    _check_pictures([(None, rectifier(np.zeros((*size[::-1], 3), np.uint8)))])


TARGETS = (
    raw_message,
    compressed_message,
    video_packets,
    picture_file,
    video_file,
    camera_info_message,
    calibration_file,
    settings_file,
)
