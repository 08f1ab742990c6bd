"""What real detectors send, against a node with the default settings."""

import signal
import subprocess
import sys
import time
from select import select

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="ROS 2 is not sourced")

from rclpy.qos import qos_profile_sensor_data
from rclpy.serialization import serialize_message
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray, ObjectHypothesis, ObjectHypothesisWithPose

from rat_core.formats.messages.cdr import Header, read_detections, write_detections

A = [100, 100, 150, 200]
B = [400, 100, 450, 200]


def ids(tracks):
    return sorted(detection.id for detection in tracks.detections)


def hypothesis(tracks):
    (detection,) = tracks.detections
    return detection.results[0].hypothesis


def test_each_input_gets_one_answer_under_its_own_header(robot):
    messages = [robot.detections(boxes) for boxes in ([], [A], [A], [A], [A], [], [A])]
    answers = [robot.track(message) for message in messages]
    assert [answer.header for answer in answers] == [message.header for message in messages]
    assert not answers[0].detections
    assert ids(answers[4]) == ids(answers[6]) != []
    box = answers[4].detections[0].bbox
    assert (box.center.position.x, box.size_y) == pytest.approx((125, 100), abs=2)


@pytest.mark.parametrize("label", ["7", "007", "-1", "person", "a red car, naïve 車", "\x02", ""])
def test_class_ids_come_back_as_they_came(robot, label):
    assert hypothesis(robot.settle([A], classes=[label])).class_id == label


def test_a_class_id_that_is_not_text_comes_back_as_it_came(robot):
    robot.listen("tracks", raw=True)
    for _ in range(5):
        data = serialize_message(robot.detections([A], classes=["#"]))
        start = data.index(b"\x02\0\0\0#\0") + 4
        answer = robot.track(data[:start] + b"\xc8" + data[start + 1 :])
    robot.listen("tracks")
    assert b"\x02\0\0\0\xc8\0" in answer and len(read_detections(answer).boxes) == 1


def test_the_best_hypothesis_wins(robot):
    def in_class_order(message):
        message.detections[0].results = [
            ObjectHypothesisWithPose(hypothesis=ObjectHypothesis(class_id=name, score=score))
            for name, score in (("bus", 0.05), ("car", float("nan")), ("dog", 0.85), ("van", 0.1))
        ]

    best = hypothesis(robot.settle([A], in_class_order))
    assert (best.class_id, best.score) == ("dog", 0.85)


def test_no_hypothesis_means_unknown_class_and_full_confidence(robot):
    best = hypothesis(robot.settle([A], lambda message: message.detections[0].results.clear()))
    assert (best.class_id, best.score) == ("", 1.0)


def test_a_class_in_the_id_field_is_ignored(robot):
    def name_both(message):
        for detection in message.detections:
            detection.id = "car"

    first, second = ids(robot.settle([A, B], name_both))
    assert int(first) != int(second)


def test_no_frame_id(robot):
    tracks = robot.settle([A], frame_id="")
    assert tracks.header.frame_id == "" and len(tracks.detections) == 1


def test_two_cameras_on_one_topic_are_never_mixed(robot):
    for _ in range(5):
        front = robot.track(robot.detections([A], frame_id="front"))
        robot.publish("detections", robot.detections([A], frame_id="rear"))
    report = robot.diagnostics(lambda values: "'front' and 'rear'" in values["message"])
    others = [tracks for tracks in robot.received["tracks"] if tracks.header.frame_id != "front"]
    assert report["level"] != b"\x00" and ids(front) and all(ids(t) != ids(front) for t in others)


def test_crossed_rods_stay_two_tracks_with_their_own_angles_and_poses(robot):
    def cross(message):
        for detection, theta in zip(message.detections, (0.7, -0.7), strict=True):
            detection.bbox.center.theta = theta
            pose = detection.results[0].pose
            pose.pose.position.z, pose.covariance[35] = 5 + theta, 0.25
        sent[:] = message.detections

    sent, rod = [], [100, 200, 300, 210]
    tracks = robot.settle([rod, rod], cross).detections
    assert len({track.id for track in tracks}) == 2
    for track, detection in zip(
        sorted(tracks, key=lambda t: -t.bbox.center.theta), sent, strict=True
    ):
        box = track.bbox
        assert (box.center.position.x, box.size_x, box.size_y) == pytest.approx((200, 200, 10))
        assert box.center.theta == detection.bbox.center.theta
        assert track.results[0].pose == detection.results[0].pose


