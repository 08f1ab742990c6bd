import pytest

from rat_core import Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.models.associator import Architecture
from rat_core.runtime.model_file import open_model
from rat_core.simulation.clips import simulate_clip
from rat_core.simulation.labelled import as_sequence
from rat_core.training import default_model

RECIPE = default_model.Recipe(seed=5, rounds=3, clips=12, steps=70)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "model.onnx"
    default_model.train(RECIPE, path)
    return path


def test_a_short_training_tracks_and_leaves_only_the_model(trained):
    assert sorted(each.name for each in trained.parent.iterdir()) == [
        "model.onnx",
        "model.safetensors",
    ]
    assert open_model(trained).about["recipe"]["seed"] == 5
    sequences = [as_sequence(simulate_clip(seed, "stage"), str(seed)) for seed in range(3)]

    def hota(tracker):
        return score((each, track_sequence(tracker(), each)) for each in sequences).combined["HOTA"]

    assert hota(lambda: Tracker(model=trained)) > 0.75 * hota(Tracker)


def test_an_interrupted_training_resumes_to_the_same_weights(trained, tmp_path, monkeypatch):
    fit, rounds = default_model.fit, []

    def fit_until_interrupted(*arguments):
        rounds.append(None)
        if len(rounds) == 3:
            raise KeyboardInterrupt
        return fit(*arguments)

    monkeypatch.setattr(default_model, "fit", fit_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        default_model.train(RECIPE, tmp_path / "model.onnx")
    assert not (tmp_path / "model.onnx").exists()
    default_model.train(RECIPE, tmp_path / "model.onnx")
    assert len(rounds) == 4
    assert (tmp_path / "model.onnx").read_bytes() == trained.read_bytes()


def test_the_shipped_weights_come_from_the_default_recipe():
    from dataclasses import asdict

    from rat_core.tracking.learned.associator import DEFAULT_MODEL

    recipe = open_model(DEFAULT_MODEL).about["recipe"]
    recipe["architecture"] = asdict(Architecture(**recipe["architecture"]))
    assert recipe == {"data": "simulator", **asdict(default_model.Recipe())}
