"""Flags and output that the commands share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

from sim.base.errors import InputError
from sim.base.text import printable

if TYPE_CHECKING:
    from sim.api.result import Result


def parser(prog: str, description: str, epilog: str | None = None) -> argparse.ArgumentParser:
    """A parser for one command, such as `check`. Line breaks in the texts are kept."""
    return argparse.ArgumentParser(
        prog=prog if prog.startswith("notifysim") else f"notifysim {prog}",
        description=description,
        epilog=epilog,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # or a new flag could break someone's script
    )


def protocols(flags: Iterable[str]) -> list[str]:
    """`pg18,pg19` is two protocols. After a colon, commas part one protocol's changes."""
    return [each for text in flags for each in ([text] if ":" in text else text.split(","))]


def add_output(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--out", metavar="DIR", help="save the result, its report and its traces in DIR"
    )


def add_plugin(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--plugin",
        metavar="FILE",
        action="append",
        default=[],
        help="run a Python file that defines protocols (repeatable)",
    )


def add_workers(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--jobs", metavar="N", type=positive, help="local processes (default: one per core)"
    )
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def positive(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, not {text!r}")
    return int(text)


def load_plugins(args: argparse.Namespace) -> None:
    """Call it first: it also refuses an --out that could not be written after a long run."""
    from sim.core.registry import load_plugin

    if getattr(args, "out", None) is not None:
        _check_writable(args.out)
    with redirect_stdout(sys.stderr):
        for file in args.plugin:
            load_plugin(file)


def _check_writable(folder: str) -> None:
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not folder or not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError("--out needs a directory that can be written", folder or None)


@contextmanager
def stdout_kept_clean() -> Iterator[None]:
    """What a plugin prints, here or in a worker, goes to stderr and cannot spoil the JSON."""
    sys.stdout.flush()
    kept = os.dup(1)
    try:
        os.dup2(2, 1)
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def saved(folder: str, earlier: Path | None) -> None:
    """Say where the output is, and where the files that it replaced have gone."""
    print(printable(f"Saved in {folder}"), file=sys.stderr)
    if earlier:
        print(printable(f"It held an earlier result, which is now in {earlier}"), file=sys.stderr)


def emit(result: Result, args: argparse.Namespace) -> int:
    """Save and print the result as the flags ask, and give the exit status."""
    try:
        if args.out:
            saved(args.out, result.save(args.out))
    finally:
        print(result.to_json() if args.json else result)
    return result.exit_status
