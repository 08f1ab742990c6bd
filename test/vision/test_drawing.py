import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("cv2")

import cv2

from rat_core.vision.drawing import Trails, blank_canvas, colour_of, draw_tracks
from rat_core.vision.labels import Labels


def test_wild_boxes_and_labels_do_not_spoil_the_rest():
    image = blank_canvas((200, 100))
    boxes = [[1e30, -1e30, np.inf, 5], [np.nan] * 4, [50, 40, 90, 80]]
    draw_tracks(image, [1, 2, 2**53], boxes, [None, "\0\udcff", "piéton" * 99])
    assert tuple(image[60, 50]) == colour_of(2**53)


def test_a_trail_covers_the_last_second_only():
    trails = Trails(seconds=1.0)
    for step in range(20):
        image = blank_canvas((220, 100))
        trails.draw(image, [4], [[10 * step, 10, 10 * step + 10, 50]], step / 4)
    drawn = np.flatnonzero((image[50] == colour_of(4)).all(axis=1))
    assert [drawn.min(), drawn.max()] == pytest.approx([155, 195], abs=2)


SIDES = st.integers(1, 300)
CORNERS = st.tuples(st.integers(-50, 320), st.integers(-50, 320), SIDES, SIDES)


@given(st.tuples(SIDES, SIDES), st.lists(st.tuples(CORNERS, st.text(max_size=12))), st.text())
def test_labels_are_whole_inside_the_image_and_apart(size, objects, caption):
    image, covered = blank_canvas(size), np.zeros(size[::-1], int)
    labels = Labels(image)
    labels.caption(caption)
    for number, ((x, y, width, height), detail) in enumerate(objects):
        labels.add(str(number), (x, y, x + width, y + height), colour_of(number), detail)
    for text, (left, top, right, bottom), _ in labels.draw():
        assert 0 <= left < right <= size[0] and 0 <= top < bottom <= size[1]
        assert right - left > cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.4, 1)[0][0]
        covered[top:bottom, left:right] += 1
    assert covered.max() <= 1
    assert (image[covered == 0] == 32).all()


def test_in_a_crowd_every_id_shows_and_classes_give_way():
    image = blank_canvas((640, 200))
    boxes = [[20 + 8 * step, 50, 60 + 8 * step, 150] for step in range(30)] + [[590, 50, 639, 150]]
    labels = Labels(image)
    draw_tracks(image, range(100, 131), boxes, ["pedestrian"] * 31, labels)
    texts = [label.text for label in labels.draw()]
    assert [text.split()[0] for text in texts] == [str(number) for number in range(100, 131)]
    assert (texts[0], texts[-1]) == ("100", "130 pedestrian")
