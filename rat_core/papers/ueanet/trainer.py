"""Training UEANet's three branches together.

Every epoch draws from seeds of its own, so a run gives the same weights on a CPU whether or not
it was interrupted.
"""

import math
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import torch
from torch import Tensor, nn

from rat_core.errors import InputError
from rat_core.formats.sequence import Sequence
from rat_core.models.ueanet.association import AssociationBranch
from rat_core.models.ueanet.detector import Ueanet
from rat_core.papers.ueanet.checkpoint import Checkpoint
from rat_core.papers.ueanet.dataset import FrameDataset
from rat_core.papers.ueanet.identities import Identities, pseudo_identities, true_identities
from rat_core.papers.ueanet.inference import calibrate, detect_frames
from rat_core.papers.ueanet.objective import TERMS, JointLoss
from rat_core.papers.ueanet.process_group import ProcessGroup, open_process_group
from rat_core.papers.ueanet.recipe import Recipe
from rat_core.papers.ueanet.samples import Sample, draw_pair
from rat_core.progress import progress
from rat_core.runtime.model_file import branch_path
from rat_core.runtime.storage import save_model
from rat_core.tracking.staged.ueanet_pairs import LAYOUT

NEW_LAYER_RATE = 10  # times the backbone's, which is pretrained
CLASSIFIER_RATE = 0.01
WARM_UP, COOL_DOWN = 0.03, 0.5  # of the training
MAX_GRADIENT = 10.0
CALIBRATION_PAIRS = 32
MIN_TRACKED = 0.25  # tracked detections per labelled box, for their identities to be of use


def train(recipe: Recipe, sequences: list[Sequence], output: Path, device: str = "cpu") -> None:
    """Train a UEANet, or resume its training, and write it to the ONNX file `output`.

    Args:
        sequences: Videos with images and ground truth.
        device: PyTorch's name for it, such as "cuda".
    """
    output.parent.mkdir(parents=True, exist_ok=True)
    with open_process_group(device) as processes, TemporaryFile(dir=output.parent) as scratch:
        if recipe.batch_size % (2 * processes.size):
            raise InputError(
                f"the batch size must be a multiple of twice the {processes.size} processes"
            )
        dataset = FrameDataset(sequences, recipe.architecture.size, recipe.classes, scratch)
        data = {"videos": [each.name for each in sequences], "digest": dataset.digest}
        about = {"data": data, **asdict(recipe)}
        checkpoint, trainer = Checkpoint(output, about), Trainer(recipe, dataset, processes)
        done = 0
        if checkpoint.path.exists():
            done, trainer.classifier = checkpoint.restore(trainer.model, trainer.optimiser)
            trainer.log(f"Carrying on after epoch {done}")
        for epoch in range(done, recipe.epochs):
            trainer.run_epoch(epoch)
            if processes.is_main:
                checkpoint.save(epoch + 1, trainer.model, trainer.optimiser, trainer.classifier)
        if processes.is_main:
            trainer.model.cpu()
            save_model(trainer.branch, branch_path(output), about)
            save_model(trainer.network, output, about)
            checkpoint.path.unlink()


