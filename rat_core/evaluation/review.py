"""The files beside offline results: the links to check, and every box's details."""

import csv
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from html import escape
from itertools import islice
from pathlib import Path

import numpy as np

from rat_core.evaluation.offline import Labels
from rat_core.files import atomic_path
from rat_core.formats.results import write_results
from rat_core.formats.sequence import Sequence
from rat_core.formats.text.plain import SOURCE, csv_text
from rat_core.tracking.offline.labels import NOTE

BOXES, LINKS, PAGE = "boxes.csv", "links.csv", "review.html"
HEADINGS = {
    "probability": "probability",
    "id": "track",
    "class": "class",
    "frame_before": "from frame",
    "frame_after": "to frame",
    "gap": "gap (s)",
    "x": "x",
    "y": "y",
}
_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Links to check: {name}</title>
<style>
  body {{ font: 14px/1.45 system-ui, sans-serif; max-width: 800px; margin: 24px auto }}
  th, td {{ padding: 3px 12px; text-align: right; border-bottom: 1px solid #e4e7eb }}
  table {{ border-collapse: collapse }}
  .note {{ background: #fff4d6; padding: 6px 10px; border-left: 4px solid #e69f00 }}
</style>
</head>
<body>
<h1>Links to check: {name}</h1>
<p class="note">{note}</p>
<p>Each row joins two parts of a track, the least sure first. Check that the track is on the same
object in both frames. x and y are the box's centre in the second.</p>
{table}
</body>
</html>
"""


def review_folder(results: Path) -> Path:
    """Where the files that go with a results file are."""
    return results.with_name(f"{results.name}.offline")


def write_review(results: Path, labels: Labels, sequence: Sequence, *, boxes: bool) -> None:
    """Write the links, their page and, with `boxes`, the tracks as CSV: all of them, or none."""
    folder, columns = review_folder(results), link_columns(labels, sequence)
    try:
        with ExitStack() as files:
            if boxes:
                scratch = files.enter_context(atomic_path(folder / BOXES))
                write_results(scratch, labels.tracks, sequence, "plain")
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values())]  # noqa: B905
            page = _PAGE.format(name=escape(sequence.name), note=NOTE, table=links_table(rows))
            text = csv_text(columns | {"source": np.full(len(rows), SOURCE)})
            for name, content in ((LINKS, text), (PAGE, page)):
                files.enter_context(atomic_path(folder / name)).write_text(
                    content, "utf-8", "replace"
                )
    finally:
        with suppress(OSError):  # only if it is empty
            folder.rmdir()


def remove_review(results: Path) -> None:
    """Delete the files of earlier offline results."""
    for name in (BOXES, LINKS, PAGE):
        (review_folder(results) / name).unlink(missing_ok=True)
    with suppress(OSError):
        review_folder(results).rmdir()


def saved_links(results: Path, count: int) -> list[dict[str, str]]:
    """The `count` least sure links of saved results; none if they are not offline."""
    path = review_folder(results) / LINKS
    if not path.is_file():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        return list(islice(csv.DictReader(file), count))


def link_columns(labels: Labels, sequence: Sequence) -> dict[str, np.ndarray]:
    """The `HEADINGS` columns of the links."""
    tracks, links = labels
    edges = np.searchsorted(tracks.frames, [links["after"], links["after"] + 1]).T
    rows = [a + (tracks.ids[a:b] == own).argmax() for (a, b), own in zip(edges, links["id"])]  # noqa: B905
    ends = tracks[np.array(rows, np.int64)]
    centres = ends.boxes[:, :2] if ends.in_metres else (ends.boxes[:, :2] + ends.boxes[:, 2:]) / 2
    numbers, times = sequence.frame_numbers, sequence.times
    values = [
        links["probability"].round(3),
        links["id"],
        ends.classes,
        numbers[links["before"]],
        numbers[links["after"]],
        (times[links["after"]] - times[links["before"]]).round(2),
        *centres.round(2).T,
    ]
    return dict(zip(HEADINGS, values, strict=True))


def links_table(rows: list[dict], headings: Mapping[str, str] = HEADINGS) -> str:
    """Links as an HTML table."""
    if not rows:
        return "<p>No tracks were linked.</p>"
    lines = ["".join(f"<th>{heading}</th>" for heading in headings.values())]
    lines += ["".join(f"<td>{escape(str(row[name]))}</td>" for name in headings) for row in rows]
    return "<table>\n" + "".join(f"<tr>{line}</tr>\n" for line in lines) + "</table>"
