from dataclasses import replace

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.optim.optimizer import register_optimizer_step_pre_hook  # noqa: E402

from rat_core import InputError  # noqa: E402
from rat_core.formats.sequence import Sequence  # noqa: E402
from rat_core.formats.table import BoxTable  # noqa: E402
from rat_core.papers.ratracker.examples import annotated_boxes, frame_pairs  # noqa: E402
from rat_core.papers.ratracker.fitting import batch_loss, fit  # noqa: E402
from rat_core.papers.ratracker.losses import two_way_loss  # noqa: E402
from rat_core.papers.ratracker.recipe import Recipe  # noqa: E402
from rat_core.papers.ratracker.simulated import simulated_examples  # noqa: E402
from rat_core.papers.ratracker.triplets import ious  # noqa: E402
from rat_core.tracking.settings import RAM_RULES  # noqa: E402
from rat_core.tracking.staged.tokens import describe  # noqa: E402

TINY = Recipe(width=16, epochs=1, batches=1)


@pytest.fixture(scope="module")
def examples():
    return simulated_examples(0, 8)


def test_the_defaults_are_the_papers():
    assert Recipe() == Recipe("stram", 0, 128, 50, None, 5, 2e-3, 0.1, 0.9, 0.0)


def test_adamw_slows_tenfold_every_ten_passes_over_the_data(examples):
    steps = []

    def note(optimiser, *_):
        steps.append((type(optimiser), optimiser.param_groups[0]["lr"]))

    with register_optimizer_step_pre_hook(note):
        fit(examples[:7], Recipe("sram", width=4, epochs=21))
    kinds, rates = zip(*steps, strict=True)
    assert set(kinds) == {torch.optim.AdamW}
    assert rates == pytest.approx([2e-3] * 20 + [2e-4] * 20 + [2e-5] * 2)


@pytest.mark.parametrize("rule", RAM_RULES)
def test_training_lowers_the_loss_on_frames_that_it_did_not_see(examples, rule):
    recipe, held_back = replace(TINY, rule=rule), examples[-20:]
    before, after = (
        batch_loss(fit(examples[:-20], replace(recipe, batches=steps)), held_back, recipe).item()
        for steps in (1, 60)
    )
    assert after < 0.8 * before


def test_the_spatial_temporal_loss_is_the_sum_of_the_two(examples):
    example = next(each for each in examples if len(each.detections.rows) > 2)
    network, found, known = fit(examples, TINY), *map(len, (example[0].rows, example[1].rows))
    aligned = network(*map(torch.as_tensor, describe(example[:3], 3)))
    temporal = two_way_loss(aligned, [found], [0], [example.is_same], 0.1)
    spatial = two_way_loss(aligned, [found + known], [0], [np.eye(found, dtype=bool)], 0.1)
    assert batch_loss(network, [example], TINY).item() == pytest.approx((temporal + spatial).item())


def test_a_seed_fixes_the_weights(examples):
    a, b, c = (fit(examples, replace(TINY, seed=seed)).embed.weight for seed in (1, 1, 2))
    assert torch.equal(a, b) and not torch.equal(a, c)


def test_simulated_pairs_join_a_track_to_its_own_object(examples):
    overlaps = [ious(each.tracks.rows, each.detections.rows)[each.is_same] for each in examples]
    assert np.median(np.concatenate(overlaps)) > 0.6


def test_pairs_skip_empty_frames_unscored_boxes_and_boxes_without_area():
    good, flat = [0, 0, 5, 5], [1, 1, 1, 9]
    truth = BoxTable.build([0, 1, 1, 2, 3], [good, good, flat, good, good], [1, 1, 1, 0, 1])
    sequence = Sequence("a", 4, truth=truth)
    (pair,) = frame_pairs(sequence, annotated_boxes(sequence))
    assert pair.detections.boxes.tolist() == pair.tracks.boxes.tolist() == [good]


def test_too_many_boxes_or_none_are_refused():
    crowd = BoxTable.build([0] * 1001, [[0, 0, 5, 5]] * 1001)
    with pytest.raises(InputError, match="a, frame 1 has 1001 boxes"):
        list(frame_pairs(Sequence("a", 1), crowd))
    with pytest.raises(InputError, match="no two frames in a row"):
        fit([], TINY)
