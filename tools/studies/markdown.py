"""The little Markdown that the pages in results/ need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([f"{c:,}" if type(c) is int else str(c) for c in line] for line in lines)
    return "\n".join("| " + " | ".join(line) + " |" for line in cells)


def page(title: str, command: str, *parts: str) -> str:
    return "\n\n".join([f"# {title}", f"Written by `{command}`.", *parts]) + "\n"
