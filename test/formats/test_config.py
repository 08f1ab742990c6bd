import pytest

from rat_core import InputError, Tracker
from rat_core.formats.config import dump_settings, load_settings, read_parameters
from rat_core.stream.parameters import OPTIONS


def loaded(tmp_path, text):
    (tmp_path / "settings.yaml").write_bytes(text.encode())
    return load_settings(tmp_path / "settings.yaml", OPTIONS)


def test_dumped_settings_load_again(tmp_path):
    keywords = {"preset": "bytetrack", "max_hidden": 1, "first_id": 7}
    assert loaded(tmp_path, dump_settings(keywords)) == keywords
    assert Tracker(**keywords).settings.max_hidden == 1.0


@pytest.mark.parametrize(
    "text",
    [
        "max_hidden: 1.5",
        "\ufeff# ours\r\n\r\nmax_hidden: 1.5\r\n",
        "front:\n  tracker:\n    ros__parameters: {max_hidden: 1.5, model: '', use_sim_time: true}",
    ],
)
def test_flat_and_ros_files(tmp_path, text):
    assert loaded(tmp_path, text) == {"max_hidden": 1.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max_hidden: [", "cannot read"),
        ("- 1", "must hold a mapping"),
        ("max_hidden: soon", "max_hidden must be a number"),
        ("config_format: 2", "config format 2"),
        ("/**: {ros__parameters: {Max_Hiden: 1.0}}", "no setting 'Max_Hiden'"),
        (
            "a: {ros__parameters: {max_hidden: 1.0}}\nb: {ros__parameters: {max_hidden: 2.0}}",
            "different",
        ),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, text)


def robot(**sections):
    """A parameter file. In a node's name, `__` stands for `/`, `ALL` for `**` and `ONE` for `*`."""
    text = "".join(f"{node}:\n  ros__parameters: {{{v}}}\n" for node, v in sections.items())
    return text.replace("ALL", "**").replace("ONE", "*").replace("__", "/").replace("ros/", "ros__")


OTHERS = robot(yolo="model: yolo.pt, max_detections: 5, iou: 0.5", amcl="max_age: 3")


@pytest.mark.parametrize(
    "text",
    [
        robot(tracker="max_hidden: 1.5"),
        robot(__robot__tracker="max_hidden: 1.5", __other__ALL="first_id: 9"),
        robot(__ALL="max_hidden: 1.5, robot_name: r2"),
        robot(__ALL="max_hidden: 0.5", __ONE__tracker="max_hidden: 1.5"),
        robot(__ALL__tracker="max_hidden: 0.5", __a__b__tracker="max_hidden: 1.5"),
        robot(tracker="max_hidden: 0.5", __ALL="max_hidden: 1.5"),  # in ROS the last one wins
        robot(__ALL="max_hidden: 1.5") + robot(__ALL="use_sim_time: true"),
        robot(__ALL="use_sim_time: true", renamed="max_hidden: 1.5"),
        robot(__ALL="max_hidden: 1.5, autostart: false", detector="min_score: 0.2, model: a.onnx"),
        robot(tracker="max_hidden: 1.5, qos_overrides: {/tracks: {publisher: {depth: 1}}}"),
    ],
)
def test_only_the_trackers_sections_of_a_robots_file_count(tmp_path, text):
    assert loaded(tmp_path, OTHERS + text) == loaded(tmp_path, text + OTHERS) == {"max_hidden": 1.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (OTHERS + robot(tracker="max_age: 30"), "no setting 'max_age'; try max_hidden"),
        (OTHERS + robot(tracker="min_hits: 3"), "no setting 'min_hits'"),
        (OTHERS + robot(__ALL="max_hiden: 3"), "no setting 'max_hiden'"),
        (robot(__ALL="min_hits: 3"), "no setting 'min_hits'"),
        ("min_hits: 3", "no setting 'min_hits'"),
        ("tracker: {max_hidden: 1.5}", "no setting 'tracker.max_hidden'"),
        (OTHERS + robot(tracker="camera: {hieght: 1}"), "try camera.height"),
        (OTHERS, "no section for /tracker, only /yolo, /amcl"),
        (OTHERS + "max_hidden: 1.5", "max_hidden is not under"),
        (robot(__a__tracker="first_id: 2", __b__tracker="max_hidden: 1"), "/a/tracker and /b/"),
        ("a: &a {b: *a}", "cannot read"),
    ],
)
def test_unknown_names_and_ambiguity_are_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, text)


def test_a_namespace_picks_one_of_several_cameras(tmp_path):
    text = robot(
        __ALL="max_hidden: 1.5",
        __front__tracker="camera: {height: 1.4}",
        __rear__tracker="camera.height: 0.9",
    )
    assert loaded(tmp_path, text) == {"max_hidden": 1.5}
    file = tmp_path / "settings.yaml"
    assert read_parameters(file, OPTIONS, "/front/detections") == {
        "max_hidden": 1.5,
        "camera.height": 1.4,
    }
    with pytest.raises(InputError, match=r"different values of camera\.height"):
        read_parameters(file, OPTIONS)
