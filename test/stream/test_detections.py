import numpy as np
import pytest

from rat_core import InputError
from rat_core.formats.messages.cdr import Header, read_detections, write_detections

PERIOD = 33_333_333  # ns
EPOCH = 1_700_000_000 * 10**9
A = np.array([[100.0, 100.0, 150.0, 200.0]])


def message(stamp_ns=0, detection_stamp_ns=0, boxes=A, label="car", frame_id="", ids=None):
    count = len(boxes)
    header, scores = Header(stamp_ns, frame_id), np.full(count, 0.9)
    return write_detections(
        header, boxes, scores, [label] * count, ids, detection_stamp_ns=detection_stamp_ns
    )


def play(step, messages, received=None):
    received = received or [EPOCH + n * PERIOD for n in range(len(messages))]
    answers = map(step, messages, received)
    return [answer and read_detections(answer, with_ids=True) for answer in answers]


def ids_of(answers):
    return [answer and list(answer.ids) for answer in answers]


@pytest.fixture
def step(new_stream):
    return new_stream()


@pytest.mark.parametrize("label", ["7", "007", "car", "a red car, or a van", "\udcff", "\0", ""])
@pytest.mark.parametrize("frame_id", ["", "front"])
def test_the_header_and_the_class_come_back_as_they_came(step, label, frame_id):
    headers = [Header(5 + n * PERIOD, frame_id) for n in range(3)]
    answers = play(step, [message(h.stamp_ns, label=label, frame_id=frame_id) for h in headers])

    assert [answer.header for answer in answers] == headers
    assert [list(answer.classes) for answer in answers] == [[label]] * 3


def test_a_class_in_the_id_field_is_ignored(step):
    boxes = np.vstack([A, A + 300])
    answers = play(step, [message(5 + n * PERIOD, boxes=boxes, ids=[9, 9]) for n in range(3)])
    assert sorted(answers[-1].ids) == ["1", "2"]


@pytest.mark.parametrize(
    ("stamp", "sources"),
    [
        (lambda t: (t, 0), ["header"] * 3),
        (lambda t: (0, t), ["header", "detections", "detections"]),
        (lambda t: (0, 0), ["header", "receipt", "receipt"]),
    ],
    ids=["on the array", "on the detections", "nowhere"],
)
def test_time_runs_from_a_first_stamp_of_zero_wherever_the_stamps_are(step, stamp, sources):
    frames = [step.read(message(*stamp(n * PERIOD)), EPOCH + n * PERIOD) for n in range(3)]
    assert [frame.stamp for frame in frames] == pytest.approx([0, 1 / 30, 2 / 30])
    assert [frame.stamp_source for frame in frames] == sources


def test_tracks_without_any_stamp_expire_by_the_time_of_receipt(step):
    received = [EPOCH + n * PERIOD for n in (0, 1, 2, 302, 303, 304)]
    answers = play(step, [message()] * 6, received)
    assert (ids_of(answers)[2], ids_of(answers)[-1]) == (["1"], ["2"])
    assert answers[-1].header.stamp_ns == 0
    assert answers[-1].detection_stamp_ns == received[-1]


def test_unstamped_messages_received_at_one_instant_are_all_tracked(step):
    assert ids_of(play(step, [message()] * 4, [EPOCH] * 4)) == [["1"]] * 4


def test_an_empty_message_has_no_detection_to_carry_its_stamp(step):
    stamped = [message(0, EPOCH + n * PERIOD) for n in range(5)]
    messages = [*stamped[:2], message(boxes=A[:0]), *stamped[3:]]
    # The empty one arrives so late that a time guessed from its receipt would pass the next stamp.
    answers = play(step, messages, [n * PERIOD for n in (0, 1, 6, 7, 8)])
    assert ids_of(answers) == [["1"], ["1"], [], ["1"], ["1"]]


def test_a_time_guessed_from_the_largest_stamp_can_still_be_written(step):
    messages = [message((2**31 - 1) * 10**9), message(boxes=A[:0])]
    assert ids_of(play(step, messages, [0, 60 * 10**9])) == [["1"], []]


def test_one_unstamped_message_among_stamped_ones_costs_no_track(step):
    messages = [message(0 if n == 2 else EPOCH + n * PERIOD) for n in range(5)]
    assert ids_of(play(step, messages)) == [["1"], ["1"], None, ["1"], ["1"]]


def test_tracking_goes_on_when_a_publisher_restarts_without_stamps(step):
    messages = [message(EPOCH + n * PERIOD) for n in range(3)] + [message()] * 5
    assert ids_of(play(step, messages))[-1] == ["2"]


def test_a_refused_message_changes_nothing(new_stream):
    step = new_stream({"max_detections": 2})
    play(step, [message(PERIOD)])
    for bad in (b"", message(2 * PERIOD)[:-9], message(9 * PERIOD, boxes=np.tile(A, (3, 1)))):
        with pytest.raises(InputError):
            step(bad, EPOCH)
    assert ids_of(play(step, [message(2 * PERIOD)])) == [["1"]]


def test_the_time_of_a_silent_stream_follows_the_receivers_clock(step):
    step.read(message(5 * 10**9), EPOCH)
    assert step.sensor.detections.clock.seconds_at(EPOCH + 2 * 10**9) == 7


@pytest.mark.parametrize(
    ("image_size", "centred", "whole_image"),
    [
        ((1920, 1080), True, [0, 140, 640, 500]),
        ((1920, 1080), False, [0, 0, 640, 360]),
        ((240, 320), True, [80, 0, 560, 640]),
    ],
)
def test_letterboxed_boxes_reach_the_tracker_in_image_pixels(
    new_stream, image_size, centred, whole_image
):
    sizes = {"letterbox.network_size": (640, 640), "letterbox.image_size": image_size}
    step = new_stream({**sizes, "letterbox.centred": centred})
    frame = step.read(message(boxes=np.array([whole_image])), EPOCH)
    assert frame.boxes[0] == pytest.approx([0, 0, *image_size])


@pytest.mark.parametrize("network_size", [[0, 0], [640], [640, -1], [640, 0], 640, ["a", "b"]])
def test_a_letterbox_with_an_impossible_size_is_refused(new_stream, network_size):
    values = {"letterbox.network_size": network_size, "letterbox.image_size": [1920, 1080]}
    with pytest.raises(InputError, match="letterbox"):
        new_stream(values)


def test_a_rotated_box_is_mapped_out_of_the_letterbox(new_stream):
    step = new_stream({"letterbox.network_size": [640, 640], "letterbox.image_size": [1280, 1280]})
    data = write_detections(Header(5), A, [0.9], ["rod"], angles=np.array([0.5]))
    (answer,) = play(step, [data])
    assert answer.rotations.tolist() == [[100, 200, 0.5]]
    assert answer.boxes == pytest.approx(2 * read_detections(data).boxes)


def test_a_camera_takes_over_a_topic_only_from_one_that_has_gone_silent(step):
    play(step, [message(EPOCH, frame_id="front")])
    with pytest.raises(InputError, match="'front' and 'rear'"):
        step(message(EPOCH + PERIOD, frame_id="rear"), EPOCH + PERIOD)
    assert step(message(EPOCH + PERIOD, boxes=A[:0]), EPOCH + PERIOD)  # a blank header
    later = [EPOCH + n * PERIOD for n in range(40, 44)]
    answers = play(step, [message(stamp, frame_id="rear") for stamp in later], later)
    assert ids_of(answers)[-1] == ["2"] and "'rear'" in step.problems()
