"""A lifecycle node around a pipeline."""

import json
from collections.abc import Mapping
from typing import Any

from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from std_srvs.srv import Trigger

from rat_core.errors import InputError
from rat_core.stream.pipeline import Outputs, Pipeline
from rat_core.stream.status import Status
from rat_tracker_ros import parameters
from rat_tracker_ros.inputs.dispatcher import Dispatcher
from rat_tracker_ros.outputs.diagnostics import Diagnostics
from rat_tracker_ros.outputs.publishers import Publishers

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE


class PipelineNode(LifecycleNode):
    """Configuring builds the pipeline and advertises the outputs; activating subscribes.

    Args:
        name: The node's name.
        options: Its parameters. They include `autostart` and `first_id`.
        **node_options: Those of `rclpy.node.Node`.
    """

    def __init__(self, name: str, options: parameters.Options, **node_options: Any) -> None:
        super().__init__(name, **node_options)
        self._topics: Publishers | None = None
        self._pipeline: Pipeline | None = None
        self._dispatcher: Dispatcher | None = None
        self._highest_id = 0
        self.diagnostics = Diagnostics(self, self._check)
        self.options = parameters.declare(
            self, options, lambda: bool(self._pipeline), self._prepare
        )
        self.create_service(Trigger, "~/reset", self._on_reset)
        self.create_service(Trigger, "~/progress", self._on_progress)

        autostart = self.options["autostart"]
        if autostart and not (self.trigger_configure() == SUCCESS == self.trigger_activate()):
            raise InputError(self.diagnostics.status.problems["transition"].text)

    def build_pipeline(self, outputs: Outputs, status: Status) -> Pipeline:
        """Make the node's pipeline from `self.options`."""
        raise NotImplementedError

    def list_outputs(self) -> Mapping[str, tuple[type, int]]:
        """Each output's type and history depth, the main one first."""
        raise NotImplementedError

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.diagnostics.reset()
        try:
            self._topics = Publishers(self, self.list_outputs(), self.diagnostics.status)
            self._pipeline = self.build_pipeline(self._topics, self.diagnostics.status)
            self.diagnostics.add_sensors(self._pipeline.sensors)
            first_id = max(self.options["first_id"], self._highest_id + 1)
            self._pipeline.configure(self.options | {"first_id": first_id})
        except Exception as error:
            self.on_cleanup(state)
            return self._fail("configure", error)
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self._pipeline and self._topics
        try:
            self._dispatcher = Dispatcher(self, self._pipeline, self._topics, self.diagnostics)
        except Exception as error:
            return self._fail("activate", error)
        self.diagnostics.restart_timeouts()
        topics = ", ".join(each.detections.resolved_topic for each in self._dispatcher.inputs)
        self.get_logger().info(f"Tracking {topics} with {self._pipeline.describe()}")
        return SUCCESS

    def on_deactivate(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        if self._dispatcher:
            self._dispatcher.close()
        self._dispatcher = None
        self.diagnostics.clear()
        return SUCCESS

    def on_cleanup(self, state: LifecycleState | None) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        if self._pipeline:
            self._highest_id = max(self._highest_id, self._pipeline.highest_id)
        if self._topics:
            self._topics.close()
        self._pipeline = self._topics = None
        self.diagnostics.add_sensors([])
        return SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        self.on_cleanup(None)
        super().destroy_node()

    def _fail(self, transition: str, error: Exception) -> TransitionCallbackReturn:
        """rclpy swallows what a transition raises, so it is reported here."""
        self.diagnostics.status.warn("transition", f"cannot {transition}: {error}")
        return FAILURE

    def _prepare(self, options: dict[str, Any]) -> None:
        if self._pipeline:
            self._pipeline.configure(options)

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.message = "The node is not configured"
        if self._pipeline:
            self._pipeline.reset()
            response.success, response.message = True, "All tracks forgotten"
        return response

    def _on_progress(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        """How far the node has got, for a player that must not run ahead of it."""
        if self._dispatcher and self._topics:
            progress = self._dispatcher.progress()
            progress["published"] = self._topics.published - self._topics.dropped
            progress["subscribed"] = list(filter(self._topics.has_subscribers, self.list_outputs()))
            response.success, response.message = True, json.dumps(progress)
        return response

    def _check(self) -> tuple[str, dict[str, Any]]:
        return ("Tracking", self._dispatcher.check()) if self._dispatcher else ("Not active", {})
