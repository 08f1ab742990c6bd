from collections import defaultdict

import pytest

from rat_core.stream.camera_pipeline import CameraPipeline
from rat_core.stream.parameters import resolve
from rat_core.stream.status import Status


class Stream:
    """A pipeline whose messages are kept in `published`."""

    def __init__(self, parameters=(), topics=("tracks",)):
        self.topics, self.published = topics, defaultdict(list)
        self.pipeline = CameraPipeline(
            resolve({"preset": "bytetrack", **dict(parameters)}), self, Status()
        )
        (self.sensor,) = self.pipeline.sensors
        self.read = self.sensor.read

    def has_subscribers(self, topic):
        return topic in self.topics

    def publish(self, topic, serialise):
        self.published[topic].append(serialise())

    def __call__(self, data, received_ns):
        """The tracks message that answers a detections message, if there is one."""
        tracks = self.pipeline.process(self.sensor, self.read(data, received_ns))
        return None if tracks is None else self.published["tracks"][-1]

    def problems(self):
        return "; ".join(problem.text for problem in self.pipeline.status.current())

    def errors(self):
        return "; ".join(p.text for p in self.pipeline.status.current() if p.is_error)


@pytest.fixture
def new_stream():
    return Stream
