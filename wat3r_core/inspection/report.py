"""The answers of an inspection. Field names are the keys of its JSON, and None is unknown."""

import json
from dataclasses import asdict, dataclass, field, replace

import numpy as np


@dataclass(frozen=True)
class Problem:
    """`code` is for scripts. `fix` is empty if the message itself gives the way out."""

    code: str
    message: str
    fix: str = ""


@dataclass(frozen=True)
class TopicEntry:
    name: str
    type: str
    count: int
    rate_hz: float | None


@dataclass(frozen=True)
class Contents:
    name: str
    container: str
    parts: tuple[str, ...]
    size_bytes: int
    duration_s: float | None = None
    messages: int | None = None
    topics: tuple[TopicEntry, ...] = ()


@dataclass(frozen=True)
class Mount:
    """As the `*_mount` settings write it. `source` is `tf` or the name of the setting."""

    source: str
    xyz_m: tuple[float, ...]
    rpy_deg: tuple[float, ...]


@dataclass(frozen=True)
class ImageTopic:
    topic: str
    encoding: str | None
    is_camera: bool
    used: bool
    reason: str


@dataclass
class Footage:
    """`stamps` is header, record, video or index. `latency_s` is record time less header stamp."""

    image_topic: str | None = None
    frames: int | None = None
    width: int | None = None
    height: int | None = None
    encoding: str | None = None
    rate_hz: float | None = None
    stamps: str | None = None
    latency_s: float | None = None
    frame_id: str | None = None
    camera_mount: Mount | None = None
    rectified_width: int | None = None
    rectified_height: int | None = None
    masked_share: float | None = None


@dataclass(frozen=True)
class Lens:
    """For the images' own size. Fields of view are across and down, outside any flat port."""

    source: str
    model: str
    fx: float
    fy: float
    cx: float
    cy: float
    coefficients: tuple[float, ...]
    port_index: float | None
    field_of_view_deg: tuple[float, float] | None
    rectified_focal_px: float
    rectified_field_of_view_deg: tuple[float, float]


@dataclass(frozen=True)
class Sensor:
    kind: str
    topic: str
    used: bool
    reason: str
    frame_id: str | None = None
    mount: Mount | None = None


@dataclass
class Report:
    """Filled in step by step, so that what was found before an `error` is kept.

    `error` is what would stop a run. `checked` says how much of the recording was looked at.
    `first_picture` (H, W, 3) is as decoded.
    """

    footage: Footage = field(default_factory=Footage)
    recording: Contents | None = None
    cameras: list[ImageTopic] = field(default_factory=list)
    calibration: Lens | None = None
    calibration_reason: str | None = None
    sensors: list[Sensor] = field(default_factory=list)
    can_be_metric: bool | None = None
    scale_reason: str | None = None
    problems: list[Problem] = field(default_factory=list)
    checked: list[str] = field(default_factory=list)
    error: str | None = None
    first_picture: np.ndarray | None = None

    def as_json(self) -> str:
        """One object with the same keys whatever is known. Those of `footage` are at the top."""
        rest = asdict(replace(self, first_picture=None))
        del rest["first_picture"]
        return json.dumps({**rest.pop("footage"), **rest}, indent=2, allow_nan=False)
