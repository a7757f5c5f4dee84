"""A camera in a process of its own, so that its images cross a real transport.

Each line of its input is `WIDTH HEIGHT COUNT RATE_HZ`. It answers a line once those are sent.
"""

import array
import sys
import time

import rclpy
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image


def main(reliability):
    rclpy.init(args=[])
    node = rclpy.create_node("camera")
    qos = QoSProfile(depth=5, reliability=ReliabilityPolicy[reliability])
    publisher = node.create_publisher(Image, "image", qos)
    while not publisher.get_subscription_count():
        time.sleep(0.05)
    time.sleep(1)  # The subscriber's side of a match may follow the publisher's.
    for line in sys.stdin:
        width, height, count, rate_hz = map(int, line.split())
        image = Image(width=width, height=height, step=3 * width, encoding="rgb8")
        image.data = array.array("B", bytes(3 * width * height))
        for _ in range(count):
            due_s = time.monotonic() + 1 / rate_hz
            image.header.stamp = node.get_clock().now().to_msg()
            publisher.publish(image)
            time.sleep(max(due_s - time.monotonic(), 0))
        print("sent", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
