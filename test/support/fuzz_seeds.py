"""Sound input of each kind, and ways to damage it."""

import io
import re
import struct
import tempfile
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from support.image_messages import encoded
from support.videos import packets, pan, write_video

PICTURES = pan(12, 64, 48)
INTEGERS = (0, 1, 2, 3, 47, 255, 256, 9999, 32_000, 65_535, 2**31 - 1, 2**32 - 1)
FLOATS = (0, -1, 1e-320, 1e-9, 0.5, 7, 1e9, 1e308, -1e308, float("inf"), float("nan"))
WORDS = (
    *map(str, INTEGERS + FLOATS),
    *("", "9" * 5000, "1e999", ".nan", "0x10", "1_0", "٣", "true", "~", "~nobody/x", "[]", "{}"),
    *("[[1]]", "{a: b}", "{data: 1}", "&a [1]", "*a", "&b [*b]", "? [a]", "!!binary x", "\0"),
    *('"\\ud800"', '"\\U99999999"', "[" * 3000, "\n---\n", "\t", "<a>", "&amp;", "é\x1b[0m"),
    *("equidistant", "rational_polynomial", "refractive", "FULL_OPENCV", "cam0", "[image]"),
)

_K = "300, 0, 159.5, 0, 300, 119.5, 0, 0, 1"
_ROS = f"""image_width: 320
image_height: 240
camera_name: down
camera_matrix: {{rows: 3, cols: 3, data: [{_K}]}}
"""
_KALIBR = """cam{0}:
  camera_model: pinhole
  intrinsics: [300, 301, 159.5, 119.5]
  distortion_model: {1}
  distortion_coeffs: [-0.1, 0.01, 0.001, 0.001]
  resolution: [320, 240]
  rostopic: /cam{0}/image
"""
_TEXT_CALIBRATIONS = (
    _ROS + "distortion_model: plumb_bob\ndistortion_coefficients:\n  data: [-0.2, 0.1, 0, 0, 0]\n",
    _ROS + "distortion_model: equirefractive\ndistortion_coefficients: [0.1, 0, 0, 0]\n"
    "refractive_index: [1.33, 1]\n",
    f"%YAML:1.0\n---\nimage_size: [320, 240]\ncameraMatrix: !!opencv-matrix\n  dt: d\n"
    f"  data: [{_K}]\ndistCoeffs: [0.2, 0.1, 0, 0, 0, 0.3, 0.1, 0]\n",
    '{"camera_matrix": [[300, 0, 159.5], [0, 300, 119.5], [0, 0, 1]], '
    '"dist_coeffs": [[-0.2, 0.1, 0, 0, 0]]}',
    '<?xml version="1.0" encoding="utf-8"?>\n<opencv_storage>\n<image_width>320</image_width>\n'
    "<image_height>240</image_height>\n<fisheye_model>1</fisheye_model>\n"
    f"<camera_matrix><data>{_K.replace(',', '')}</data></camera_matrix>\n"
    "<distortion_coefficients><data>0.1 0 0 0</data></distortion_coefficients>\n</opencv_storage>",
    f"[image]\nwidth\n320\nheight\n240\n[down]\ncamera matrix\n{_K.replace(',', '')}\n"
    "distortion\n-0.2 0.1 0 0 0\n",
    f"height: 480\nwidth: 640\ndistortion_model: plumb_bob\nd: [-0.1, 0, 0, 0, 0]\nk: [{_K}]\n"
    "binning_x: 1\nbinning_y: 1\nroi:\n  x_offset: 0\n  y_offset: 0\n  height: 240\n  width: 320\n",
    _KALIBR.format(0, "radtan") + _KALIBR.format(1, "equidistant"),
    "# Camera list\n1 SIMPLE_RADIAL 320 240 300 160 120 -0.1\n",
    "1 OPENCV_FISHEYE 320 240 200 200 160 120 0.1 0.01 0 0\n",
)
CALIBRATIONS = (
    *(("camera.yaml", text.encode()) for text in _TEXT_CALIBRATIONS),
    ("cameras.bin", struct.pack("<QIiQQ8d", 1, 1, 4, 320, 240, 300, 300, 160, 120, -0.1, 0, 0, 0)),
)
SETTINGS = (
    b"image_size: 320\nflat_port: true\nkeyframe_parallax: 0.04\nmodel: compact\nimu_topic: off\n",
    b"/**:\n  ros__parameters:\n    dvl_mount: [0.1, 0, -0.2, 180, 0, 0]\n    window: 8\n"
    b'    calibration: "~/absent.yaml"\n    imu_time_offset: -0.01\n',
    (Path(__file__).parents[2] / "config" / "wat3r.yaml").read_bytes(),
)


