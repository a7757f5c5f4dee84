"""The node with the real `Reconstructor`, on a rendered dive with instruments."""

import numpy as np
from support import ros, scoring
from support.double import StrongNetwork
from support.ros_script import Listener

from benchmarks.node_latency import advertise, sensor_packets
from wat3r_core.geometry import invert
from wat3r_core.models import predictor
from wat3r_core.readers.messages import stamp_ns
from wat3r_core.render.instruments import DEVICES, RAW_KINDS, Instruments
from wat3r_core.render.messages import CAMERA_FRAME


def test_sensors_bring_the_dive_into_the_robots_tree_in_metres(
    start_node, monkeypatch, dive, views, frames
):
    monkeypatch.setattr(predictor, "load_predictor", lambda _: StrongNetwork(dive))
    instruments = Instruments(dive, seed=3)
    packets = sensor_packets(instruments)
    vehicle = start_node(*(w for k in RAW_KINDS for w in ("-r", f"{k}:={DEVICES[k].topic}")))
    mounts = []
    vehicle.node.create_subscription(
        ros.TFMessage, "/tf_static", lambda message: mounts.extend(message.transforms), ros.LATCHED
    )
    publishers = advertise(vehicle.node, packets)
    vehicle.wait(lambda: all(p.get_subscription_count() for p in publishers.values()), "the node")
    images = vehicle.advertise(ros.Image, "image")
    for frame in frames:
        while packets and packets[0].stamp_ns <= frame.stamp_ns:
            packet = packets.pop(0)
            publishers[packet.topic].publish(packet.data)
        images.publish(ros.raw_image(frame, CAMERA_FRAME))
        if frame.stamp_ns:
            vehicle.wait_until_idle()

    status = vehicle.status
    assert (status["state"], status["metric"], status["segment"]) == ("tracking", "true", "0")
    assert "dvl" in status["scale_source"] and status["odom_owner"] == "this node"
    assert all(status[kind] == f"{DEVICES[kind].topic} is used." for kind in RAW_KINDS)

    listener = Listener(vehicle.transforms(), mounts)
    odometry = [each for each in vehicle.heard["wat3r/odometry"] if each.header.frame_id == "odom"]
    stamps = [stamp_ns(each.header) for each in odometry]
    assert stamps == [frame.stamp_ns for frame in frames[-len(stamps) :]] and len(stamps) >= 40
    truth = instruments.world_from_base(np.array(stamps))
    for root in ("map", "odom"):
        poses = np.stack([listener.lookup(root, "base_link", stamp) for stamp in stamps])
        assert abs(scoring.align(poses[:, :3, 3], truth[:, :3, 3]).scale - 1) < 0.05
        assert np.abs(poses[:, 2, :3] - truth[:, 2, :3]).max() < np.radians(2), "z is up"
    true_m_s = (invert(truth[-6]) @ truth[-1])[:3, 3] * dive.rate_hz / 5
    linear = odometry[-1].twist.twist.linear
    assert np.allclose([linear.x, linear.y, linear.z], true_m_s, atol=0.1)
    for covariance in (odometry[-1].pose.covariance, odometry[-1].twist.covariance):
        assert 0 < np.linalg.eigvalsh(covariance.reshape(6, 6)).min() < covariance.max() < 1

    def in_metres():
        return [d for d in vehicle.heard["wat3r/depth/image"] if d.header.frame_id == CAMERA_FRAME]

    vehicle.wait(lambda: len(in_metres()) >= 3, "three depth images in metres")
    for image in in_metres():
        assert listener.lookup("map", CAMERA_FRAME, stamp_ns(image.header)) is not None
        true_m = views[round(stamp_ns(image.header) / 1e9 * dive.rate_hz)].depth
        assert abs(np.nanmedian(ros.read_depth(image) / true_m) - 1) < 0.08
    maps = vehicle.heard["wat3r/map"]
    vehicle.wait(lambda: maps[-1].width and maps[-1].header.frame_id == "map", "the map")
