"""Reading and writing results files, in each benchmark's submission format."""

from pathlib import Path

from rat_core.errors import InputError
from rat_core.files import atomic_path
from rat_core.formats import rig
from rat_core.formats.bags.folder import bag_name, is_bag
from rat_core.formats.benchmarks import bdd, kitti, kitti_sensors, mot
from rat_core.formats.labelling import coco, cvat
from rat_core.formats.sequence import Sequence
from rat_core.formats.source import RIG, Source, visible_files
from rat_core.formats.table import BoxTable
from rat_core.formats.text import plain

_FORMATS = {"KITTI": kitti, "BDD100K": bdd, "plain": plain, RIG: rig, "CVAT": cvat, "COCO": coco}
LABELLING = ("CVAT", "COCO")


def results_name(name: str, benchmark: str) -> str:
    """What the benchmark calls a sequence's results file."""
    if benchmark == "COCO":  # its readers look for this layout
        return f"annotations/instances_{name}{coco.SUFFIX}"
    return f"{name}{_FORMATS.get(benchmark, mot).SUFFIX}"


def write_results(path: Path, tracks: BoxTable, sequence: Sequence, benchmark: str) -> None:
    """Write one sequence's tracks in a benchmark's format."""
    if tracks.in_metres and benchmark == "plain":
        benchmark = RIG
    elif tracks.in_metres and benchmark != RIG:
        parts = list(tracks.chunks()) or [tracks]
        tracks = BoxTable.concatenate([kitti_sensors.in_image(part, sequence) for part in parts])
    form = _FORMATS.get(benchmark, mot)
    with atomic_path(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        for rows in tracks.chunks() if form in (mot, kitti) else [tracks]:  # no header, no footer
            file.writelines(form.results_text(rows, sequence))


def read_results(path: Path, sequence: Sequence) -> BoxTable:
    """Read one sequence's tracks: a bag, JSON, CSV with a header, or the benchmark's own text."""
    if sequence.benchmark == RIG:
        if path.suffix.lower() == kitti.SUFFIX and kitti_sensors.is_kitti(sequence):
            return kitti_sensors.in_fixed_frame(kitti.read_results(path, sequence), sequence)
        return rig.read_results(path, sequence)
    if is_bag(path):
        from rat_core.formats.bags.sequence import read_bag_tracks

        return read_bag_tracks(path, sequence)
    if path.suffix.lower() == bdd.SUFFIX:
        return bdd.read_results(path, sequence)
    if path.suffix.lower() == plain.SUFFIX and plain.has_header(path):
        if sequence.benchmark == "KITTI" and rig.holds_3d_boxes(path):
            raise InputError(f"{path} has no image boxes; score it on the ground with --distance")
        return plain.read_results(path, sequence)
    return (kitti if sequence.benchmark == "KITTI" else mot).read_results(path, sequence)


def locate_results(path: Path, sources: list[Source]) -> dict[str, Path]:
    """Each sequence's results file. A missing one is an error, as it would raise the score."""
    path = path.resolve()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    names = [source.name for source in sources]
    if path.suffix.lower() == bdd.SUFFIX:
        found = {name: [path] for name in bdd.videos_in(path)}
    elif path.is_file() or is_bag(path):
        found = {names[0] if len(names) == 1 else bag_name(path): [path]}
    else:
        found = _results_in(path / "data") | _results_in(path)  # TrackEval's layout has data/
    missing = [name for name in names if name not in found]
    if missing:
        listed = ", ".join(missing[:10]) + (", ..." if len(missing) > 10 else "")
        raise InputError(
            f"{path} has no results for {len(missing)} of {len(names)} sequences: {listed}"
        )
    for name in names:
        if len(found[name]) > 1:
            raise InputError(f"{found[name][0]} and {found[name][1]} are both results for {name}")
    return {name: found[name][0] for name in names}


def _results_in(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for entry in visible_files(folder):
        if is_bag(entry) or entry.suffix.lower() in (mot.SUFFIX, plain.SUFFIX, bdd.SUFFIX):
            found.setdefault(bag_name(entry), []).append(entry)
    return found
