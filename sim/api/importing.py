"""Making a scenario of a server's logs."""

from __future__ import annotations

import gzip
import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, Any

from sim.api.folder import save_files
from sim.base.errors import InputError, NoVerdict
from sim.base.units import parse_duration
from sim.logs import notes, summary
from sim.logs.files import Log
from sim.logs.findings import Findings
from sim.logs.server import Server
from sim.logs.spool import Spool
from sim.logs.window import Aliases, Window, choose, read_point
from sim.notify.timed.traffic.events import COMMIT, header_line
from sim.scenario.effects import load_effects
from sim.sql import Reader

StrPath = str | PathLike[str]


@dataclass(frozen=True)
class Imported:
    """What `import_logs` found. It prints as the command's summary."""

    scenario: Path
    data: dict[str, Any]
    #: Where the files that it replaced went, if any differed.
    earlier: Path | None = None

    def __str__(self) -> str:
        return summary.text(self.data)

    def to_json(self) -> str:
        return json.dumps(self.data, indent=2)


def import_logs(
    logs: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    prefix: str | None = None,
    effects: StrPath | None = None,
    anonymize: bool = False,
    start: str | None = None,
    end: str | None = None,
    busiest: str | None = None,
) -> Imported:
    """Write `out`/scenario.yaml, which replays the traffic in a server's log files.

    `prefix` is the server's log_line_prefix, if it is not a common one. `effects` is a YAML file
    that declares what functions and triggers do. `start`, `end` and `busiest` choose a window, as
    the command's --from, --to and --busiest do. Raises InputError.
    """
    names = [os.fspath(each) for each in ([logs] if isinstance(logs, str | PathLike) else logs)]
    if not names or names.count("-") > 1:
        raise InputError("give at least one log, and `-` for standard input at most once")
    points = read_point(start, "--from"), read_point(end, "--to")
    length = None if busiest is None else _length(busiest)
    reader = Reader(() if effects is None else load_effects(Path(effects)))
    findings = Findings()
    blamed = names[0] if len(names) == 1 and names != ["-"] else None
    try:
        with ExitStack() as stack:
            log = Log(names, prefix, findings, stack)
            spool = stack.enter_context(closing(Spool()))
            Server(reader, spool, findings).read(log)
            if not findings.counts["uses_of_the_queue"]:
                raise InputError(notes.nothing_found(findings), blamed)

            window = Window(
                spool, *choose(spool, *points, length), Aliases() if anonymize else None
            )
            body = stack.enter_context(tempfile.TemporaryFile())
            _compress(window, body)
            if not (window.counts["notifications"] or window.counts["listeners"]):
                raise InputError("the window has no listener and no NOTIFY; widen it", blamed)
            data = summary.data(findings, window, log.clock)
            earlier = _save(Path(out), summary.scenario(data), window, body)
    except (sqlite3.Error, OSError) as error:
        raise NoVerdict(f"cannot keep the events in a temporary file: {error}") from None
    scenario = Path(out, summary.SCENARIO)
    return Imported(scenario, data | {"scenario": str(scenario)}, earlier)


def _length(text: str) -> int:
    try:
        length = parse_duration(text) // 1000
    except InputError as error:
        raise InputError(error.cause, "--busiest") from None
    if not length:
        raise InputError("the window must be longer than zero", "--busiest")
    return length


def _compress(window: Window, file: IO[bytes]) -> None:
    lines = window.lines()
    with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
        while chunk := "".join(islice(lines, 1000)):
            packed.write(chunk.encode())


def _save(folder: Path, scenario: str, window: Window, body: IO[bytes]) -> Path | None:
    """The header needs the counts, so it is a gzip member of its own before the events."""
    counts = window.counts
    header = header_line(window.end - window.start, counts[COMMIT], counts["events"])
    target = folder / summary.TRAFFIC
    partial = folder / f".{summary.TRAFFIC}.{os.getpid()}.partial"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with open(partial, "wb") as file:
                file.write(gzip.compress(header.encode(), mtime=0))
                body.seek(0)
                shutil.copyfileobj(body, file)
            earlier = save_files(folder, {summary.SCENARIO: scenario})
            if earlier and target.is_file():
                shutil.copyfile(target, earlier / summary.TRAFFIC)
            os.replace(partial, target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", str(target)) from None
    return earlier
