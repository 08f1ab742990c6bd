"""Both live nodes under overload, restarts, dead sensors and damaged messages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from cases import messages_of
from node_fusion import TOPICS, scan, traffic
from node_probe import DEPTH, FUSION_NODE, TRACKER_NODE, NodeProbe, start_ros
from tables import Findings, figure
from vision_msgs.msg import Detection3DArray
from worker import megabytes

from rat_core.formats.bags.sensors import detections_3d
from rat_core.formats.messages.cdr import Header, pack_stamp, read_detections, read_header
from rat_core.formats.messages.detectors import read_detections_3d
from rat_core.simulation.crowd import RATE, crowd

CARS, PERIOD_NS = 20, 100_000_000
MOST_GROWTH = 3.0  # MB
LONGEST_DELAY = 3.0  # s, from the end of an overload to its last answer


def camera_node(scale: float) -> Findings:
    start_ros()
    rate = 10 * RATE
    messages = messages_of(crowd(30, round(30 * scale * rate)))
    with NodeProbe(TRACKER_NODE) as probe:
        sent, started = {}, time.perf_counter()
        for number, message in enumerate(messages):
            probe.listen_until(started + number / rate)
            sent[read_header(message)] = time.perf_counter()
            probe.publisher.publish(message)
        last = read_header(messages[-1])
        probe.wait(lambda: probe.answers and read_header(probe.answers[-1][1]) == last)
        delays = [1000 * (came - sent[read_header(data)]) for came, data in probe.answers]
        p50, p99 = map(figure, np.percentile(delays, [50, 99]))
        outcome = f"{len(delays):,} of {len(sent):,} answered; p50 {p50} ms, p99 {p99} ms"
        yield f"The camera node at {rate:.0f} Hz, 30 boxes", outcome

        loops, lap, ids_so_far = max(round(30 * scale), 3), messages[:90], set()
        for _ in range(loops):
            probe.restart_publisher()
            probe.answers.clear()
            probe.publisher.publish(lap[0])  # one stamp that goes back is only a late one
            answers = [probe.ask(message)[1] for message in lap[1:]]
            ids = set(read_detections(answers[-1], with_ids=True).ids)
            assert len(ids) > 20 and not ids & ids_so_far
            ids_so_far |= ids
        size = megabytes("VmHWM", probe.process.pid)
        outcome = f"one frame lost each time, no id used again; {size:.0f} MB at most"
        yield f"{loops} restarts of the publisher, each from the first stamp", outcome


class Rig:
    """A fusion node with a lidar and a radar, which both see the same parked cars."""

    def __init__(self, probe: NodeProbe) -> None:
        self.probe, self.stamp_ns, self.cars = probe, 10**12, scan(CARS, 0, "odom")
        self.radar = probe.node.create_publisher(Detection3DArray, "radar", DEPTH)
        probe.wait(self.radar.get_subscription_count, 0.01)

    @property
    def size(self) -> float:
        return megabytes("VmRSS", self.probe.process.pid)

    def stamped(self, message: bytes) -> bytes:
        """The message as the next frame."""
        self.stamp_ns += PERIOD_NS
        return message[:4] + pack_stamp(self.stamp_ns) + message[12:]

    def ids(self) -> set[str]:
        """Wait for the answer to the latest frame, and return its ids. None before may be empty."""
        answers = self.probe.answers
        while True:
            self.probe.wait(lambda: answers)
            tracks = read_detections_3d(answers.popleft()[1], with_ids=True)
            assert len(tracks.ids), "a road with cars was published as clear"
            if tracks.header.stamp_ns == self.stamp_ns:
                return set(tracks.ids)

    def show(self, frames: int, with_radar: bool = True, period: float = 0.0) -> set[str]:
        """Show the cars for some frames, and return the last ids."""
        for _ in range(frames):
            for publisher in [self.radar] * with_radar + [self.probe.publisher]:
                self.stamp_ns -= with_radar * PERIOD_NS // 2
                publisher.publish(self.stamped(self.cars))
            self.probe.listen_until(time.perf_counter() + period)
        return self.ids()

    def show_until(self, level: str, with_radar: bool) -> tuple[set[str], str]:
        """Go on at 10 Hz until the status has that level. Returns the ids and its message."""
        for _ in range(20):
            ids = self.show(15, with_radar, 0.1)
            if self.probe.status.get("level") == level:
                return ids, self.probe.status["message"]
        raise AssertionError(f"the status is not {level}: {self.probe.status}")


@contextmanager
def fusion_rig() -> Iterator[Rig]:
    start_ros()
    command = [*FUSION_NODE, "--ros-args", "-p", "sensors:=[detections_3d, radar]", "--"]
    with NodeProbe(command, *TOPICS) as probe:
        probe.follow_status()
        yield Rig(probe)
        assert probe.diagnostics()["errors"] == "0"


def fusion_load(scale: float) -> Findings:
    with fusion_rig() as rig:
        probe, laps, sizes, ids = rig.probe, max(round(3000 * scale), 100), [], set()
        for lap in range(laps):
            boxes = traffic(CARS, 0) + np.eye(7)[0] * 100 * (lap % 5)
            names = [f"class {lap}"] * CARS
            message = detections_3d(Header(0, "odom"), boxes, np.full(CARS, 0.9), names)
            for _ in range(30):
                probe.publisher.publish(rig.stamped(message))
            ids |= rig.ids()
            sizes.append(rig.size)
        early = sizes[laps // 3]
        assert sizes[-1] - early < MOST_GROWTH and len(ids) >= CARS * laps, (sizes[::10], len(ids))
        outcome = f"{early:.1f} MB after a third, {sizes[-1]:.1f} MB at the end"
        yield f"The fusion node, {30 * laps:,} frames, {len(ids):,} ids", outcome

        flood, sent, start = (
            scan(1000, 0, "odom"),
            max(round(5000 * scale), 1000),
            time.perf_counter(),
        )
        for number in range(sent):
            probe.listen_until(start + number / 500)
            probe.publisher.publish(rig.stamped(flood))
            probe.answers.clear()
        ended = time.perf_counter()
        assert len(rig.ids()) >= 1000
        delay, status = time.perf_counter() - ended, probe.diagnostics()
        assert delay < LONGEST_DELAY, delay
        outcome = f"{int(status['skipped']):,} of {sent:,} skipped; the last answered after "
        outcome += f"{delay:.2f} s; {megabytes('VmHWM', probe.process.pid):.0f} MB at most"
        yield "The fusion node, 1,000 boxes at up to 500 Hz", outcome


def fusion_faults(scale: float) -> Findings:
    with fusion_rig() as rig:
        probe, (ids, _) = rig.probe, rig.show_until("OK", with_radar=True)
        assert len(ids) == CARS
        assert rig.show_until("WARN", with_radar=False) == (ids, "Tracking without radar")
        assert rig.show_until("OK", with_radar=True)[0] == ids
        yield "A fused sensor dies and returns", "WARN names it, then OK; every id is kept"

        probe.listen_until(time.perf_counter() + 4)
        coasted = [read_detections_3d(data).scores for _, data in probe.answers]
        probe.answers.clear()
        assert coasted and all(map(len, coasted)) and probe.diagnostics()["level"] == "ERROR"
        assert not probe.answers and len(rig.show_until("OK", with_radar=True)[0]) == CARS
        yield "Every sensor dies and returns", "the tracks coast, then silence and ERROR, then OK"

        loops, used, sizes = max(round(20 * scale), 4), rig.show(5), []
        for loop in range(loops):
            if loop % 2:
                probe.change_state("fusion", "deactivate", "cleanup", "configure", "activate")
                probe.listen_until(time.perf_counter() + 1)
            probe.restart_publisher()
            probe.answers.clear()
            rig.stamp_ns = 10**12
            ids = rig.show(40, with_radar=False, period=0.01)
            assert len(ids) == CARS and not ids & used
            used |= ids
            sizes.append(rig.size)
        assert sizes[-1] - sizes[1] < 3 * MOST_GROWTH, sizes
        outcome = f"no id used again; {sizes[1]:.0f} MB after two, {sizes[-1]:.0f} MB at the end"
        yield f"{loops} restarts of a sensor's stamps, half with the node's lifecycle", outcome

        count, noise, before = max(round(5000 * scale), 200), np.random.default_rng(0), rig.show(5)
        for _ in range(count):
            damaged = np.frombuffer(rig.stamped(rig.cars), np.uint8).copy()
            places = noise.integers(12, len(damaged), noise.choice([1, 30, 1000]))
            damaged[places] = noise.choice([0, 0x7F, 0xFF, noise.integers(256)], len(places))
            rig.radar.publish(
                damaged[: noise.choice([len(damaged), noise.integers(16, 500)])].tobytes()
            )
            assert len(rig.show(1, with_radar=False)) >= CARS
        status = probe.diagnostics()
        assert int(status["refused"]) > 0 and rig.show(1, with_radar=False) >= before
        outcome = f"{int(status['refused']):,} refused; the other sensor's tracks keep their ids"
        yield f"{count:,} damaged messages from one fused sensor", outcome
