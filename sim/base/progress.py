"""Showing how far a long job has got."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(total: int, label: str, *, shown: bool = True) -> Iterator[Callable[[], None]]:
    """A bar on a terminal's stderr, or a line now and then in a log. Call once per task."""
    if not shown:
        yield lambda: None
        return
    if sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (
            bars.SpinnerColumn("line"),
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
        )
        console = Console(stderr=True)
        with bars.Progress(
            *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
        ) as bar:
            task = bar.add_task(label, total=total)
            yield lambda: bar.advance(task)
        return

    done, last = 0, time.monotonic()

    def tick() -> None:
        nonlocal done, last
        done += 1
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES and done < total:
            last = time.monotonic()
            print(f"{label}: {done} of {total}", file=sys.stderr)

    yield tick
