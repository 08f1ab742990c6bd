"""The default against `bytetrack` and `ocsort`, on simple scenes that training has never drawn.

    python benchmarks/identity.py [--first SEED] [--scenes N] [--model FILE]

Every scene in which the default loses more than 5 points of IDF1 to either is listed.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
from tables import heading, row

from rat_core.evaluation.identity_search import RIVALS, compare

MARGIN = 5.0  # points of IDF1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--first", type=int, default=1_000_000, help="the first seed")
    parser.add_argument("--scenes", type=int, default=2000)
    parser.add_argument("--model", type=Path)
    args = parser.parse_args()

    results = defaultdict(list)
    for scene, own, others in compare(range(args.first, args.first + args.scenes), args.model):
        is_lost = own < max(others) - MARGIN
        for group in (scene.layout, "all"):
            results[group].append((own, *others, is_lost))
        if is_lost:
            fields = (
                f"{v:.2g}" if isinstance(v, float) and v < 10 else f"{v}"[:8]
                for v in vars(scene).values()
            )
            print(
                f"{own:.0f} against {max(others):.0f}:",
                *map("=".join, zip(vars(scene), fields, strict=True)),
            )
    heading("Mean IDF1", "Scenes", "`default`", *(f"`{name}`" for name in RIVALS), "Lost")
    for group, rows in sorted(results.items(), reverse=True):
        *means, lost = np.mean(rows, axis=0)
        row(group, len(rows), *(f"{mean:.1f}" for mean in means), round(lost * len(rows)))


if __name__ == "__main__":
    main()
