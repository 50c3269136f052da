"""The maintainers' scripts, which remake results/ and the profiles.

A study has `run(folder)`, which returns whether the outcome is the one that docs/ claims, or
`main(argv)` if it takes arguments of its own.
"""

from __future__ import annotations

import json
from argparse import ArgumentParser
from collections.abc import Iterable
from pathlib import Path

from sim.base.files import write_atomically
from tools.studies import markdown


def parser_of(name: str, description: str | None) -> ArgumentParser:
    parser = ArgumentParser(f"python -m tools.studies {name}", description=description)
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")
    return parser


def publish(folder: Path, name: str, rows: Iterable[object], title: str, *parts: str) -> None:
    lines = ",\n".join(json.dumps(row) for row in rows)
    write_atomically(folder / f"{name}.json", f'{{"format": 1, "rows": [\n{lines}\n]}}\n')
    page = markdown.page(title, f"python -m tools.studies {name}", *parts)
    write_atomically(folder / f"{name}.md", page)
