"""The hidden file beside saved results that says if they were made with later frames in view."""

from pathlib import Path


def save_notes(results: Path, notes: list[str]) -> None:
    """Record the notes, or that there are none."""
    if notes:
        results.parent.mkdir(parents=True, exist_ok=True)
        _path(results).write_text("\n".join(notes), encoding="utf-8")
    else:
        _path(results).unlink(missing_ok=True)


def saved_notes(results: Path) -> list[str]:
    """The notes of saved results."""
    path = _path(results)
    return path.read_text(encoding="utf-8").splitlines() if path.is_file() else []


def _path(results: Path) -> Path:
    return results.with_name(f".{results.name}.interpolated")
