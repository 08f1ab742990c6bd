"""Training the default model on the simulator alone.

It goes in rounds. While the network learns from one round's rollouts, a second process makes
the next round's with the network as it was before. Each round has seeds of its own, so a run
gives the same weights whether or not it was interrupted.
"""

import hashlib
import json
import shutil
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from tqdm import tqdm

from rat_core.files import atomic_path
from rat_core.jobs.workers import WorkerPool
from rat_core.models.associator import AssociatorNetwork
from rat_core.runtime.model_file import open_model
from rat_core.runtime.networks import load_network
from rat_core.runtime.storage import save_model
from rat_core.training.devices import training_device
from rat_core.training.examples import Example
from rat_core.training.fitting import fit
from rat_core.training.optimiser import Optimiser
from rat_core.training.recipe import IMAGE_BOXES, Recipe, Task

GUIDED_ROUNDS = 2  # their rollouts start before the network has learnt anything


def train(recipe: Recipe, output: Path, device: str = "cpu", task: Task = IMAGE_BOXES) -> None:
    """Write the model to `output`. Run again after an interruption, it carries on."""
    with training_device(device) as where:
        checkpoints = _Checkpoints(output, recipe, task)
        model, optimiser, done = checkpoints.resume(where)
        bar = tqdm(
            desc="Training",
            total=recipe.rounds * recipe.steps,
            initial=done * recipe.steps,
            unit="step",
            mininterval=1.0,
        )
        with bar, WorkerPool(1) as actor:

            def start_rollouts(number: int) -> Future[list[Example]]:
                driver, seeds = checkpoints.model(max(number - 1, 0)), (recipe.seed, number)
                clips = recipe.clips if number < recipe.rounds else 0
                return actor.submit(task.examples, driver, seeds, clips, number < GUIDED_ROUNDS)

            upcoming = start_rollouts(done)
            for number in range(done, recipe.rounds):
                examples = upcoming.result()
                upcoming = start_rollouts(number + 1)
                progress = (number + np.arange(recipe.steps) / recipe.steps) / recipe.rounds
                order, total = np.random.default_rng([recipe.seed, number]), 0.0
                weights = recipe.loss_weights
                for loss in fit(model, optimiser, examples, progress, weights, order, task.losses):
                    total += loss
                    bar.update()
                bar.set_postfix(loss=f"{total / recipe.steps:.4f}")
                checkpoints.save(number + 1, model, optimiser)
    save_model(model, output, {"data": "simulator", **asdict(recipe)})
    shutil.rmtree(checkpoints.folder)


class _Checkpoints:
    """The model and optimiser after each round, in a folder that is named after the recipe."""

    def __init__(self, output: Path, recipe: Recipe, task: Task) -> None:
        self._task = task
        digest = hashlib.sha256(json.dumps(asdict(recipe)).encode()).hexdigest()[:8]
        self.folder, self._recipe = output.with_name(f"{output.stem}.training-{digest}"), recipe

    def model(self, rounds_done: int) -> Path:
        return self.folder / f"model-{rounds_done}.onnx"

    def save(self, rounds_done: int, model: AssociatorNetwork, optimiser: Optimiser) -> None:
        save_model(model, self.model(rounds_done), {"rounds_done": rounds_done})
        with atomic_path(self._optimiser(rounds_done)) as scratch:  # last: it marks the round done
            save_file(optimiser.state(), scratch)

    def resume(self, device: torch.device) -> tuple[AssociatorNetwork, Optimiser, int]:
        rounds = [n for n in range(self._recipe.rounds + 1) if self._optimiser(n).exists()]
        torch.manual_seed(self._recipe.seed)
        model = self._task.network(self._recipe.architecture, self._task.layout).to(device)
        optimiser = Optimiser(model, self._recipe.learning_rate)
        if not rounds:
            self.save(0, model, optimiser)
            return model, optimiser, 0
        model.load_state_dict(load_network(open_model(self.model(rounds[-1]))).state_dict())
        optimiser.restore(load_file(self._optimiser(rounds[-1])))
        return model, optimiser, rounds[-1]

    def _optimiser(self, rounds_done: int) -> Path:
        return self.folder / f"optimiser-{rounds_done}.safetensors"