def test_another_type_on_the_input_topic_is_named(new_robot):
    robot = new_robot.start(connect=False)
    robot.advertise("detections", String, connect=False)
    report = robot.diagnostics(
        lambda v: "std_msgs/msg/String" in v["message"] and v["level"] == b"\x02"
    )
    assert "silent" not in report["message"]


def test_input_that_can_never_be_used_is_an_error_that_says_why(robot):
    robot.settle([A])

    def is_reported(values):
        robot.publish("detections", robot.detections([A], robot.now))
        return "none can be used" in values["message"] and "repeated stamps" in values["message"]

    assert robot.diagnostics(is_reported)["level"] == b"\x02"


def test_a_stalled_viewer_cannot_hold_up_the_tracks(new_robot):
    robot = new_robot.start({"input.max_delay": 600.0})
    script = (
        "import rclpy, sys; from sensor_msgs.msg import Image; rclpy.init();"
        "node = rclpy.create_node('viewer');"
        "node.create_subscription(Image, sys.argv[1], lambda _: print(flush=True), 10, raw=True);"
        "rclpy.spin(node)"
    )
    command = [sys.executable, "-c", script, f"{robot.namespace}/debug_image"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as viewer:
        try:
            robot.wait(lambda: "debug_image" in robot.progress()["subscribed"])
            robot.wait(lambda: robot.settle([A]) and select([viewer.stdout], [], [], 0)[0])
            viewer.send_signal(signal.SIGSTOP)
            robot.reset()
            before = robot.progress()["published"]["debug_image"]
            for message in [robot.detections([A]) for _ in range(200)]:
                robot.publish("detections", message)
            robot.wait(lambda: len(robot.received["tracks"]) == 200)
            # The tracks overtook the pictures, rather than waiting for each.
            assert robot.progress()["published"]["debug_image"] - before < 150
        finally:
            viewer.kill()
    assert robot.stop() == 0


def test_stamps_on_the_detections_only(robot):
    def stamp_rows(message):
        message.detections[0].header = robot.header(robot.tick())

    before = robot.settle([A], stamp_rows, stamp=0)
    robot.tick(10)
    after = robot.settle([A], stamp_rows, stamp=0)
    assert len({*ids(before), *ids(after)}) == 2  # ten seconds passed by those stamps alone
    report = robot.diagnostics()
    assert report["stamp_source"] == "detections"


def test_no_stamps_at_all(robot):
    robot.track(robot.detections([], stamp=0))
    assert robot.wait(lambda: robot.track(robot.detections([A], stamp=0)).detections)
    assert robot.diagnostics()["stamp_source"] == "receipt" and "time of receipt" in robot.log


def test_late_and_repeated_stamps_are_dropped_and_counted(robot):
    first, before = robot.settle([A]), int(robot.diagnostics()["late_frames"])
    for stamp in (robot.now - 0.02, robot.now):
        robot.publish("detections", robot.detections([A], stamp))
    assert ids(robot.track(robot.detections([A]))) == ids(first)
    assert len(robot.received["tracks"]) == 6
    assert int(robot.diagnostics()["late_frames"]) == before + 2


def test_a_looping_bag_restarts_tracking_and_says_so_once(robot):
    first = robot.settle([A])
    robot.publish("detections", robot.detections([A], robot.tick(-40)))
    again = robot.settle([A])
    assert len({*ids(first), *ids(again)}) == 2
    assert robot.log.count("starts afresh") == 1


def test_bad_rows_and_bad_messages_are_counted_and_survived(robot):
    first, before = robot.settle([A]), robot.diagnostics()
    good = serialize_message(robot.detections([A]))
    many = np.tile(np.array(A, float), (10_001, 1))
    too_many = write_detections(Header(round(robot.now * 1e9)), many, many[:, 0], [""] * len(many))
    for bad in (good[:8], good[:40], good[:-40], good[:4] + b"\xff" * 60, too_many):
        robot.publish("detections", bad)
    tracks = robot.track(robot.detections([[0, 0, np.nan, 5], [9, 9, 9, 9], A]))
    assert ids(tracks) == ids(first)
    after = robot.diagnostics()
    assert int(after["refused"]) == int(before["refused"]) + 5
    assert int(after["dropped_rows"]) == int(before["dropped_rows"]) + 2
    assert after["errors"] == "0"


def test_five_thousand_detections_are_within_the_limit(robot):
    corners = np.stack(np.meshgrid(np.arange(100), np.arange(50)), -1).reshape(-1, 2) * 40.0
    boxes = np.hstack([corners, corners + 20])
    robot.listen("tracks", raw=True)
    for _ in range(4):
        header = Header(round(robot.tick() * 1e9))
        answer = robot.track(write_detections(header, boxes, np.full(5000, 0.9), ["car"] * 5000))
    robot.listen("tracks")
    assert len(read_detections(answer).boxes) == 5000


def test_silence_is_reported_until_input_returns(robot):
    robot.settle([A])
    report = robot.diagnostics(lambda values: "silent" in values["message"])
    assert report["level"] == b"\x02"
    robot.diagnostics(lambda values: values["tracks"] == "0")
    report = robot.diagnostics(
        lambda values: robot.track(robot.detections([A])) and "silent" not in values["message"]
    )
    assert float(report["input_rate_hz"]) > 0 and report["backend"]
    assert 0 < float(report["latency_p50_ms"]) <= float(report["latency_p99_ms"])


def test_a_burst_from_a_reliable_publisher_loses_nothing(robot):
    assert robot.set("input.max_delay", 600).successful  # however busy this machine is
    messages = [robot.detections([A]) for _ in range(300)]
    robot.process.send_signal(signal.SIGSTOP)
    for message in messages:
        robot.publish("detections", message)
    robot.process.send_signal(signal.SIGCONT)
    robot.wait(lambda: len(robot.received["tracks"]) == 300)
    assert [tracks.header for tracks in robot.received["tracks"]] == [m.header for m in messages]
    assert robot.set("input.max_delay", 0.5).successful


def test_overload_skips_to_the_newest_and_counts_the_rest(robot):
    before = int(robot.diagnostics()["skipped"])
    assert robot.set("input.max_delay", 0.001).successful
    corners = np.arange(100.0)[:, None] * (60, 0, 60, 0) + A
    stamps = [round(robot.tick() * 1e9) for _ in range(200)]
    robot.process.send_signal(signal.SIGSTOP)
    for stamp in stamps:
        robot.publish(
            "detections", write_detections(Header(stamp), corners, np.ones(100), [""] * 100)
        )
    robot.process.send_signal(signal.SIGCONT)
    answers, last = robot.received["tracks"], robot.header(robot.now).stamp
    robot.wait(lambda: answers and answers[-1].header.stamp == last)
    assert robot.set("input.max_delay", 0.5).successful
    assert 0 < int(robot.diagnostics()["skipped"]) - before == 200 - len(answers)


def test_best_effort_and_reliable_publishers_are_each_received_once(robot):
    before = int(robot.diagnostics()["received"])
    careless = robot.node.create_publisher(Detection2DArray, "detections", qos_profile_sensor_data)
    robot.wait(careless.get_subscription_count)

    def received_best_effort():  # the first may go out before the node's end has matched
        careless.publish(robot.detections([A]))
        time.sleep(0.05)
        return robot.received["tracks"]

    robot.wait(received_best_effort)
    assert int(robot.diagnostics()["received"]) > before
    before = robot.diagnostics()
    robot.settle([A])
    after = robot.diagnostics()
    robot.node.destroy_publisher(careless)
    assert int(after["received"]) == int(before["received"]) + 5
    assert (after["late_frames"], after["errors"]) == (before["late_frames"], "0")
    robot.wait(lambda: robot.node.count_subscribers(f"{robot.namespace}/detections") == 1)
    assert robot.track(robot.detections([A])).detections


def test_letterboxed_boxes_are_mapped_to_the_image(new_robot):
    sizes = {"letterbox.network_size": [640, 640], "letterbox.image_size": [1280, 720]}
    (track,) = new_robot.start(sizes).settle([[100, 190, 150, 290]]).detections
    centre = track.bbox.center.position
    assert (centre.x, centre.y, track.bbox.size_x) == pytest.approx((250, 200, 100), abs=2)
