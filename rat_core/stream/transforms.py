"""The TF tree, from serialised messages."""

from rat_core.errors import InputError
from rat_core.formats.messages.geometry import read_transforms
from rat_core.geometry.poses import PoseTree
from rat_core.stream.status import Status

TF_INPUTS = ("tf", "tf_static")


class TransformBuffer(PoseTree):
    """A `PoseTree` that skips the moving links that no sensor depends on, as /tf is busy."""

    def __init__(self, status: Status) -> None:
        super().__init__()
        self._status = status
        self._watched: set[bytes] = set()  # frames; until there is one, every link is kept

    def watch(self, *frames: str, only_if_watching: bool = False) -> None:
        """Keep the links from these frames up to their roots."""
        for frame in frames if self._watched or not only_if_watching else ():
            if frame.encode() not in self._watched:
                self._watched.update(map(str.encode, self.ancestry(frame)))

    def receive(self, topic: str, data: bytes) -> None:
        """Take a `TFMessage` from one of `TF_INPUTS`."""
        is_static = topic == "tf_static"
        children = None if is_static or not self._watched else self._watched
        if children and not any(name in data for name in children):
            return
        try:
            for parent, child, stamp, pose in read_transforms(data, children):
                self.add(parent, child, None if is_static else stamp, pose)
                if parent and child.encode() in self._watched:
                    self.watch(parent)
        except InputError as error:
            self._status.warn(topic, f"A message on {topic} was refused: {error}")
