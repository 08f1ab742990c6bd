"""Tracks printed, and as DataFrames."""

from dataclasses import replace

import numpy as np
import pytest

from rat_core import Tracker, Tracker3D, Tracks, track_offline

BOXES = np.array([[10.0, 20, 50, 120], [300, 20, 420, 90]])


def tracked(tracker, boxes):
    for frame in range(6):
        tracks = tracker.update(boxes, [0.9, 0.75], frame / 10, classes=["person", None])
    return tracks


def test_tracks_print_as_a_table():
    tracks = replace(tracked(Tracker(), BOXES), confidences=np.array([0.99, 0.5]))
    assert repr(tracks).splitlines() == [
        "Tracks: 2 rows",
        "id   class      x1     y1      x2      y2    vx    vy  score  confidence   age  unseen",
        " 1  person   10.00  20.00   50.00  120.00  0.00  0.00   0.90        0.99  0.50    0.00",
        " 2       -  300.00  20.00  420.00   90.00  0.00  0.00   0.75        0.50  0.50    0.00",
    ]
    assert str(Tracks.empty()) == "Tracks: 0 rows"
    assert "dropped for its stamp" in str(Tracks.empty(accepted=False))


def test_a_long_table_prints_its_ends_and_converts_whole():
    frames = ({"boxes": BOXES, "scores": [0.9, 0.9], "stamp": n / 10} for n in range(40))
    labels = track_offline(Tracker(), frames)
    lines = str(labels).splitlines()
    assert (lines[0], lines[12], len(lines)) == ("OfflineTracks: 80 rows", "...", 23)
    assert lines[-1].split()[:2] == ["39", "2"]
    pytest.importorskip("pandas")
    assert labels.to_dataframe().groupby("id")["frame"].nunique().tolist() == [40, 40]


def test_a_dataframe_is_a_copy_with_a_column_for_each_number():
    pytest.importorskip("pandas")
    tracks = tracked(Tracker(), BOXES)
    table = tracks.to_dataframe()
    assert table[["x1", "y1", "x2", "y2"]].to_numpy() == pytest.approx(BOXES)
    assert table["detection_index"].tolist() == [0, 1]
    assert list(Tracks.empty().to_dataframe()) == list(table)
    table.loc[0, "id"] = 7
    assert tracks.ids.tolist() == [1, 2]


def test_tracks_in_metres_have_their_own_columns():
    pytest.importorskip("pandas")
    cuboids = np.array([[10, 2, 0.9, 0.6, 0.6, 1.8, 0], [20, -3, 0.75, 4.5, 1.8, 1.5, 0]])
    tracks = tracked(Tracker3D(), cuboids)
    table = tracks.to_dataframe()
    assert table[["x", "y", "z", "length", "width", "height"]].to_numpy() == pytest.approx(
        cuboids[:, :6], abs=0.05
    )
    assert table[["vx", "vy", "vz"]].to_numpy().tolist() == tracks.velocities.tolist()
    assert str(tracks).splitlines()[1].split()[:5] == ["id", "class", "x", "y", "z"]
