"""Printing results as Markdown tables, a row as soon as it is known."""

from collections.abc import Iterator
from typing import Any

Findings = Iterator[tuple[str, str]]  # rows of what was done, and what came of it


def heading(*cells: Any) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def figure(value: float) -> str:
    """Three significant digits, or all of a larger whole number."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def growth(titles: list[str], usual: dict[str, float], *larger: dict[str, float]) -> None:
    """A table of costs at a usual size, and at larger ones with their multiples of that."""
    heading(*titles)
    for name, cost in usual.items():
        cells = (f"{figure(each[name])} ({each[name] / cost:.1f}x)" for each in larger)
        row(name, figure(cost), *cells)