class Trainer:
    """The networks and their optimiser, trained an epoch at a time."""

    def __init__(self, recipe: Recipe, dataset: FrameDataset, processes: ProcessGroup) -> None:
        self._recipe, self._dataset, self._processes = recipe, dataset, processes
        self._architecture = shape = replace(recipe.architecture, classes=dataset.classes)
        self._steps = math.ceil(len(dataset.frames) / recipe.batch_size)  # per epoch
        torch.manual_seed(recipe.seed)
        self.network = Ueanet(shape, pretrained=recipe.pretrained)
        self.branch = AssociationBranch(
            AssociationBranch.Architecture(shape.mlp, shape.embedding_size), LAYOUT
        )
        self.model = nn.ModuleList([self.network, self.branch]).to(processes.device)
        self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._frozen = nn.ModuleList(self.network.backbone.up_to(recipe.freeze))
        self._frozen.requires_grad_(False)
        old = set(self.network.backbone.stages.parameters())
        learning = [each for each in self.model.parameters() if each.requires_grad]
        self.optimiser = torch.optim.AdamW(
            [
                {"params": [each for each in learning if each in old], "boost": 1},
                {"params": [each for each in learning if each not in old], "boost": NEW_LAYER_RATE},
            ],
            fused=True,
        )
        self.classifier = torch.zeros(0)

    def log(self, text: str) -> None:
        if self._processes.is_main:
            print(text, file=sys.stderr, flush=True)

    def run_epoch(self, epoch: int) -> None:
        recipe, processes = self._recipe, self._processes
        identities, source = self._identities(epoch)
        torch.manual_seed(hash((recipe.seed, epoch)))
        loss = JointLoss(self.network, self.branch, self._start_classifier(identities))
        losses = self._fit(loss.to(processes.device), identities, epoch)
        self.classifier = loss.classifier.detach()
        processes.broadcast_buffers(self.network)
        if recipe.identities == "pseudo" or epoch == recipe.epochs - 1:
            draw = partial(draw_pair, self._dataset, identities, self._architecture)
            pairs = [draw((recipe.seed, recipe.epochs, pair)) for pair in range(CALIBRATION_PAIRS)]
            calibrate(self.network, [first for first, _ in pairs], recipe.bfloat16)
        terms = ", ".join(f"{name} {value:.3f}" for name, value in zip(TERMS, losses, strict=True))
        self.log(f"Epoch {epoch + 1}/{recipe.epochs}: {terms}; {identities.total} {source}")

    def _identities(self, epoch: int) -> tuple[Identities, str]:
        dataset = self._dataset
        if self._recipe.identities == "true":
            return true_identities(dataset), "true identities"
        if epoch:
            detect = partial(detect_frames, self.network, dataset, bfloat16=self._recipe.bfloat16)
            identities = pseudo_identities(dataset, self._processes.map(detect, dataset.frames))
            labelled = sum(len(frame.boxes) for frame in dataset.frames)
            if sum(map(len, identities.labels)) >= MIN_TRACKED * labelled:
                return identities, "pseudo identities from the detections"
        # There is nothing to track until the network has learnt to detect.
        return pseudo_identities(dataset, None), "pseudo identities from the labelled boxes"

    def _start_classifier(self, identities: Identities) -> Tensor:
        """New pseudo identities need a new classifier, which starts from their centroids."""
        if identities.centroids is not None:
            return torch.from_numpy(identities.centroids)
        if len(self.classifier) == identities.total > 0:  # the same labels as in the last epoch
            return self.classifier
        return torch.randn(max(identities.total, 1), self._architecture.embedding_size)

    def _fit(self, loss: JointLoss, identities: Identities, epoch: int) -> list[float]:
        recipe, totals = self._recipe, torch.zeros(len(TERMS), device=self._processes.device)
        loss.train()
        self._frozen.eval()
        shared = self._processes.data_parallel(loss)
        optimisers = self.optimiser, torch.optim.Adam([loss.classifier], CLASSIFIER_RATE)
        batches = self._batches(identities, epoch)
        if self._processes.is_main:
            batches = iter(progress(batches, f"Epoch {epoch + 1}", self._steps, "step"))
        for step, samples in enumerate(batches):
            done = (epoch + (step + 0.5) / self._steps) / recipe.epochs
            rate = recipe.learning_rate * min(done / WARM_UP, 1, (1 - done) / COOL_DOWN)
            for group in self.optimiser.param_groups:
                group["lr"] = rate * group["boost"]
            terms = shared(samples, recipe.bfloat16)
            terms.sum().backward()
            if not nn.utils.clip_grad_norm_(loss.parameters(), MAX_GRADIENT).isfinite():
                raise InputError(f"training diverged in epoch {epoch + 1}; lower the learning rate")
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
            totals += terms.detach()
        return (totals / self._steps).tolist()

    def _batches(self, identities: Identities, epoch: int) -> Iterator[list[Sample]]:
        """This process's share of each batch. The next is drawn while one is in use."""
        draw = partial(draw_pair, self._dataset, identities, self._architecture)
        pairs = range(self._processes.rank, self._recipe.batch_size // 2, self._processes.size)
        with ThreadPoolExecutor(min(len(pairs), torch.get_num_threads())) as pool:

            def start(step: int) -> Iterator[list[Sample]]:
                return pool.map(draw, [(self._recipe.seed, epoch, step, pair) for pair in pairs])

            upcoming = start(0)
            for step in range(1, self._steps + 1):
                samples = [sample for pair in upcoming for sample in pair]
                upcoming = start(step) if step < self._steps else upcoming
                yield samples
