from dataclasses import asdict, replace

import numpy as np

from rat_core import Tracker3D
from rat_core.runtime.model_file import open_model, shipped_models
from rat_core.simulation.rigs import FALSE_ALARM, simulate_rig
from rat_core.training import default_model, metres_model


def test_a_short_training_follows_real_objects(tmp_path):
    recipe = replace(metres_model.RECIPE, rounds=1, clips=15, steps=150)
    default_model.train(recipe, tmp_path / "model.onnx", task=metres_model.TASK)
    real, reported, tracks_of_objects = 0, 0, set()
    for seed in range(4):
        tracker = Tracker3D(model=tmp_path / "model.onnx")
        for frame in (each for each in simulate_rig(seed)[1] if each.sensor == "lidar"):
            tracks = tracker.update(frame.boxes, frame.scores, frame.stamp, frame.pose)
            objects = frame.identities[tracks.detection_indices]
            is_real = objects < FALSE_ALARM
            real, reported = real + np.sum(frame.identities < FALSE_ALARM), reported + is_real.sum()
            pairs = zip(objects[is_real], tracks.ids[is_real], strict=True)
            tracks_of_objects |= {(seed, *pair) for pair in pairs}
    assert reported > 0.85 * real > 0
    assert len(tracks_of_objects) < 1.5 * len({each[:2] for each in tracks_of_objects})


def test_the_shipped_weights_come_from_the_recipe():
    recipe = open_model(shipped_models()["metres"]).about["recipe"]
    assert recipe == {"data": "simulator", **asdict(metres_model.RECIPE)}
