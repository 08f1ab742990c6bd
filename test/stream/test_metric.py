"""An empty metric message means that the camera looked and saw nothing, and only that."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rat_core.formats.bags.sensors import context_messages, detections_3d
from rat_core.formats.bags.types import CAMERA_INFO_TYPE, typestore
from rat_core.formats.benchmarks import kitti_sensors
from rat_core.formats.datasets import open_sequences
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.messages.geometry import Transform, write_transforms
from rat_core.formats.messages.types import DETECTIONS_3D_TYPE

MATRIX = np.array([[800.0, 0, 640], [0, 800, 360], [0, 0, 1]])
OPTICAL = (-0.5, 0.5, -0.5, 0.5)  # a level camera's rotation in a frame that is x forward, z up
MOUNT = Transform("base_link", "camera", 0, (0, 0, 1.5, *OPTICAL))
IN_THE_SKY = [200, 100, 260, 200]


def calibration(baseline=0.0):
    new = {name.rpartition("/")[2]: kind for name, kind in typestore().types.items()}
    projection = np.column_stack([MATRIX, (-800 * baseline, 0, 0)])
    matrices = np.zeros(5), MATRIX.ravel(), np.eye(3).ravel(), projection.ravel()
    header, roi = new["Header"](new["Time"](0, 0), "camera"), new["RegionOfInterest"](0, 0, 0, 0, 0)
    info = new["CameraInfo"](header, 720, 1280, "plumb_bob", *matrices, 0, 0, roi)
    return bytes(typestore().serialize_cdr(info, CAMERA_INFO_TYPE))


def person(ahead, left=0.0):
    x = 640 - 800 * left / ahead
    return [x - 240 / ahead, 360 - 240 / ahead, x + 240 / ahead, 360 + 1200 / ahead]


class Drive:
    """A vehicle with a camera 1.5 m up, at 10 Hz."""

    def __init__(self, stream):
        self.stream, self.now_ns = stream, 100 * 10**9
        self.tf(MOUNT, topic="tf_static")
        stream.sensor.receive("camera_info", calibration(), 0)

    def tf(self, *links, topic="tf"):
        self.stream.pipeline.transforms.receive(topic, write_transforms(links))

    def frame(self, boxes, x=0.0, y=0.0, yaw=0.0, score=0.9, stamp_ns=None, label="person"):
        """The rows of the metric message that this frame causes, if any. No odometry if no x."""
        self.now_ns += 10**8
        if x is not None:
            pose = x, y, 0, 0, 0, np.sin(yaw / 2), np.cos(yaw / 2)
            self.tf(Transform("odom", "base_link", self.now_ns / 10**9, pose))
        header, count = Header(stamp_ns or self.now_ns, "camera"), len(boxes)
        rows = np.reshape(boxes, (count, 4)), np.full(count, score), [label] * count
        self.stream(write_detections(header, *rows), self.now_ns)
        return self.wait(0)

    def wait(self, seconds=0.1):
        self.now_ns += round(seconds * 1e9)
        self.stream.pipeline.coast(self.now_ns)
        for data in self.stream.published.pop("track_points", ()):
            cloud = typestore().deserialize_cdr(data, "sensor_msgs/msg/PointCloud2")
            return cloud.data.view([(field.name, "<f4") for field in cloud.fields])


@pytest.fixture
def drive(new_stream):
    return Drive(new_stream(topics=("tracks", "track_points")))


def counts(messages):
    return [None if rows is None else len(rows) for rows in messages]


def assert_coasts_then_is_silent(messages):
    found = counts(messages)
    assert 0 not in found and found.count(1) >= 15 and found[-5:] == [None] * 5


def test_an_empty_road_is_published_as_clear(drive):
    assert counts(drive.frame([]) for _ in range(3)) == [0, 0, 0]
    assert counts(drive.wait() for _ in range(30)) == [None] * 30  # but only while the camera looks


def test_weak_clutter_does_not_hide_that_the_road_is_clear(drive):
    drive.frame([person(10)])
    clutter = [drive.frame([person(8, step % 9 - 4)], score=0.05) for step in range(30)]
    assert counts(clutter)[-5:] == [0] * 5


@pytest.mark.parametrize(
    ("usual", "weak"),
    [(0.9, 0.24), (0.9, 0.15), (0.9, 0.03), (0.9, 0.0), (90, 15), (6, 0.05), (6, -0.5), (6, -4)],
)
@pytest.mark.parametrize("preset", ["default", "bytetrack"])
def test_a_steady_weak_object_after_confident_ones_is_not_a_clear_road(
    new_stream, preset, usual, weak
):
    drive = Drive(new_stream({"preset": preset}, ("tracks", "track_points")))
    for _ in range(30):
        drive.frame([person(10, 4), person(12, -4)], score=usual)
    assert counts(drive.frame([]) for _ in range(40))[-1] == 0
    found = counts(drive.frame([person(20 - step / 5)], score=weak) for step in range(30))
    assert 0 not in found[weak in (0.03, -4) :]  # one faint box may be clutter
    assert found[-1] or "none has become a track" in drive.stream.errors()
    assert drive.frame([]) is not None and not drive.stream.errors()


@pytest.mark.parametrize("box", [[5, 5, np.nan, 9], [9, 9, 5, 5], [0, 0, 0, 0], [0, 0, np.inf, 9]])
@pytest.mark.parametrize("score", [0.9, 0.05, np.nan])
def test_malformed_boxes_are_not_a_clear_road(drive, box, score):
    drive.frame([person(10)])
    found = counts(drive.frame([box], score=score) for _ in range(50))
    assert 0 not in found and "No metric output" in drive.stream.errors()


@pytest.mark.parametrize("x", [np.nan, -10])
def test_3d_boxes_that_the_camera_cannot_see_are_not_a_clear_road(drive, x):
    drive.stream.sensor.detections.expect(DETECTIONS_3D_TYPE)
    for step in range(15):
        box, header = np.array([[x, 0, 1, 4, 2, 2, 0]]), Header(10**8 * (step + 1), "base_link")
        drive.stream(detections_3d(header, box, np.ones(1), ["car"]), header.stamp_ns)
    assert not drive.stream.published["track_points"]
    assert "out of the camera's view" in drive.stream.errors()


def test_a_camera_without_a_calibration_cannot_call_the_road_clear(new_stream):
    stream = new_stream({"camera.height": 1.5}, ("tracks", "track_points"))
    assert stream(write_detections(Header(10**9, "camera"), np.zeros((0, 4)), [], []), 10**9)
    assert not stream.published["track_points"] and "camera_info" in stream.errors()


@pytest.mark.parametrize(
    ("box", "score", "cause"),
    [
        (person(300), 0.9, "max_range"),
        (person(10), 0.0, "none has become a track"),
        (person(10), np.nan, "none has become a track"),
        ([5, 5, np.nan, 9], 0.9, "none has become a track"),
    ],
)
def test_something_seen_but_not_placed_is_not_a_clear_road(drive, box, score, cause):
    found = counts(drive.frame([box], score=score) for _ in range(15))
    assert 0 not in found
    assert found[-1] or cause in drive.stream.errors()
    assert [drive.frame([person(20, 5)]) for _ in range(5)][-1].size and not drive.stream.errors()


def test_a_box_above_the_horizon_is_placed_by_its_height(drive):
    (point,) = [drive.frame([IN_THE_SKY]) for _ in range(5)][-1]
    assert 8 < point["x"] < 25 and point["y"] > 0


def test_a_person_whose_feet_are_out_of_the_image_is_near(drive):
    for _ in range(8):
        rows = drive.frame([np.minimum(person(2.2), (1280, 720, 1280, 720))])
    assert abs(rows["x"] - 2.2) < min(0.6, 2.5 * np.sqrt(rows["var_x"]))


def test_a_parked_car_has_its_centre_size_and_heading_and_is_still(drive):
    for step in range(25):  # it is 4.1 x 1.7 x 1.5 m, at (35, 3)
        depths = 35 - 0.8 * step + np.array([-2.05, 2.05])
        columns = 640 - 800 * np.outer([2.15, 3.85], 1 / depths)
        box = columns.min(), 360, columns.max(), 360 + 1200 / depths[0]
        (car,) = drive.frame([box], x=0.8 * step, label="car")
    assert car[["x", "y", "length", "width"]].tolist() == pytest.approx((35, 3, 4.1, 1.7), abs=0.5)
    assert abs(np.sin(car["yaw"])) < 0.4 and np.hypot(car["vx"], car["vy"]) < 0.3


def test_kittis_near_person_and_parked_cars(data, new_stream):
    def track(name, label, frames):
        """For each frame: the truth in the fixed frame, the points, and the camera's x and y."""
        sequence = open_sequences(data / "KITTI", detections=f"yolox_{label}", sensors=("camera",))
        sequence = next(each for each in sequence if each.name == name).between(*frames)
        drive = Drive(new_stream({"camera.height": 1.65}, ("tracks", "track_points")))
        for _, topic, _, message in context_messages(sequence, [0] * sequence.length):
            if topic != "/tf":
                drive.stream.sensor.receive("camera_info", message, 0)
        truths = kitti_sensors.as_rig(sequence).truth.split(sequence.length)
        for frame, truth in zip(sequence.sensor_frames(), truths, strict=True):
            pose = *frame.pose[:3, 3], *Rotation.from_matrix(frame.pose[:3, :3]).as_quat()
            drive.tf(Transform("odom", "camera", drive.now_ns / 10**9 + 0.1, pose))
            yield truth, drive.frame(frame.boxes, x=None, label=label), pose[:2]

    *_, (truth, points, _) = track("0019", "pedestrian", (740, 773))
    offsets = np.column_stack([points["x"], points["y"]]) - truth.boxes[truth.ids == 68, :2]
    nearest = np.hypot(*offsets.T).argmin()
    assert np.hypot(*offsets[nearest]) < 1.5
    assert np.hypot(*offsets[nearest]) < 2.5 * np.sqrt((points["var_x"] + points["var_y"])[nearest])

    # It takes some sightings to rule out walking speed, and far or hidden cars have had few.
    frames = list(track("0001", "car", (0, 120)))[10:]
    every = np.concatenate([points for _, points, _ in frames])
    assert np.median(np.hypot(every["vx"], every["vy"])) < 0.8
    cars = np.concatenate(
        [
            points[(np.hypot(points["x"] - x, points["y"] - y) < 30) & (points["unseen"] < 0.05)]
            for _, points, (x, y) in frames
        ]
    )
    assert np.median(np.hypot(cars["vx"], cars["vy"])) < 0.3


