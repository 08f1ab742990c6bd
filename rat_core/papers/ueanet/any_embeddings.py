"""Training the shipped association branch, which takes any embeddings, on the simulator."""

from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch

from rat_core.kernels import Table
from rat_core.models.ueanet.association import Architecture, AssociationBranch
from rat_core.papers.ueanet.objective import association_loss
from rat_core.runtime.storage import save_model
from rat_core.simulation.clips import simulate_clip
from rat_core.simulation.labelled import Clip
from rat_core.tracking.presets import associator_for
from rat_core.tracking.staged.ueanet import UeanetAssociator
from rat_core.tracking.staged.ueanet_pairs import LAYOUT
from rat_core.tracking.table import NONE, TrackTable
from rat_core.tracking.tracker import Tracker
from rat_core.training.devices import training_device

BATCH = 512  # detections
LEARNING_RATE = 0.003
CERTAIN = 10.0  # a logit


def train(output: Path, clips: int, steps: int, seed: int = 0, device: str = "cpu") -> None:
    teacher = _Teacher()
    for clip in islice(_clips_with_embeddings(seed), clips):
        teacher.watch(clip)
    with training_device(device) as where:
        pairs, same = (
            torch.from_numpy(np.concatenate(column)).to(where)
            for column in zip(*teacher.examples, strict=True)
        )
        torch.manual_seed(seed)
        branch = AssociationBranch(Architecture(), LAYOUT).to(where)
        optimiser = torch.optim.Adam(branch.parameters(), LEARNING_RATE)
        schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
        for _ in range(steps):
            rows = torch.randint(len(pairs), (BATCH,))
            optimiser.zero_grad()
            association_loss(branch, pairs[rows], same[rows]).backward()
            optimiser.step()
            schedule.step()
    save_model(branch, output, {"data": "simulator", "seed": seed, "clips": clips, "steps": steps})


def _clips_with_embeddings(seed: int) -> Iterator[Clip]:
    clips = (simulate_clip((seed, number)) for number in count())
    return (clip for clip in clips if clip.frames[0].embeddings is not None)


class _Teacher(UeanetAssociator):
    """Matches by the true identities, and records the branch's inputs with their labels."""

    def __init__(self) -> None:
        self.examples: list[tuple[np.ndarray, np.ndarray]] = []
        self._identities: np.ndarray | None = None  # of the frame's detections
        self._owners: dict[int, int] = {}  # the identity that each track last saw
        super().__init__(None, associator_for("bytetrack", None, "cpu"))  # type: ignore[arg-type]

    def watch(self, clip: Clip) -> None:
        self._identities, self._owners = None, {}
        tracker = Tracker(self)
        for frame in clip.frames:
            self._identities = frame.identities
            tracks = tracker.update(
                frame.boxes, frame.scores, frame.stamp, embeddings=frame.embeddings
            )
            identities = frame.identities[tracks.detection_indices]
            self._owners.update(zip(tracks.ids.tolist(), identities.tolist(), strict=True))

    def score(
        self,
        pairs: np.ndarray,
        top: np.ndarray,
        candidates: Table,
        table: TrackTable,
        detections: Table,
    ) -> np.ndarray:
        if self._identities is None:  # the tracker is warming up
            return np.zeros(top.shape, np.float32)
        ids = table.tracks["id"][: table.count].tolist()
        owners = np.array([self._owners.get(each, NONE) for each in ids])
        offered = np.append(owners[candidates["track"]], NONE)[top]
        identities = self._identities[detections["row"], None]
        same = (offered == identities) & (identities != NONE)
        # A track has no id, and so no known owner, until it is confirmed.
        is_known = ((offered != NONE) == (top != NONE)).all(axis=1) & (top[:, 0] != NONE)
        self.examples.append((pairs[is_known], same[is_known].astype(np.float32)))
        return np.where(same, CERTAIN, -CERTAIN).astype(np.float32)
