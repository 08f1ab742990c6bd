"""Files as each format version wrote them. Never regenerate these: add the next version's."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import yaml

from rat_core import InputError, Tracker
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import score
from rat_core.formats.config import load_settings
from rat_core.formats.datasets import open_sequences
from rat_core.runtime.backend import CpuBackend
from rat_core.runtime.model_file import open_model
from rat_core.runtime.networks import load_network
from rat_core.tracking.learned.associator import LearnedAssociator

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("model-*.onnx")), ids=lambda path: path.name)
def test_a_stored_model_tracks_and_can_be_trained_on(path):
    tracker = Tracker(model=path, match_probability=0.01)
    for frame in range(15):
        tracks = tracker.update([[0, 0, 50, 100]], [0.9], frame / 30)
    assert tracks.ids.tolist() == [1]
    assert load_network(open_model(path)).architecture.width == 8


@pytest.mark.parametrize("path", sorted(HERE.glob("config-*.yaml")), ids=lambda path: path.name)
def test_a_stored_config_loads_whole(path):
    written = yaml.safe_load(path.read_text())["/**"]["ros__parameters"]
    keywords = load_settings(path)
    assert keywords == {name: value for name, value in written.items() if name != "config_format"}
    assert Tracker(**keywords).settings.max_hidden == written["max_hidden"]


def test_a_stored_model_gets_the_inputs_and_gives_the_logits_that_it_did():
    """Five simulated objects, as the first release described them to its default model."""
    model, clip, seen = open_model(HERE / "default-1.onnx"), np.load(HERE / "clip-1.npz"), []

    class Recorder(LearnedAssociator):
        def score(self, graph, *state):
            logits = super().score(graph, *state)
            seen.append(graph._asdict() | {"pair_logits": logits[0], "token_logits": logits[1]})
            return logits

    tracker = Tracker(Recorder(CpuBackend(model), model))
    seen.clear()
    for index, (stamp, rows) in enumerate(zip(clip["stamps"], clip["seen"], strict=True)):
        boxes, scores, embeddings = (
            clip[name][index, rows] for name in ("boxes", "scores", "embeddings")
        )
        classes = [1, 1, 1, 2, 2] if index >= 30 else None
        tracker.update(boxes, scores, stamp, embeddings=embeddings, classes=classes)
    for name in ("tokens", "relations", "pairs", "pair_logits", "token_logits"):
        found, stored = (
            np.vstack([rows.reshape(-1, rows.shape[-1]) for rows in frames])
            for frames in zip(
                *((seen[i][name], clip[f"{name}_{i}"]) for i in (0, 12, 29, 30, 31)), strict=True
            )
        )
        # Column by column, so that a change of scale in any one of them shows.
        errors = np.linalg.norm(found - stored, axis=0) / (np.linalg.norm(stored, axis=0) + 0.5)
        assert errors.max() < 0.1, (name, errors.argmax())


def test_the_first_default_model_is_as_accurate_as_it_was(data):
    tracks = (
        (each, track_sequence(Tracker(model=HERE / "default-1.onnx"), each))
        for each in open_sequences(data / "MOT17-val", min_score=0.1)
    )
    assert score(tracks).combined["HOTA"] == pytest.approx(70.2, abs=0.5)


def test_a_model_that_reads_an_unknown_column_is_refused_by_name(tmp_path):
    graph = onnx.load(HERE / "model-1.onnx")
    graph.metadata_props[0].value = graph.metadata_props[0].value.replace(
        "past.streak", "past.luck"
    )
    onnx.save(graph, tmp_path / "model.onnx")
    with pytest.raises(InputError, match=r"does not compute: past\.luck"):
        Tracker(model=tmp_path / "model.onnx")
