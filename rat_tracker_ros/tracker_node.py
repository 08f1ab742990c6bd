"""The tracker as a lifecycle node: `detections` in, `tracks` out."""

import json
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter
from std_srvs.srv import Trigger

from rat_core import InputError, Tracker
from rat_core.runtime.backend import absence
from rat_core.runtime.names import parse_backend
from rat_core.stream.step import Letterbox, MessageClock, MessageStep
from rat_tracker_ros import parameters, process
from rat_tracker_ros.health import Findings, Health
from rat_tracker_ros.pipeline import Pipeline
from rat_tracker_ros.publishers import OUTPUTS, Publishers

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class TrackerNode(LifecycleNode):
    """Configuring loads the model and advertises the outputs; activating subscribes."""

    def __init__(self, **node_options: Any) -> None:
        super().__init__("tracker", **node_options)
        self.health = Health(self, self._check_up)
        self._options = parameters.declare(self)
        self._step: MessageStep | None = None
        self._outputs: Publishers | None = None
        self._pipeline: Pipeline | None = None
        self._highest_id = 0
        self._failure = ""  # why the last transition failed

        self.add_on_set_parameters_callback(self._on_parameters)
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/progress", self._on_progress)

        autostart = self._options["autostart"]
        if autostart and not (self.trigger_configure() == SUCCESS == self.trigger_activate()):
            raise InputError(self._failure)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        options = self._options
        try:
            letterbox = Letterbox.from_parameters(options)
            tracker = Tracker(
                options["preset"],
                model=options["model"] or None,
                backend=options["backend"],
                **parameters.settings(options),
            )
            tracker.configure(first_id=max(options["first_id"], self._highest_id + 1))
            self._outputs = Publishers(self)
            self._step = MessageStep(tracker, letterbox)
        except Exception as error:
            return self._fail("configure", error)
        self.health.reset()
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._step and self._outputs
        try:
            self._pipeline = Pipeline(self, self._options, self._step, self._outputs, self.health)
        except Exception as error:
            return self._fail("activate", error)
        tracker = self._step.tracker
        is_auto = parse_backend(self._options["backend"])[0] == "auto"
        reason = tracker.fallback or (is_auto and absence("tensorrt"))
        self.get_logger().info(
            f"Tracking {self.resolve_topic_name('detections')} with the preset "
            f"{self._options['preset']} on {tracker.backend}" + (f" ({reason})" if reason else "")
        )
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self._pipeline:
            self._highest_id = max(self._highest_id, self._pipeline.highest_id)
            self._pipeline.close()
        self._pipeline = None
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        if self._outputs:
            self._outputs.close()
        self._step = self._outputs = None
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def _fail(self, transition: str, error: Exception) -> TransitionCallbackReturn:
        """rclpy swallows what a transition raises, so say it here."""
        self._failure = f"cannot {transition}: {error}"
        self.health.warn("transition", self._failure)
        return FAILURE

    def _on_parameters(self, changes: list[Parameter]) -> SetParametersResult:
        locked = "changes only while the node is unconfigured" if self._step else None
        try:
            values = parameters.changed(changes, self._options, locked)
            if self._step:
                self._step.tracker.configure(**parameters.settings(self._options | values))
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self._options.update(values)
        return SetParametersResult(successful=True)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._step:
            self._step.tracker.reset()
            self._step.clock = MessageClock()
        response.success = self._step is not None
        response.message = "All tracks forgotten" if self._step else "The node is not configured"
        return response

    def _on_progress(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        """How far the node has got, for a player that must not run ahead of it."""
        if self._pipeline and self._outputs:
            progress = {
                "finished": self.health.counts["received"] - self._pipeline.waiting,
                "published": self._outputs.published,
                "heard": [topic for topic in OUTPUTS if self._outputs.heard(topic)],
                "clock_ns": self.get_clock().now().nanoseconds,
            }
            response.success, response.message = True, json.dumps(progress)
        return response

    def _check_up(self) -> Findings:
        if self._pipeline is None:
            return "Not active", {}
        self._pipeline.refresh()
        return "Tracking", self._pipeline.status()


def main() -> None:
    process.run("tracker_node", lambda: process.serve(TrackerNode()))


if __name__ == "__main__":
    main()
