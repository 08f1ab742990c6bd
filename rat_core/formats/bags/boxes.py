"""A whole topic of detection messages as one table, and matching two topics by time."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.bags.storage import BagReader
from rat_core.formats.messages.cdr import Detections, read_detections
from rat_core.formats.messages.stamps import MessageClock, Timing
from rat_core.formats.table import NO_ID, BoxTable

UNMATCHED = -1
_NOT_IDS = ("", "-1")


class Recording(NamedTuple):
    """One topic. A frame of `table` is the number of a message."""

    stamps: np.ndarray  # s, of each message
    received: np.ndarray  # s, by the recorder's clock
    table: BoxTable


class Refusals:
    """Counts the messages of a topic that cannot be read."""

    def __init__(self, bag: BagReader, topic: str) -> None:
        self._bag, self._topic = bag, topic
        self.count = 0
        self._first_reason = ""

    def add(self, error: InputError) -> None:
        self.count += 1
        self._first_reason = self._first_reason or str(error)

    def report(self, readable: int) -> None:
        """Warn of them, or raise if there is nothing else."""
        if not readable:
            reason = f": {self._first_reason}" if self.count else ""
            raise InputError(f"{self._bag.path} has no readable message on {self._topic}{reason}")
        if self.count:
            self._bag.warn(
                f"{self.count:,} of {self.count + readable:,} messages on {self._topic} were "
                f"left out; the first because {self._first_reason}"
            )


def timed_messages(
    bag: BagReader, topic: str, *, with_ids: bool
) -> Iterator[tuple[Detections, Timing, int]]:
    """Each readable message, with its time and when it was received (ns)."""
    clock, refusals, readable = MessageClock(), Refusals(bag, topic), 0
    for _, received_ns, data in bag.messages([topic]):
        try:
            message = read_detections(data, with_ids=with_ids)
        except InputError as error:
            refusals.add(error)
            continue
        readable += 1
        yield message, clock.time(message, received_ns), received_ns
    refusals.report(readable)


def has_id(ids: np.ndarray) -> np.ndarray:
    """Which rows are tracks. Some trackers pass on the detections that they did not track."""
    return (ids != _NOT_IDS[0]) & (ids != _NOT_IDS[1])


def read_topic(bag: BagReader, topic: str, *, with_ids: bool = False) -> Recording:
    """Every message of a topic that can be placed in time."""
    placed = [m for m in timed_messages(bag, topic, with_ids=with_ids) if m[1].source != "absent"]
    messages, timings, received_ns = zip(*placed, strict=True)
    stamps = np.array([timing.stamp_ns / 10**9 for timing in timings])
    received = np.array([time_ns / 10**9 for time_ns in received_ns])
    if len(timings) > 1 and all(timing.source == "receipt" for timing in timings[1:]):
        stamps[0] = stamps[0] or received[0]  # the first stamp of 0 was unset too

    labels = np.concatenate([message.classes for message in messages]).tolist()
    texts = {label: _printable(label) for label in set(labels)}
    table = BoxTable.build(
        np.repeat(np.arange(len(messages)), [len(message.scores) for message in messages]),
        np.concatenate([message.boxes for message in messages]),
        np.concatenate([message.scores for message in messages]),
        _numbered(np.concatenate([message.ids for message in messages])) if with_ids else None,
        [texts[label] for label in labels],
    )
    return Recording(stamps, received, table)


def match_frames(stamps: np.ndarray, frames: np.ndarray, tolerance: float) -> np.ndarray:
    """For each stamp in turn, the index of the frame time within `tolerance`, or UNMATCHED.

    Where a recording loops, several frames have one time; the next one in the recording is meant.
    """
    order = np.argsort(frames, kind="stable")
    starts = np.searchsorted(frames[order], stamps - tolerance)
    stops = np.searchsorted(frames[order], stamps + tolerance, side="right")
    matched = np.where(stops > starts, np.append(order, UNMATCHED)[starts], UNMATCHED)
    latest = UNMATCHED
    for index, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
        if stop - start > 1:
            choices = np.sort(order[start:stop])
            matched[index] = choices[min(int(np.searchsorted(choices, latest)), len(choices) - 1)]
        if stop > start:
            latest = matched[index]
    return matched


def on_frames(table: BoxTable, frame_of_message: np.ndarray) -> BoxTable:
    """A topic's rows moved to their frames. A message that was sent again counts once."""
    moved = replace(table, frames=frame_of_message[table.frames])
    order = np.lexsort((table.frames, moved.ids, moved.frames))
    same_object = (np.diff(moved.frames[order]) == 0) & (np.diff(moved.ids[order]) == 0)
    kept = moved.frames != UNMATCHED
    kept[order[1:][same_object & (np.diff(table.frames[order]) != 0)]] = False
    rows = np.flatnonzero(kept)
    return moved[rows[np.argsort(moved.frames[rows], kind="stable")]]


def _printable(label: str | None) -> str:
    """A class that is raw bytes must still go into a text file."""
    return (label or "").encode(errors="surrogateescape").decode(errors="backslashreplace")


def _numbered(ids: np.ndarray) -> list[int]:
    """Ids as the numbers they spell if all do, and otherwise counted in order of appearance."""
    names = list(dict.fromkeys(ids[has_id(ids)].tolist()))
    spelled = [int(name) for name in names if name.isdecimal() and len(name) < 19]
    numbers = spelled if len(set(spelled)) == len(names) else range(1, len(names) + 1)
    known = dict(zip(names, numbers, strict=True))
    return [known.get(name, NO_ID) for name in ids.tolist()]