@cache
def picture_files():
    rgb, exif = PICTURES[0], Image.Exif()
    exif[0x0112] = 6

    def saved(kind, mode="RGB", **options):
        file = io.BytesIO()
        Image.fromarray(rgb).convert(mode).save(file, kind, **options)
        return file.getvalue()

    return (
        *(encoded(rgb, suffix) for suffix in (".jpg", ".png", ".tif", ".bmp", ".webp", ".ppm")),
        *(encoded(rgb.astype(np.uint16) << 4, suffix) for suffix in (".png", ".tif")),
        *(encoded(rgb[..., 0], suffix) for suffix in (".jpg", ".png", ".pgm")),
        saved("JPEG", progressive=True, exif=exif),
        saved("PNG", "P", exif=exif),
        saved("TIFF", "RGBA", big_tiff=True),
        saved("TIFF", "L", exif=exif),
    )


@cache
def video_streams():
    kinds = ("keyint=4", "keyint=4:bframes=2:open-gop=1")
    streams = [packets(PICTURES, encoder, k) for encoder in ("libx264", "libx265") for k in kinds]
    return [*streams, packets(PICTURES, params="keyint=4:intra-refresh=1:cqm=jvt")]


@cache
def video_files():
    kinds = {
        "a.mp4": {"pixel_aspect": Fraction(4, 3)},
        "a.mov": {"encoder": "libx265", "pixels": "yuv420p10le"},
        "a.mkv": {},
        "a.ts": {"params": "tff=1"},
        "a.h264": {},
        "a.avi": {"encoder": "mjpeg", "full_range": True},
    }
    with tempfile.TemporaryDirectory() as folder:
        exact = {"fflags": "bitexact"}
        paths = [write_video(Path(folder, n), PICTURES, options=exact, **kinds[n]) for n in kinds]
        return [(path.name, path.read_bytes()) for path in paths]


def damaged_bytes(random, data):
    """With a few faults, which favour the two ends: headers and indexes lie there."""
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 8))):
        reach = min(random.choice((32, 200, 1000, len(data))), len(data))
        at = random.randint(0, reach)
        at = len(data) - at if random.random() < 0.25 else at
        number = random.choice(INTEGERS).to_bytes(4, random.choice(("big", "little")))
        length, new = random.choice(
            [
                *[(1, random.randbytes(1))] * 4,
                *[(4, number), (2, number[:2]), (8, struct.pack("<d", random.choice(FLOATS)))],
                *[(len(data), b""), (random.randint(1, 200), b""), (0, data[at : at + 99])],
            ]
        )
        data[at : at + length] = new
    return bytes(data)


def damaged_text(random, data):
    """With a few words or lines replaced, so that it mostly gets past the syntax."""
    if random.random() < 0.15:
        return damaged_bytes(random, data)
    text = data.decode(errors="replace")
    for _ in range(random.choice((1, 1, 2, 3))):
        pattern = random.choice((r"-?\d[\d.]*", r"-?\d[\d.]*", r"[\w.-]+", r"(?<=: ).+", r".*\n"))
        if found := list(re.finditer(pattern, text)):
            place = random.choice(found)
            plausible = f"{random.gauss(0, 1) * 10 ** random.randint(-1, 3):.3g}"
            new = random.choice((*random.choices(WORDS, k=3), plausible, random.choice(found)[0]))
            text = text[: place.start()] + new + text[place.end() :]
    return text.encode()
