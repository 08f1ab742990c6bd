"""The fusion node's pipeline, without ROS."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rat_core.errors import InputError
from rat_core.formats.bags.sensors import camera_info_message
from rat_core.formats.bags.types import typestore
from rat_core.formats.messages.cdr import Header, write_detections
from rat_core.formats.messages.geometry import Transform, write_transforms
from rat_core.formats.messages.images import write_image
from rat_core.formats.messages.types import DETECTIONS_3D_TYPE, DETECTIONS_TYPE
from rat_core.geometry.camera import Camera
from rat_core.stream.fusion_parameters import read_fusion_parameters, resolve_fusion
from rat_core.stream.fusion_pipeline import FusionPipeline
from rat_core.stream.status import Status

OPTICAL = (-0.5, 0.5, -0.5, 0.5)
CAMERA = Camera(np.array([[800.0, 0, 640], [0, 800, 360], [0, 0, 1]]), (1280, 720))
NEW = {name.rpartition("/")[2]: kind for name, kind in typestore().types.items()}


def boxes_3d(header, places, size=(4.0, 1.8, 1.5), turn=(0, 0, 0, 1), score=0.9):
    stamp = NEW["Header"](NEW["Time"](*divmod(header.stamp_ns, 10**9)), header.frame_id)
    detections = []
    for place in places:
        pose = NEW["Pose"](NEW["Point"](*place), NEW["Quaternion"](*turn))
        result = NEW["ObjectHypothesisWithPose"](
            NEW["ObjectHypothesis"]("car", score), NEW["PoseWithCovariance"](pose, np.zeros(36))
        )
        box = NEW["BoundingBox3D"](pose, NEW["Vector3"](*size))
        detections.append(NEW["Detection3D"](stamp, [result], box, ""))
    message = NEW["Detection3DArray"](stamp, detections)
    return bytes(typestore().serialize_cdr(message, DETECTIONS_3D_TYPE))


class Rig:
    """A vehicle that drives along x, with its sensors 1.5 m over `base_link`."""

    def __init__(self, speed=0.0, **parameters):
        options = resolve_fusion({"sensors": ["lidar", "radar", "front/boxes"], **parameters})
        self.pipeline = FusionPipeline(options | {"preset": "rules"}, self, Status())
        self.sensors = {sensor.name: sensor for sensor in self.pipeline.sensors}
        self.published, self.speed, self.now_ns = defaultdict(list), speed, 100 * 10**9
        mounts = {"lidar": (0, 0, 0, 1), "radar": (0, 0, 0, 1), "camera": OPTICAL}
        links = [Transform("base_link", name, 0, (0, 0, 1.5, *q)) for name, q in mounts.items()]
        self.pipeline.transforms.receive("tf_static", write_transforms(links))

    def has_subscribers(self, topic):
        return topic == "track_points"

    def publish(self, topic, serialise):
        cloud = typestore().deserialize_cdr(serialise(), "sensor_msgs/msg/PointCloud2")
        layout = [(field.name, {6: "<u4", 7: "<f4"}[field.datatype]) for field in cloud.fields]
        self.stamp_ns = cloud.header.stamp.sec * 10**9 + cloud.header.stamp.nanosec
        self.published[topic].append(cloud.data.view(layout))

    def tick(self, jump=0.0):
        """Go on by 0.1 s, and return what is published without input, if anything."""
        self.now_ns += 10**8
        self.x = self.speed * (self.now_ns / 10**9 - 100)
        link = Transform(
            "odom", "base_link", self.now_ns / 10**9, (self.x + jump, 0, 0, 0, 0, 0, 1)
        )
        self.pipeline.transforms.receive("tf", write_transforms([link]))
        self.pipeline.coast(self.now_ns)
        return self.published.pop("track_points", [None])[-1]

    def send(self, name, data, kind=DETECTIONS_3D_TYPE):
        sensor = self.sensors[name]
        sensor.detections.expect(kind)
        self.pipeline.process(sensor, sensor.read(data, self.now_ns))
        return self.published.pop("track_points", [None])[-1]

    def scan(self, *xs, name="lidar", frame_id=None, late_ns=0, y=0.0, **keywords):
        """Show a sensor cars at these x of the fixed frame."""
        header = Header(self.now_ns - late_ns, frame_id or name)
        own_x = self.x - self.speed * late_ns / 10**9
        return self.send(name, boxes_3d(header, [(x - own_x, y, -0.75) for x in xs], **keywords))

    def look(self, x, depth=None):
        """Show the camera a car at that x."""
        sensor, header = self.sensors["front/boxes"], Header(self.now_ns, "camera")
        sensor.receive("camera_info", camera_info_message(header, CAMERA), self.now_ns)
        if depth is not None:
            sensor.receive("depth", write_image(header, *depth), self.now_ns)
        near = x - self.x - 2
        box = [[640 - 720 / near, 360, 640 + 720 / near, 360 + 1200 / near]]
        return self.send(
            "front/boxes", write_detections(header, box, [0.9], ["car"]), DETECTIONS_TYPE
        )

    def problems(self, name):
        self.pipeline.check(self.now_ns)
        return "; ".join(problem.text for problem in self.sensors[name].status.current())


def test_one_point_holds_all_that_a_planner_needs_of_what_two_sensors_see():
    rig = Rig(speed=10)
    for _ in range(20):
        rig.tick()
        rig.scan(50)
        points = rig.look(50)
    (car,) = points
    found = car[["x", "y", "z", "length", "width", "height", "yaw", "vx", "unseen"]].tolist()
    assert found == pytest.approx((50, 0, 0, 4, 1.8, 1.5, 0, 0, 0), abs=0.1)
    assert car[["id", "label", "still", "hidden"]].tolist() == (1, 1, 1, 0)
    assert car["time_to_collision"] == pytest.approx((30 - 2 - 3.7) / 10, abs=0.02)
    assert car["confidence"] > 0.8 and 0 < car["var_x"] < 0.1


def test_a_jump_of_the_odometry_makes_no_collision():
    rig = Rig()
    for step in range(20):
        rig.tick(jump=100 * (step > 10))
        points = rig.scan(20)
        assert step < 5 or points["time_to_collision"] > 100


def test_a_dead_sensor_leaves_the_rest_and_with_all_dead_the_outputs_coast_and_fall_silent():
    rig = Rig()
    for step in range(30):
        rig.tick()
        if step < 10:
            rig.scan(20)
        points = rig.look(20)
    assert points["id"].tolist() == [1]
    after = [rig.tick() for _ in range(40)]
    coasted = [points for points in after if points is not None]
    assert len(coasted) > 10 and all(points["hidden"].tolist() == [1] for points in coasted)
    assert all(points is None for points in after[-10:])


def test_the_road_is_clear_only_if_a_sensor_that_starts_tracks_says_so():
    rig = Rig(**{"sensor.radar.starts_tracks": False})
    for _ in range(5):
        rig.tick()
        assert rig.scan(name="radar") is None
    for _ in range(5):
        rig.tick()
        assert len(rig.scan()) == 0 and len(rig.scan(20, name="radar")) == 0


def test_a_sensor_without_tf_is_named_and_what_it_sees_keeps_the_road_from_being_clear():
    rig = Rig()
    rig.tick()
    assert rig.scan(20, name="radar", frame_id="nowhere") is None and rig.scan() is None
    assert "TF has no pose of 'nowhere' in 'odom'" in rig.problems("radar")
    assert not rig.problems("lidar")


@pytest.mark.parametrize(
    "sight",
    [
        {"score": 0.15},
        {"score": 0.03},
        {"score": -0.5},
        {"score": np.nan},
        {"size": (np.nan, 2, 2)},
        {"y": np.nan, "score": 0.03},
        {"late_ns": 3 * 10**9},
    ],
    ids=str,
)
def test_what_one_sensor_sees_and_cannot_track_is_not_a_clear_road(sight):
    rig, found = Rig(), []
    for step in range(70):
        rig.tick()
        points = rig.scan(*[30, 50] * (step < 30), name="radar")
    assert len(points) == 0
    for _ in range(30):
        found += [rig.tick(), rig.scan(20, name="radar", **sight), rig.scan()]
    first = 3 * (sight == {"score": 0.03})  # one faint box may be clutter
    assert all(points is None or len(points) for points in found[first:])
    assert found[-1] is not None or any(each.is_error for each in rig.pipeline.status.current())


@pytest.mark.parametrize("box", [[600, 100, 680, 160], [5, 5, np.nan, 9]], ids=["sky", "NaN"])
@pytest.mark.parametrize("is_calibrated", [False, True])
def test_a_cameras_odd_boxes_are_not_a_clear_road(box, is_calibrated):
    rig = Rig()
    for _ in range(20):
        rig.tick()
        header = Header(rig.now_ns, "camera")
        if is_calibrated:
            rig.sensors["front/boxes"].receive(
                "camera_info", camera_info_message(header, CAMERA), 0
            )
        seen = rig.send(
            "front/boxes", write_detections(header, [box], [0.9], ["car"]), DETECTIONS_TYPE
        )
        assert all(points is None or len(points) for points in (seen, rig.scan()))


def test_a_late_empty_frame_does_not_clear_what_its_sensor_has_since_seen():
    rig = Rig()
    rig.tick()
    rig.scan(20, name="radar", score=np.nan)
    assert rig.scan(name="radar", late_ns=10**8) is None and rig.scan() is None


def test_a_refused_message_keeps_the_road_from_being_clear():
    rig = Rig(max_detections=2)
    rig.tick()
    with pytest.raises(InputError, match="the limit is 2"):
        rig.scan(10, 20, 30, name="radar")
    assert rig.scan() is None


def test_a_sensor_with_a_bad_calibration_is_named():
    rig = Rig()
    for _ in range(60):
        rig.tick()
        rig.scan(20, 40)
        rig.scan(20, 40, name="radar", y=1.5)
    assert "disagreeing" in rig.problems("radar")


@pytest.mark.parametrize("late_ns", [2 * 10**8, 50 * 10**9], ids=["delay", "another clock"])
def test_at_a_set_rate_the_delay_is_made_up_for(late_ns):
    rig = Rig(**{"output.rate": 10.0})
    for _ in range(5):
        rig.tick()
    for step in range(20):
        points = rig.tick()
        place = [(step - 2, 0, 0)]
        assert rig.send("lidar", boxes_3d(Header(rig.now_ns - late_ns, "odom"), place)) is None
    is_delay = late_ns < 10**9
    assert rig.stamp_ns == rig.now_ns - (0 if is_delay else late_ns)
    assert points["x"] == pytest.approx(19 if is_delay else 17, abs=0.3)
    after = [rig.tick() for _ in range(40)]
    assert not any(points is not None and not len(points) for points in after)
    assert after[-1] is None and rig.pipeline.coast_due_ns is None


def test_at_a_set_rate_a_clear_road_ends_with_the_input():
    rig = Rig(**{"output.rate": 10.0})
    rig.tick()
    rig.scan()
    assert [rig.tick() is not None for _ in range(10)] == [True] * 3 + [False] * 7


@pytest.mark.parametrize("form", ["a box in the frame's axes", "a box turned upright"])
def test_3d_boxes_in_an_optical_frame_stand_upright(form):
    rig, upright = Rig(), Rotation.from_quat(OPTICAL).inv().as_quat()
    shape = {"size": (1.8, 1.5, 4.0)} if "axes" in form else {"turn": upright}
    for _ in range(5):
        rig.tick()
        points = rig.send(
            "lidar", boxes_3d(Header(rig.now_ns, "camera"), [(-3, 0.75, 20)], **shape)
        )
    x, y, z, length, width, height, yaw = points[
        ["x", "y", "z", "length", "width", "height", "yaw"]
    ][0]
    assert (x, y, z, height) == pytest.approx((20, 3, 0, 1.5), abs=0.01)
    along_x = abs(np.cos(yaw)) * length + abs(np.sin(yaw)) * width
    assert along_x == pytest.approx(4, abs=0.01)


def test_boxes_in_the_fixed_frame_keep_their_ids_when_the_vehicles_pose_comes_and_goes():
    rig, start = Rig(speed=10, **{"vehicle.frame": "truck"}), (80_000, 0, 0)
    for step in range(40):
        rig.tick()
        if 10 < step < 20 or step > 30:
            link = Transform("odom", "truck", rig.now_ns / 10**9, (80_000 + step, 0, 0, 0, 0, 0, 1))
            rig.pipeline.transforms.receive("tf", write_transforms([link]))
        points = rig.send(
            "lidar", boxes_3d(Header(rig.now_ns, "odom"), [np.add(start, (50, 4, 1))])
        )
        assert step < 3 or points[["id", "x", "y"]].tolist() == [pytest.approx((1, 80_050, 4))]


@pytest.mark.parametrize("depth", [(np.uint16(14_000), "16UC1"), (np.float32(14), "32FC1")])
def test_a_depth_image_gives_the_range(depth):
    rig = Rig()
    for _ in range(10):
        rig.tick()
        points = rig.look(20, (np.full((72, 128), depth[0]), depth[1]))
    assert points["x"] == pytest.approx(16, abs=1)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"sensors": "lidar"}, "list of names"),
        ({"sensors": ["a", "/a"]}, "different"),
        ({"sensors": ["a b"]}, "like a topic"),
        ({"sensors": ["a"], "sensor.b.detections": "x"}, "the sensors are"),
        ({"sensors": ["a"], "sensor.a.trust_size": False}, "trusts_size"),
    ],
)
def test_a_mistake_in_the_sensors_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        resolve_fusion(given)


def test_a_robots_whole_file_gives_the_fusion_nodes_section(tmp_path):
    file = tmp_path / "robot.yaml"
    section = "{}:\n  ros__parameters:\n    {}\n".format
    file.write_text(section("tracker", "first_id: 5") + section("ekf", "sensors: [imu]"))
    assert read_fusion_parameters(file, required=False) is None
    file.write_text(file.read_text() + section("fusion", "sensors: [a]"))
    assert read_fusion_parameters(file, required=False) == {"sensors": ["a"]}
