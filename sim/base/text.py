"""Plain text for a terminal, a pipe or a mail."""

from __future__ import annotations

import textwrap
from collections.abc import Container, Sequence

WIDTH = 80


def printable(text: object) -> str:
    """Users' text, with control characters spelt out so that a terminal does not obey them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def wrap(text: str, first: str = "", rest: str | None = None) -> list[str]:
    return textwrap.wrap(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=" " * len(first) if rest is None else rest,
        break_on_hyphens=False,
    )


def grid(headings: Sequence[str], rows: Sequence[Sequence[str]], left: Container[int]) -> list[str]:
    """Columns two spaces apart, flush right but for those in `left`. An empty row is a gap."""
    from rich.cells import cell_len

    split = [heading.split("\n") for heading in headings]
    height = max(map(len, split))
    head = list(zip(*([""] * (height - len(each)) + each for each in split), strict=True))
    cells = [[printable(cell) for cell in row] for row in (*head, *rows)]
    widths = [max(cell_len(row[i]) for row in cells if row) for i in range(len(headings))]
    cells.insert(height, ["-" * width for width in widths])

    def pad(index: int, cell: str) -> str:
        blank = " " * (widths[index] - cell_len(cell))
        return cell + blank if index in left else blank + cell

    return ["  ".join(pad(*each) for each in enumerate(row)).rstrip() for row in cells]


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def number(value: float) -> str:
    """Whole from 100 up, and three significant digits below."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
