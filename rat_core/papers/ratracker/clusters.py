"""The paper's figure 7: how tightly the embeddings of each track cluster."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import davies_bouldin_score

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.formats.sequence import Sequence
from rat_core.papers.ratracker.examples import frame_objects
from rat_core.papers.ratracker.experiments import Run
from rat_core.papers.ratracker.trials import Metrics, Trial

TRACKS, SHORTEST_TRACK = 20, 5  # the longest are taken: a random choice would differ between runs
PLOTTED_POINTS = 600


def cluster_indices(trial: Trial, run: Run) -> Metrics:
    """For each sequence, on the embeddings themselves. Lower is tighter."""
    return {
        sequence.name: float(davies_bouldin_score(*_embedded_tracks(trial, run, sequence)))
        for sequence in trial.sequences(run.data)
    }


def plot_clusters(trial: Trial, runs: dict[str, Run], path: Path) -> None:
    """A t-SNE map for each sequence and run, with a colour for each track."""
    sequences = trial.sequences(next(iter(runs.values())).data)
    figure = Figure((4 * len(runs), 3.2 * len(sequences)), layout="constrained")
    panels = figure.subplots(len(sequences), len(runs), squeeze=False)
    for sequence, row in zip(sequences, panels, strict=True):
        for (name, run), panel in zip(runs.items(), row, strict=True):
            embeddings, tracks = _embedded_tracks(trial, run, sequence)
            shown = slice(None, None, -(-len(tracks) // PLOTTED_POINTS))
            perplexity = min(30, len(tracks[shown]) - 1)
            points = TSNE(perplexity=perplexity, random_state=0).fit_transform(embeddings[shown])
            panel.scatter(*points.T, s=6, c=tracks[shown], cmap="tab20", vmin=0, vmax=TRACKS - 1)
            panel.set(xticks=[], yticks=[])
            panel.set_title(f"{sequence.name}: {name}", parse_math=False)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format="png", dpi=80)


def _embedded_tracks(trial: Trial, run: Run, sequence: Sequence) -> tuple[np.ndarray, np.ndarray]:
    """The embedding of each reported box of the chosen tracks, and its track's rank."""
    table = trial.track(run, sequence)
    ids, lengths = np.unique(table.ids, return_counts=True)
    chosen = ids[np.argsort(-lengths, kind="stable")[: min(TRACKS, sum(lengths >= SHORTEST_TRACK))]]
    if len(chosen) < 2:
        raise InputError(f"{sequence.name} has fewer than two tracks to compare")
    table = table[np.isin(table.ids, chosen)]
    frames = zip(frame_objects(sequence, table, trial.appearance), table.split(sequence.length))  # noqa: B905
    seen = [(frame.wholes.rows, rows.ids) for frame, rows in frames if frame]
    embeddings, owners = map(np.concatenate, zip(*seen, strict=True))
    return embeddings, np.unique(owners, return_inverse=True)[1]
