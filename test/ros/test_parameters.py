import pytest
from support import ros
from support.shared import ROOT

from wat3r_core.errors import InputError
from wat3r_core.settings import DECLARATIONS, Settings, read_settings_file
from wat3r_ros.parameters import declare_settings


@pytest.fixture
def node_with(start_vehicle):
    def make(*arguments):
        vehicle = start_vehicle(*arguments)
        node = ros.rclpy.create_node(
            "wat3r", namespace="rov", automatically_declare_parameters_from_overrides=True
        )
        vehicle.executor.add_node(node)
        return node

    return make


def test_every_setting_is_a_described_read_only_parameter(node_with):
    node = node_with("-p", "keyframe_interval:=2", "-p", "use_sim_time:=true")
    settings = declare_settings(node)
    assert settings == Settings(keyframe_interval=2.0)
    for declared in DECLARATIONS:
        value, descriptor = (
            node.get_parameter(declared.name).value,
            node.describe_parameter(declared.name),
        )
        assert value == getattr(settings, declared.name) and type(value) is type(declared.default)
        assert descriptor.read_only and descriptor.description == declared.help


def test_ros_reads_the_parameter_file_in_any_namespace(node_with):
    node = node_with("--params-file", str(ROOT / "config/wat3r.yaml"), "-p", "window:=6")
    assert node.has_parameter("map_frame")
    assert declare_settings(node) == Settings(window=6)


def test_ros_reads_the_bluerov2_file_and_a_bare_off(node_with):
    path = ROOT / "config/bluerov2.yaml"
    settings = declare_settings(node_with("--params-file", str(path), "-p", "imu_topic:=off"))
    assert settings == Settings().updated(read_settings_file(path) | {"imu_topic": "off"})
    assert settings.mount("range")[3:] == (0, 90, 0)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("windw:=6", "Did you mean 'window'"),
        ("window:=2", "must be 4 to 32"),
        ("window:=[4, 8]", "whole number"),
        ("publish_tf:=3", "true or false"),
        ("map_frame:=/map", "leading slash"),
        ("map_frame:=wat3r_camera", "two different names"),
        ("map_frame:=map", "'world_frame' and 'map_frame' must be two different names"),
    ],
)
def test_a_bad_override_is_refused(node_with, override, message):
    with pytest.raises(InputError, match=message):
        declare_settings(node_with("-p", override))