def test_an_objects_first_frames_are_not_a_clear_road(drive):
    assert counts(drive.frame([]) for _ in range(3)) == [0, 0, 0]
    found = counts(drive.frame([person(10)]) for _ in range(5))
    assert found[0] is None and 0 not in found and found[-1] == 1


@pytest.mark.parametrize("fault", ["dead detector", "frozen stamps", "no odometry"])
def test_tracks_coast_then_fall_silent_and_come_back(drive, fault):
    for _ in range(5):
        drive.frame([person(10)])
    last_ns = drive.now_ns
    step = {
        "dead detector": drive.wait,
        "frozen stamps": lambda: drive.frame([], stamp_ns=last_ns),
        "no odometry": lambda: drive.frame([person(10)], x=None),
    }[fault]
    assert_coasts_then_is_silent([step() for _ in range(40)])
    assert ("TF has stopped" in drive.stream.errors()) == (fault == "no odometry")
    assert counts(drive.frame([person(10)]) for _ in range(5))[-1] == 1
    assert not drive.stream.errors()


def test_a_camera_without_a_pose_cannot_call_the_road_clear(drive):
    drive.frame([], x=0)
    drive.frame([], x=0.1)
    assert counts(drive.frame([], x=None) for _ in range(10))[-5:] == [None] * 5


