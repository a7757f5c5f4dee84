"""Serialised messages to objects, by the bag's own definitions or by the usual ones."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from rosbags.interfaces.typing import Typesdict
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from wat3r_core.errors import InputError
from wat3r_core.readers.topics import DVL_TYPE, TF_TYPES
from wat3r_core.readers.video_messages import DEFINITIONS

_DVL_FIELDS = """
std_msgs/Header header
uint8 velocity_mode
uint8 dvl_type
geometry_msgs/Vector3 velocity
float64[9] velocity_covar
float64 altitude
float64 course_gnd
float64 speed_gnd
uint8 num_good_beams
float32 sound_speed
bool beam_ranges_valid
bool beam_velocities_valid
geometry_msgs/Vector3[4] beam_unit_vec
float64[4] range
float32[4] range_covar
float32[4] beam_quality
float32[4] beam_velocity
float32[4] beam_velocity_covar
"""
DVL_DEFINITION = get_types_from_msg(_DVL_FIELDS, DVL_TYPE)

_IDL_SEPARATOR = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


def deserialise(data: bytes | memoryview, message_type: str, definition: str, is_ros1: bool) -> Any:
    fault = "Its type is unknown."
    for store in _stores(message_type, definition, is_ros1):
        try:
            read = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
            return read(data, message_type)
        # rosbags lets the errors of struct, NumPy and its own assertions through.
        except Exception as error:
            fault = str(error) or "Its length does not match its type."
    raise InputError(fault)


def _stores(message_type: str, definition: str, is_ros1: bool) -> Iterator[Typestore]:
    """Humble's SQLite bags hold no definitions. Later releases added a field to Range."""
    if definition and (own := _own_store(message_type, definition, is_ros1)):
        yield own
        return
    for release in [Stores.ROS1_NOETIC] if is_ros1 else [Stores.ROS2_HUMBLE, Stores.ROS2_JAZZY]:
        if message_type in (store := _usual_store(release)).fielddefs:
            yield store


@lru_cache(maxsize=256)
def _own_store(message_type: str, definition: str, is_ros1: bool) -> Typestore | None:
    """None if the definition is damaged: it does not parse, or a standard type lacks a field."""
    usual = _usual_store(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE).fielddefs
    store = get_typestore(Stores.EMPTY)
    try:
        types = _parsed(message_type, definition)
        store.register(types)
        store.get_msgdef(message_type)
    except Exception:  # As in `deserialise`.
        return None
    for name in types.keys() & usual.keys() - {DVL_TYPE, *DEFINITIONS}:
        if not dict(usual[name][1]).keys() <= dict(types[name][1]).keys():
            return None
    return store


def _parsed(message_type: str, definition: str) -> Typesdict:
    if not (_IDL_SEPARATOR.match(definition) or re.search(r"^module \w+ \{", definition, re.M)):
        return get_types_from_msg(definition, message_type)
    types: Typesdict = {}
    for idl in filter(str.strip, _IDL_SEPARATOR.split(definition)):
        types |= get_types_from_idl(idl)
    return types


@cache
def _usual_store(release: Stores) -> Typestore:
    store = get_typestore(release)
    others = {
        **dict.fromkeys(TF_TYPES, "geometry_msgs/TransformStamped[] transforms"),
        **DEFINITIONS,
    }
    store.register(DVL_DEFINITION)
    for name in others.keys() - store.fielddefs.keys():
        store.register(get_types_from_msg(others[name], name))
    return store
