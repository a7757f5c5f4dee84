"""Where each sensor sits on the vehicle: from its setting, or else from TF."""

import numpy as np
from scipy.spatial.transform import Rotation

from wat3r_core.geometry import rigid
from wat3r_core.sensors.transforms import TransformTree, frame_name
from wat3r_core.settings import SENSOR_KINDS, Settings

# Half a turn about x: between forward-left-up and forward-right-down axes, either way.
FLIP = np.diag([1.0, -1.0, -1.0, 1.0])
# `link` has x along the view, y to the image's left and z to its top.
LINK_FROM_OPTICAL = rigid(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.zeros(3))
Z_DOWN_SUFFIXES = ("_frd", "_ned")


class Mounts:
    """`camera_note` says so if the images' frame had to be turned into an optical one."""

    def __init__(self, settings: Settings, tree: TransformTree) -> None:
        self.camera_note = ""
        self._tree, self._base = tree, frame_name(settings.base_frame)
        self._given = {
            kind: rigid(
                Rotation.from_euler("xyz", numbers[3:], degrees=True).as_matrix(),
                np.array(numbers[:3]),
            )
            for kind in ("camera", *SENSOR_KINDS)
            if (numbers := settings.mount(kind))
        }
        # Judged once, so that a joint cannot turn one answer into the other.
        self._is_optical: dict[str, bool] = {}

    def base_from_sensor(self, kind: str, frame_id: str, stamp_ns: int) -> np.ndarray | None:
        if kind in self._given:
            return self._given[kind]
        frame = frame_name(frame_id)
        base_from_frame = self._from_tf(frame, stamp_ns)
        if base_from_frame is None and frame.endswith(Z_DOWN_SUFFIXES):
            base_from_twin = self._from_tf(frame.rpartition("_")[0], stamp_ns)
            return None if base_from_twin is None else base_from_twin @ FLIP
        return base_from_frame

    def base_from_camera(self, frame_id: str, stamp_ns: int) -> np.ndarray | None:
        """The place of the optical frame, whichever axes the images' frame has."""
        if "camera" in self._given:
            return self._given["camera"] @ LINK_FROM_OPTICAL
        frame = frame_name(frame_id)
        base_from_frame = self._from_tf(frame, stamp_ns)
        if base_from_frame is None:
            return None
        if frame not in self._is_optical:
            self._is_optical[frame] = self._judge_optical(frame, base_from_frame, stamp_ns)
        if self._is_optical[frame]:
            return base_from_frame
        self.camera_note = (
            f"The images are labelled '{frame}', which is not an optical frame. The camera is "
            "taken to look along its x. Label them with a frame that has z along the view, x to "
            "the right and 'optical' in its name, or set camera_mount."
        )
        return base_from_frame @ LINK_FROM_OPTICAL

    def why_missing(self, kind: str, frame_id: str) -> str:
        remedy = f"set {kind}_mount to 'x y z roll pitch yaw'"
        if not (frame := frame_name(frame_id)):
            return f"Its messages name no frame, so its mount is unknown: {remedy}."
        fault = f"TF does not mount '{frame}' on '{self._base}': publish that, or {remedy}."
        frames = self._tree.frames
        if frames and self._base not in frames:
            fault += f" TF has no '{self._base}' at all: base_frame names the vehicle's body."
        return fault

    def _from_tf(self, frame: str, stamp_ns: int) -> np.ndarray | None:
        carried = self._tree.carries(self._base, frame)
        return self._tree.lookup(self._base, frame, stamp_ns) if carried else None

    def _judge_optical(self, frame: str, base_from_frame: np.ndarray, stamp_ns: int) -> bool:
        """By its name, by an optical frame that hangs from it, or by the likelier view."""
        if "optical" in frame.lower():
            return True
        for child in sorted(self._tree.frames):
            if "optical" in child.lower() and self._tree.parent(child) == frame:
                frame_from_child = self._tree.lookup(frame, child, stamp_ns)
                if frame_from_child is not None and frame_from_child[0, 2] > 0.9:
                    return False
        # Cameras seldom look straight up, and are seldom rolled. So the axis that runs across the
        # image is level: x in an optical frame, y in the other kind.
        x_up, y_up, z_up = base_from_frame[2, :3]
        return bool(z_up < -0.9 or (z_up < 0.9 and abs(x_up) <= abs(y_up)))