@pytest.mark.parametrize("speed", [0, 10])
@pytest.mark.parametrize("jump", [(100, 0, 0), (0, 1.5, 0), (-3, 2, 0.5), (0, 0, np.pi)])
@pytest.mark.parametrize("frames", [range(20, 99), [20]], ids=["lasting", "one wild sample"])
def test_a_jump_of_the_odometry_makes_no_velocity(drive, speed, jump, frames):
    for step in range(30):
        x, y, yaw = jump if step in frames else (0, 0, 0)
        along, across = np.array([np.cos(yaw), np.sin(yaw)]), np.array([-np.sin(yaw), np.cos(yaw)])
        travelled = speed * step / 10
        rows = drive.frame([person(40 - travelled, 2)], *(x, y) + travelled * along, yaw)
        assert np.hypot(rows["vx"], rows["vy"]) < 0.5
        position = rows[["x", "y"]][0].tolist()
        assert position == pytest.approx((x, y) + 40 * along + 2 * across, abs=1.5)
    assert "jumped" in drive.stream.problems()


def test_a_jump_before_the_vehicles_speed_is_known_makes_no_velocity(drive):
    drive.frame([person(10)])
    assert all(abs(drive.frame([person(10)], x=100)["vx"]) < 0.1 for _ in range(5))


