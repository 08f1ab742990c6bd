"""Scores as text, for a terminal, a spreadsheet or a program."""

import csv
import io
import json
from collections.abc import Iterator, Mapping

from rat_core.evaluation.scoring import COUNTS, PERCENTAGES, Scores, Summary
from rat_core.formats.text.plain import as_text

COLUMNS = (*PERCENTAGES, *COUNTS)
MEANINGS = {
    "HOTA": "Higher order tracking accuracy, the overall score. It is the geometric mean of DetA "
    "and AssA, averaged over how closely a box must match the true one.",
    "DetA": "Detection accuracy: matched boxes, as a share of matched, missed and false ones.",
    "AssA": "Association accuracy: how much of its object's life a track shares, and the reverse, "
    "averaged over matched boxes. Ids that switch or are reused lower it.",
    "MOTA": "Multi-object tracking accuracy: 100 less FP, FN and IDSW as a percentage of the true "
    "boxes. It mostly measures detection, and can be negative.",
    "IDF1": "Identity F1 score: the share of true and tracked boxes that match when each object "
    "may have only one track.",
    "IDSW": "ID switches: the times that an object's track is not the one that it last had.",
    "FP": "False positives: tracked boxes that match no true box.",
    "FN": "False negatives, or misses: true boxes that no track matches.",
    "MT": "Mostly tracked: objects that have a track in over 80% of their frames.",
    "ML": "Mostly lost: objects that have a track in under 20% of their frames.",
}


def score_rows(scores: Scores) -> Iterator[tuple[str | None, str, Summary]]:
    """Each row's sequence (None for all), class and figures, the overall row last."""
    content = scores.to_json()
    classes = content["classes"]
    for name, sequence in content["sequences"].items():
        for label, summary in sequence["classes"].items():
            yield name, label, summary
    for label, summary in classes.items():
        yield None, label, summary
    if len(classes) > 1:
        yield None, "class average", content["class_average"]
        yield None, "all", content["combined"]


def format_figure(column: str, value: float) -> str:
    """A percentage with two decimals, or a count."""
    return f"{value:.2f}" if column in PERCENTAGES else str(value)


def format_table(scores: Scores) -> str:
    """An aligned table, with the benchmark's name above and any notes below."""
    rows = [["sequence", "class", *COLUMNS]] + [
        [name or "combined", label, *(format_figure(column, summary[column]) for column in COLUMNS)]
        for name, label, summary in score_rows(scores)
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = "<<" + ">" * len(COLUMNS)
    lines = [
        "  ".join(
            f"{c:{align}{width}}" for c, align, width in zip(row, alignments, widths, strict=True)
        )
        for row in rows
    ]
    return "\n".join([f"Rules: {scores.benchmark}", *lines, *scores.notes])


def format_json(runs: Mapping[str, Scores], by_run: bool) -> str:
    """Every run's scores under "runs", or without `by_run` the only run's."""
    content = {run: scores.to_json() for run, scores in runs.items()}
    return json.dumps({"runs": content} if by_run else content.popitem()[1], indent=2)


def format_csv(runs: Mapping[str, Scores]) -> str:
    """One row per run, sequence and class, at full precision."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["run", "sequence", "class", *COLUMNS, "notes"])
    for run, scores in runs.items():
        for name, label, summary in score_rows(scores):
            figures = [summary[column] for column in COLUMNS]
            writer.writerow(
                [
                    as_text(run),
                    as_text(name or "combined"),
                    as_text(label),
                    *figures,
                    " ".join(scores.notes),
                ]
            )
    return text.getvalue()
