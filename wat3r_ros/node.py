"""The `wat3r` node. Its callbacks only hand work to the feed thread."""

from concurrent.futures import Future
from typing import TypeVar

import rclpy.task
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_srvs.srv import Trigger

from wat3r_core.errors import InputError, Wat3rError
from wat3r_core.workers import Feed
from wat3r_ros import diagnostics
from wat3r_ros.decoding import Sorter
from wat3r_ros.lens import Lens
from wat3r_ros.parameters import declare_settings
from wat3r_ros.publishers import Publishers
from wat3r_ros.robot import Robot
from wat3r_ros.sensor_topics import SensorTopics
from wat3r_ros.session import Session
from wat3r_ros.subscriptions import CameraTopics

T = TypeVar("T")

READY = "Ready for images"
_WAITING_IMAGES = 15
# Between images, samples and TF are taken in this often, so that few are left when one comes.
_IDLE_S = 0.02
_WATCH_INTERVAL_S = 0.1


class Wat3rNode(Node):
    """A failure on the feed thread is raised from the executor. Call `close` after spinning."""

    def __init__(self) -> None:
        super().__init__("wat3r", automatically_declare_parameters_from_overrides=True)
        settings = declare_settings(self)
        self._sensors = SensorTopics(self, settings)
        robot = Robot(settings, self._sensors.readings)
        publishers = Publishers(self, settings, robot)
        lens = Lens(settings)
        self._session = Session(settings, lens, robot, publishers, self.get_logger())
        self._feed = Feed(self._session.add, self._session.poll, _WAITING_IMAGES, _IDLE_S)
        self._sorter = Sorter(self._feed.put)
        self._topics = CameraTopics(
            self, self._sorter.put, None if settings.calibration else lens.set_camera_info
        )
        self._diagnostics = diagnostics.Diagnostics(self, self._topics, self._sorter, self._sensors)
        self._ready = False

        # A group of their own lets images and timers through while a service awaits its answer.
        services = MutuallyExclusiveCallbackGroup()
        self.create_service(Trigger, "~/save", self._save, callback_group=services)
        self.create_service(Trigger, "~/reset", self._reset, callback_group=services)

        # Simulated time stands still until a bag plays.
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_WATCH_INTERVAL_S, self._watch, clock=steady)
        self.create_timer(diagnostics.INTERVAL_S, self._report, clock=steady)

        self.get_logger().info(f"Loading the model {settings.model}")
        self._loading = self._feed.call(self._session.load)

    def close(self) -> None:
        """Stop, and save the run if `out` is set."""
        self._sorter.close()
        if self._loading.done():
            self._feed.close()
            self._session.close()

    def _watch(self) -> None:
        """Subscribing waits for the model, so that no image is taken only to be dropped."""
        if not self._loading.done():
            return
        if error := self._loading.exception() or self._feed.error or self._sorter.error:
            self._diagnostics.report_failure(error)
            raise error
        self._sensors.refresh()
        self._topics.refresh()
        if not self._ready:
            self._ready = True
            progress, topic = self._session.progress, self._topics.name
            self.get_logger().info(f"{READY} on {topic}: {progress.model} on {progress.device}")

    def _report(self) -> None:
        self._diagnostics.report(self._session.progress, self._feed.dropped + self._sorter.dropped)

    async def _save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            self._require_ready()
            saving = await self._outcome(self._feed.call(self._session.save))
            response.message = f"Saved the run in {await self._outcome(saving)}"
            response.success = True
        except Exception as error:  # No failure to save is a reason to stop tracking.
            response.message = str(error)
        return response

    async def _reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            self._require_ready()
            saving = await self._outcome(self._feed.call(self._session.reset_on_request))
            response.message = "A new run has begun. "
            if saving:
                response.message += f"Saved the last one in {await self._outcome(saving)}"
            response.success = True
        except Exception as error:
            response.message += str(error)
        return response

    def _require_ready(self) -> None:
        if not self._ready:
            raise InputError("The model is still loading.")

    async def _outcome(self, work: Future[T]) -> T:
        """Wait for another thread without holding up the executor."""
        done = rclpy.task.Future(executor=self.executor)
        work.add_done_callback(lambda _: done.set_result(None))
        await done
        if work.cancelled():
            raise Wat3rError(f"The node has failed: {self._feed.error}")
        return work.result()