def test_hard_driving_is_no_jump(drive):
    position, speed, yaw = np.zeros(2), 30.0, 0.0
    for step in range(60):
        speed, yaw = max(speed - 0.8, 3), yaw + 0.08 * (step > 40)
        position += 0.1 * speed * np.array([np.cos(yaw), np.sin(yaw)])
        drive.frame([], *position, yaw)
    assert not drive.stream.problems()


@pytest.mark.parametrize("topic", ["tf", "tf_static"])
@pytest.mark.parametrize(
    "link", [("", "camera"), ("camera", "camera"), ("camera", "odom"), ("camera", "base_link")]
)
def test_a_link_that_tf2_cannot_use_changes_nothing(drive, topic, link):
    drive.frame([person(10)])
    drive.tf(Transform(*link, drive.now_ns / 10**9, (5, 5, 5, 0, 0, 0, 1)), topic=topic)
    for _ in range(20):
        assert drive.frame([person(10)])[["x", "y", "unseen"]][0].tolist() == pytest.approx(
            (10, 0, 0), abs=0.2
        )


def test_a_chain_is_found_among_unrelated_links(new_stream):
    drive = Drive(new_stream(topics=("tracks", "track_points")))
    drive.frame([], x=None)
    still = (0, 0, 0, 0, 0, 0, 1)
    for _ in range(5):
        chain = [("odom", "a"), ("a", "b"), ("b", "base_link"), ("base_link", "wheel")]
        drive.tf(*(Transform(*link, drive.now_ns / 10**9, still) for link in chain))
        drive.frame([], x=None)
    assert drive.stream.pipeline.check(0)["metric_frame"] == "odom"
    assert not drive.stream.pipeline.transforms.connected("wheel", "odom")


@pytest.mark.parametrize("rectified", [False, True])
def test_the_fourth_column_of_p_places_a_stereo_pairs_right_camera(new_stream, rectified):
    drive = Drive(new_stream({"camera.rectified": rectified}, ("tracks", "track_points")))
    drive.stream.sensor.receive("camera_info", calibration(baseline=0.54), 0)
    assert drive.frame([person(10)])["y"] == pytest.approx(-0.54, abs=0.01)


def test_damaged_transforms_and_calibrations_are_reported(drive):
    for length in range(len(calibration()) - 4):
        drive.stream.sensor.receive("camera_info", calibration()[:length], 0)
        drive.stream.pipeline.transforms.receive(
            "tf_static", write_transforms([MOUNT])[: length % 90]
        )
        assert drive.frame([]) is None and "damaged" in drive.stream.errors()
    assert "tf_static was refused" in drive.stream.problems()
