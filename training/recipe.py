"""Everything that decides what a training run does."""

from dataclasses import dataclass

from wat3r_core.models.sizes import SIZES, ModelSize


@dataclass(frozen=True)
class ClipFormat:
    """Clips of one shape. A step takes `clips` of them, and some of their `frames`."""

    height: int
    width: int
    frames: int
    clips: int

    @property
    def frames_used(self) -> range:
        """How many frames of each clip a step may take."""
        return range(max(self.frames - 3, (self.frames + 1) // 2), self.frames + 1)

    @property
    def maps(self) -> int:
        """How many of those get a depth map."""
        return min(self.frames_used.start, 2)


# Pairs give variety of scene and shape cheaply; the longer clips are the pipeline's windows.
_FORMATS = (
    ClipFormat(224, 392, frames=2, clips=64),
    ClipFormat(294, 392, frames=2, clips=48),
    ClipFormat(392, 392, frames=2, clips=36),
    ClipFormat(392, 266, frames=2, clips=48),
    ClipFormat(392, 518, frames=2, clips=28),
    ClipFormat(322, 518, frames=2, clips=32),
    ClipFormat(518, 392, frames=2, clips=28),
    ClipFormat(266, 392, frames=4, clips=24),
    ClipFormat(294, 518, frames=4, clips=18),
    ClipFormat(224, 392, frames=8, clips=18),
    ClipFormat(294, 392, frames=8, clips=14),
    ClipFormat(350, 518, frames=8, clips=8),
)


@dataclass(frozen=True)
class Recipe:
    """The defaults train `compact` on one large GPU."""

    size: ModelSize = SIZES["compact"]
    seed: int = 1
    steps: int = 16_000
    minutes: float = float("inf")  # the schedule is squeezed to end within this time

    learning_rate: float = 1e-3
    warm_up_steps: int = 200
    weight_decay: float = 0.05
    gradient_clip: float = 1.0
    average_decay: float = 0.998
    camera_weight: float = 10.0
    flow_weight: float = 3.0
    feature_dropout: float = 0.1

    formats: tuple[ClipFormat, ...] = _FORMATS
    frames_per_render: int = 64
    renders_per_seabed: int = 3
    pool_batches: int = 8  # each format's pool holds this many steps' worth of clips
    reuse: float = 3.0  # steps that a clip takes part in, on average

    validation_formats: tuple[ClipFormat, ...] = (
        ClipFormat(294, 392, frames=1, clips=8),
        ClipFormat(322, 518, frames=1, clips=8),
        ClipFormat(224, 392, frames=8, clips=4),
    )
    validation_seabeds: int = 24
    reports: int = 8
