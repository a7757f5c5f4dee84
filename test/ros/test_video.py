"""H.264 and H.265 in CompressedImage messages, over real ROS, with scripted poses."""

import threading

import numpy as np
import pytest
from support import ros, videos
from support.image_messages import difference
from support.ros_script import PERIOD_NS, START_NS, stamp_of

from wat3r_core.readers.messages import ImageDecoder
from wat3r_ros import decoding, image_topic

PICTURES = videos.pan(40, 64, 48)  # with a keyframe every 10


@pytest.fixture
def stream(start_camera):
    """The vehicle, and a function that publishes (index, bytes) packets."""

    def start(label="h264", topic="image/compressed"):
        vehicle = start_camera()
        camera = vehicle.advertise(ros.CompressedImage, topic, pause_s=0.2)

        def send(packets, pause_s=0.01):
            for index, data in packets:
                camera.publish(ros.compressed(data, label, stamp_of(index)))
                vehicle.pause(pause_s)

        return vehicle, send

    return start


def tracked(vehicle, script, last):
    """The indices up to `last`, each of which must have its own picture."""
    vehicle.wait(lambda: stamp_of(last) in script.stamps(), "the last picture")
    frames = script.runs[-1]
    indices = [(frame.stamp_ns - START_NS) // PERIOD_NS for frame in frames]
    for index, frame in zip(indices, frames, strict=True):
        assert difference(frame.rgb, PICTURES[index]) < 5
    return [index for index in indices if index <= last]


@pytest.mark.parametrize(
    ("encoder", "label", "topic"),
    [("libx264", "h264", "image/compressed"), ("libx265", "h265", "image/ffmpeg")],
)
def test_a_video_is_taken_from_its_next_keyframe(script, stream, encoder, label, topic):
    vehicle, send = stream(label, topic)
    packets = videos.packets(PICTURES[:20], encoder, "open-gop=0")
    send(packets[4:10])
    vehicle.wait_for_message(f"Waiting for a keyframe of the video on /{topic}.")
    send(packets[10:])
    assert tracked(vehicle, script, 19) == list(range(10, 20))
    vehicle.wait_for_message("Tracking.")
    assert (vehicle.status["images_dropped"], vehicle.status["images_unreadable"]) == ("6", "0")


def test_reordered_pictures_keep_their_own_stamps(script, stream):
    vehicle, send = stream()
    packets = videos.packets(PICTURES[:20], params="bframes=3")
    assert packets != sorted(packets)
    send(packets)
    assert tracked(vehicle, script, 16) == list(range(17)) and len(script.runs) == 1


def test_a_busy_tracker_skips_pictures_and_the_decoder_no_packet(script, stream):
    vehicle, send = stream()
    busy, free = threading.Event(), threading.Event()
    script.on_frame = lambda: (busy.set(), free.wait(ros.PATIENCE_S))
    packets = videos.packets(PICTURES, params="keyint=100")
    try:
        send(packets[:1])
        vehicle.wait(busy.is_set, "the first picture")
        send(packets[1:], pause_s=0)
        vehicle.wait(lambda: vehicle.status["images_dropped"] == "24", "the queue to run over")
    finally:
        free.set()
    assert tracked(vehicle, script, 39) == [0, *range(25, 40)]
    assert "transport" not in vehicle.status["warnings"]


@pytest.fixture
def losses(monkeypatch):
    """Gains an entry each time that a decoder is told of a loss."""
    told, lost = [], ImageDecoder.lost
    monkeypatch.setattr(ImageDecoder, "lost", lambda self: (told.append(self), lost(self)))
    return told


def test_the_decoder_is_told_of_packets_that_the_middlewares_queue_let_go(
    script, start_camera, monkeypatch, losses
):
    if not image_topic.IS_AFTER_HUMBLE:
        pytest.skip("Humble gives no sequence numbers")
    monkeypatch.setattr(image_topic, "_COMPRESSED_DEPTH", 10)
    vehicle = start_camera()
    camera = vehicle.advertise(ros.CompressedImage, "image", pause_s=0.2)
    messages = [ros.compressed(d, "h264", stamp_of(i)) for i, d in videos.packets(PICTURES[:25])]
    for burst, last in ((messages[:3], 2), (messages[3:], 24)):
        for message in burst:
            camera.publish(message)
        indices = tracked(vehicle, script, last)
    assert indices == [0, 1, 2, *range(20, 25)] and len(losses) == 1


def test_the_decoder_is_told_of_packets_that_it_was_too_slow_for(
    script, stream, monkeypatch, losses
):
    monkeypatch.setattr(decoding, "WAITING_PACKETS", 10)
    busy, free, decode = threading.Event(), threading.Event(), decoding.decode

    def slowly(*arguments):
        busy.set()
        free.wait(ros.PATIENCE_S)
        return decode(*arguments)

    monkeypatch.setattr(decoding, "decode", slowly)
    vehicle, send = stream()
    packets = videos.packets(PICTURES[:25])
    try:
        send(packets[:1])
        vehicle.wait(busy.is_set, "the first packet")
        send(packets[1:])
        vehicle.wait(lambda: vehicle.status["images_received"] == "25", "the packets")
    finally:
        free.set()
    assert tracked(vehicle, script, 24) == [0, *range(20, 25)] and len(losses) == 1


def test_a_video_that_loops_starts_a_new_run(script, stream):
    vehicle, send = stream()
    packets = videos.packets(PICTURES[:30])
    send(packets + packets[5:20])
    vehicle.wait(lambda: len(script.runs) == 2, "a new run")
    assert tracked(vehicle, script, 19) == list(range(10, 20))
    assert np.array_equal(script.runs[0][10].rgb, script.runs[1][0].rgb)
