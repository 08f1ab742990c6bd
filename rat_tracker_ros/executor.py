"""An executor that gets a message to its callback sooner than rclpy's own does."""

from contextlib import suppress
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.signals import SignalHandlerGuardCondition
from rclpy.waitable import NumberOfEntities

FOREVER = -1


class MessageExecutor(SingleThreadedExecutor):
    """Spins one node that has no clients, and whose callbacks are plain functions.

    For each message, rclpy lists the node's entities twice, builds two wait sets and runs a task,
    which together cost more than tracking. This keeps one wait set and calls the callbacks
    of subscriptions and guard conditions itself. Timers, services and events are left to rclpy.
    """

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._node: Any = node
        self._entities: list[tuple[Any, Any]] = []  # how to add each to the wait set
        self._is_stale = True
        self._interrupt = SignalHandlerGuardCondition(self.context)
        self.add_node(node)

    def wake(self) -> None:
        """A node calls this whenever it has made or destroyed an entity."""
        self._is_stale = True

    def spin_ready(self) -> None:
        """Wait for work, and do all that is ready."""
        if self._is_stale:
            self._list_entities()
        wait_set = self._wait_set
        wait_set.clear_entities()
        for add, entity in self._entities:
            add(entity)
        wait_set.wait(FOREVER)

        ready = wait_set.get_ready_entities
        for pointer in ready("guard_condition"):
            if guard := self._guards.get(pointer):
                guard.callback()
        for pointer in (arrived := ready("subscription")):
            reader = self._readers[pointer]
            if not self._is_stale:  # else it may be destroyed; its message waits for the next turn
                with reader.handle:
                    taken = reader.handle.take_message(reader.msg_type, reader.raw)
                if taken is not None:
                    reader.callback(taken[0])
        # Resetting a timer also ends the wait, with nothing ready.
        has_event = not (arrived or self._is_stale) and any(
            each.is_ready(wait_set) for each in self._events
        )
        if has_event or ready("timer") or ready("service"):
            self._spin_the_rest()

    def _spin_the_rest(self) -> None:
        with suppress(TimeoutException):
            while True:
                task = self.wait_for_ready_callbacks(timeout_sec=0)[0]
                task()
                task.result()  # raises what the callback raised

    def _list_entities(self) -> None:
        node, self._is_stale = self._node, False
        readers, timers, services, events = (
            list(filter(self.can_execute, entities))
            for entities in (node.subscriptions, node.timers, node.services, node.waitables)
        )
        guards = [self._interrupt, *node.guards]
        counts = NumberOfEntities(len(readers), len(guards), len(timers), 0, len(services))
        counts = sum((each.get_num_entities() for each in events), counts)
        wait_set = self._wait_set = rclpy_implementation.WaitSet(
            counts.num_subscriptions,
            counts.num_guard_conditions,
            counts.num_timers,
            counts.num_clients,
            counts.num_services,
            counts.num_events,
            node.context.handle,
        )
        self._readers = {each.handle.pointer: each for each in readers}
        self._events = events
        self._guards = {each.handle.pointer: each for each in node.guards}
        self._entities = [
            *((wait_set.add_guard_condition, each.handle) for each in guards),
            *((wait_set.add_subscription, each.handle) for each in readers),
            *((wait_set.add_timer, each.handle) for each in timers),
            *((wait_set.add_service, each.handle) for each in services),
            *((each.add_to_wait_set, wait_set) for each in events),
        ]
