"""The rounds of adaptation: label, make hard cases, learn, check."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from rat_core.errors import InputError
from rat_core.formats.sequence import Sequence
from rat_core.models.associator import AssociatorNetwork
from rat_core.models.network import Network
from rat_core.progress import progress
from rat_core.runtime.model_file import open_model
from rat_core.runtime.networks import load_network
from rat_core.runtime.storage import save_model
from rat_core.simulation.labelled import Clip
from rat_core.tracking.learned.associator import open_associator_model
from rat_core.tracking.tracker import Tracker
from rat_core.training.adaptation.check import HeldBackCheck
from rat_core.training.adaptation.hardening import excerpt, harden
from rat_core.training.adaptation.labelling import label
from rat_core.training.devices import training_device
from rat_core.training.examples import Example
from rat_core.training.fitting import fit
from rat_core.training.objective import LossWeights
from rat_core.training.optimiser import Optimiser
from rat_core.training.rollout import roll_out, simulated_examples

HELD_BACK = 0.25  # the last share of every sequence
LEAST_FRAMES = 40  # in a sequence


@dataclass(frozen=True)
class Adaptation:
    seed: int = 0
    rounds: int = 3
    clips: int = 40  # of the user's in each round, and as many simulated ones lest it forget
    steps: int = 200  # per round
    learning_rate: float = 0.0005


class Outcome(NamedTuple):
    measure: str
    scores: list[float]  # on the held-back frames: the first model's, then each round's
    chosen: int  # the round whose model was written; 0 for the first model unchanged


def adapt(
    sequences: list[Sequence],
    output: Path,
    recipe: Adaptation,
    first_model: Path | None = None,
    device: str = "cpu",
) -> Outcome:
    """Write the model that scores best on the held-back frames, which may be the first one."""
    learning, held_back = _split(sequences)
    first = open_associator_model(first_model)
    generator = np.random.default_rng(recipe.seed)
    with training_device(device) as where, TemporaryDirectory() as folder:
        model = load_network(first).to(where)
        assert isinstance(model, AssociatorNetwork)
        optimiser, paths = Optimiser(model, recipe.learning_rate), [first.path]

        def latest() -> Tracker:
            return Tracker(model=paths[-1], backend="cpu")

        check = HeldBackCheck(held_back, latest, generator)
        scores = [check(latest)]
        for number in progress(range(recipe.rounds), "Adapting", recipe.rounds, "round"):
            clips = [label(sequence, latest) for sequence in learning]
            examples = list(_own_examples(clips, paths[-1], recipe.clips, generator))
            examples += simulated_examples(paths[-1], (recipe.seed, number, 1), recipe.clips)
            schedule = np.arange(recipe.steps) / recipe.steps
            for _ in fit(model, optimiser, examples, schedule, LossWeights(), generator):
                pass
            paths.append(Path(folder, f"{number}.onnx"))
            save_model(_halfway(load_network(first), model), paths[-1], {})
            scores.append(check(latest))

        measure = "HOTA" if check.is_against_truth else "% of ids kept against pseudo identities"
        outcome = Outcome(measure, scores, int(np.argmax(scores)))
        about = {"adapted_from": first.about["recipe"], **asdict(recipe), **outcome._asdict()}
        save_model(load_network(open_model(paths[outcome.chosen])), output, about)
    return outcome


def _halfway(first: Network, trained: Network) -> Network:
    """Their mean keeps much of what was learnt, and less of the labels' bias. Changes `first`."""
    weights = trained.state_dict()
    first.load_state_dict(
        {name: (own + weights[name].cpu()) / 2 for name, own in first.state_dict().items()}
    )
    return first


def _split(sequences: list[Sequence]) -> tuple[list[Sequence], list[Sequence]]:
    usable = [each for each in sequences if _frames_with_boxes(each) >= LEAST_FRAMES]
    if not usable:
        raise InputError(
            f"adapting needs a sequence of {LEAST_FRAMES} frames or more, with detections"
        )
    cuts = [(each, int(each.length * (1 - HELD_BACK))) for each in usable]
    return (
        [each.between(0, cut) for each, cut in cuts],
        [each.between(cut, each.length) for each, cut in cuts],
    )


def _frames_with_boxes(sequence: Sequence) -> int:
    """With stamps of their own, as a stream that repeats one stamp cannot be tracked."""
    return len({frame.stamp for frame in sequence.frames() if len(frame.boxes)})


def _own_examples(
    clips: list[Clip], model: Path, count: int, generator: np.random.Generator
) -> Iterator[Example]:
    file = open_model(model)
    lengths = np.array([len(clip.frames) for clip in clips])
    for index in generator.choice(len(clips), count, p=lengths / lengths.sum()):
        yield from roll_out(harden(excerpt(clips[index], generator), generator), file, generator)
