from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rat_core import Tracker
from rat_core.cli.main import main
from rat_core.formats.bags.convert import write_bag
from rat_core.runtime.backend import CpuBackend
from rat_core.runtime.model_file import open_model
from rat_core.simulation.clips import simulate_drive
from rat_core.simulation.labelled import as_sequence
from rat_core.tracking.learned.associator import DEFAULT_MODEL
from rat_core.training.adaptation.adapt import Adaptation, adapt
from rat_core.training.adaptation.labelling import label

QUICK = ["--rounds", "1", "--clips", "2", "--steps", "5"]


@pytest.fixture(scope="module")
def clip():
    return simulate_drive(seed=3, seconds=8)


@pytest.mark.parametrize("with_truth", [True, False])
def test_labels_follow_the_true_identities(clip, with_truth):
    sequence = as_sequence(clip, "drive")
    labelled = label(sequence if with_truth else replace(sequence, truth=None), Tracker)
    assert labelled.is_pseudo != with_truth
    found = np.concatenate([frame.identities for frame in labelled.frames])
    true = np.concatenate([frame.identities for frame in clip.frames])
    majorities = [Counter(true[found == each]).most_common(1)[0][1] for each in set(found) - {-1}]
    assert sum(majorities) > 0.85 * (found >= 0).sum() > 0.3 * len(found)


def test_a_round_that_does_harm_is_not_written(clip, tmp_path):
    ruinous = Adaptation(rounds=1, clips=2, steps=10, learning_rate=1.0)
    outcome = adapt([as_sequence(clip, "drive")], tmp_path / "new.onnx", ruinous)
    assert outcome.scores[1] < outcome.scores[0] and outcome.chosen == 0
    written, first = (open_model(path) for path in (tmp_path / "new.onnx", DEFAULT_MODEL))
    inputs = [
        np.ones([3, *each.shape[1:]], np.int32 if "int" in each.type else np.float32)
        for each in first.session.get_inputs()
    ]
    assert CpuBackend(written).run(inputs)[0] == pytest.approx(CpuBackend(first).run(inputs)[0])


def test_the_command_adapts_to_a_bag_without_labels(clip, tmp_path, capsys):
    write_bag(replace(as_sequence(clip, "drive"), truth=None), tmp_path / "bag")
    command = ["adapt", str(tmp_path / "bag"), "-o", str(tmp_path / "new.onnx"), *QUICK]
    assert main(command) == 0
    assert "against pseudo identities" in capsys.readouterr().out
    assert len(Tracker(model=tmp_path / "new.onnx").update([[0, 0, 50, 100]], [0.95], 0)) == 1

    assert main(command) == 2
    assert "exists" in capsys.readouterr().err
    assert main([*command, "--force", "--model", str(tmp_path / "new.safetensors")]) == 2
    assert "the model to start from" in capsys.readouterr().err


@pytest.mark.parametrize(("rows", "cause"), [(5, "frames or more"), (1, "frames or more")])
def test_too_little_data_is_refused(tmp_path, capsys, rows, cause):
    lines = [f"{frame * 100 // rows**2},0,0,50,100,0.9\n" for frame in range(1, rows + 1)]
    (tmp_path / "few.csv").write_text("frame,x1,y1,x2,y2,score\n" + "".join(lines))
    assert (
        main(
            [
                "adapt",
                str(tmp_path / "few.csv"),
                "--fps",
                "10",
                "-o",
                str(tmp_path / "m.onnx"),
                *QUICK,
            ]
        )
        == 2
    )
    assert cause in capsys.readouterr().err
