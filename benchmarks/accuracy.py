"""The untuned default beside the installable trackers, on the same detections.

    python benchmarks/accuracy.py $RAT_DATA .venv-peers [--model FILE] [--presets ...]

The peers' scores are kept in their environment's folder, named after everything that decides them.
"""

import argparse
import hashlib
import inspect
import json
from pathlib import Path

import contenders
from cases import CASES, SCORE_CUT, stream_of
from contenders import PEERS
from tables import heading, row
from worker import Worker, track

from rat_core import Tracker
from rat_core.evaluation import rules, scoring, unreported
from rat_core.evaluation.running import track_sequence
from rat_core.evaluation.scoring import Summary, score
from rat_core.files import atomic_path
from rat_core.formats.sequence import Sequence
from rat_core.formats.table import BoxTable

DETAILED_CASE, DETAILS = "MOT17-val", ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "IDSW")


def summarise(runs: list[tuple[Sequence, BoxTable]]) -> Summary:
    return score(runs).combined | {"unreported": unreported.unreported_share(runs)}


def score_peer(worker: Worker, name: str, sequences: list[Sequence]) -> Summary:
    # Peers are not told of classes, so their tracks get the one class of the case.
    label = max((label for each in sequences for label in each.detections.labels), default="")
    runs = []
    for sequence in sequences:
        boxes, ids = zip(*worker.call(track, name, stream_of(sequence)), strict=True)
        runs.append((sequence, BoxTable.from_frames(boxes, ids=ids).labelled(label)))
    return summarise(runs)


def score_peers(environment: Path, sequences: list[Sequence]) -> dict[str, Summary]:
    digest = hashlib.sha256()
    for part in (contenders, rules, scoring, unreported, score_peer):
        digest.update(inspect.getsource(part).encode())
    packages = sorted(path.name for path in environment.glob("lib/*/*/*.dist-info"))
    digest.update(" ".join(packages).encode())
    for sequence in sequences:
        for table in (sequence.detections, sequence.truth):
            for column in (table.frames, table.boxes, table.scores, table.ids):
                digest.update(column.tobytes())
        digest.update(sequence.times.tobytes())
    kept = environment / f"scores-{digest.hexdigest()[:16]}.json"
    if not kept.exists():
        with Worker(environment / "bin/python") as worker, atomic_path(kept) as scratch:
            scratch.write_text(json.dumps({n: score_peer(worker, n, sequences) for n in PEERS}))
    return json.loads(kept.read_text())


def score_preset(preset: str, model: Path | None, sequences: list[Sequence]) -> Summary:
    keywords = {"backend": "cpu", "model": model if preset == "default" else None}
    return summarise([(s, track_sequence(Tracker(preset, **keywords), s)) for s in sequences])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("peers", type=Path, help="the peers' virtual environment")
    parser.add_argument("--model", type=Path, help="other weights for the default preset")
    parser.add_argument("--presets", nargs="*", default=["default", "bytetrack"], metavar="NAME")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    args = parser.parse_args()

    results: dict[str, dict[str, Summary]] = {}
    for case in args.cases:
        whole = CASES[case].open(args.data, min_score=None)
        cut = [sequence.min_score(SCORE_CUT) for sequence in whole]
        is_cut = any(len(a.detections) > len(b.detections) for a, b in zip(whole, cut, strict=True))
        scores = results[case] = {}
        for preset in args.presets:
            scores[f"`{preset}`"] = score_preset(preset, args.model, cut)
            if preset == "default":
                uncut = score_preset(preset, args.model, whole) if is_cut else scores["`default`"]
                scores["`default`, no score cut"] = uncut
        scores |= score_peers(args.peers, cut)

    heading("HOTA (unreported, %)", *results, "Mean")
    for name in results[args.cases[0]]:
        own = [scores[name] for scores in results.values()]
        cells = (f"{each['HOTA']:.1f} ({each['unreported']:.2f})" for each in own)
        row(name, *cells, f"{sum(each['HOTA'] for each in own) / len(own):.1f}")
    if DETAILED_CASE in results:
        heading(DETAILED_CASE, *DETAILS)
        for name, summary in results[DETAILED_CASE].items():
            row(name, *(round(summary[metric], 1) for metric in DETAILS))


if __name__ == "__main__":
    main()
