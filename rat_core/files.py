"""Where this package keeps files, and writing them so that a crash never leaves half of one."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


def user_cache() -> Path:
    """This package's folder in the user's cache."""
    from platformdirs import user_cache_path  # `make test-gpu` does without it

    return user_cache_path("rat_tracker_ros")


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path with the name of `target`, and move it there if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        scratch = Path(folder, target.name)
        yield scratch
        scratch.replace(target)
