"""Plain text for a terminal, a pipe or a mail."""

from __future__ import annotations

import textwrap
from collections.abc import Container, Iterable, Sequence

WIDTH = 80


def printable(text: object) -> str:
    """Users' text, with control characters spelt out so that a terminal does not obey them."""
    whole = str(text)
    if whole.isprintable():
        return whole
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in whole)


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
    from rich.console import Console
    from rich.rule import Rule
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 2, 0, 0))
    for index, heading in enumerate(headings):
        title = Text("\n".join(map(printable, heading.split("\n"))))
        table.add_column(title, justify="left" if index in left else "right", no_wrap=True)
    table.add_row(*(Rule(characters="-") for _ in headings))
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=1_000_000, height=1).render_lines(table, pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def plural(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def number(value: float) -> str:
    """Whole from 100 up, and three significant digits below."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def roughly(value: float) -> str:
    """Three significant digits, for a prediction."""
    return number(float(f"{value:.3g}"))


def time_span(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.3g} s"


def some(items: Iterable[object], most: int = 6, between: str = ", ") -> str:
    """The first few, and how many more there are."""
    every = list(map(str, items))
    return between.join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")
