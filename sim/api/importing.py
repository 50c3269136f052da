"""Finding what went wrong in a server's logs, and making a scenario of their traffic."""

from __future__ import annotations

import gzip
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from itertools import islice
from os import PathLike
from pathlib import Path

from sim.api.folder import EARLIER, save_files
from sim.api.result import Result
from sim.base.errors import InputError, NoVerdict
from sim.base.files import read_json
from sim.base.text import some
from sim.base.units import parse_duration
from sim.logs import incidents, notes, summary
from sim.logs.files import Log
from sim.logs.result import ImportResult
from sim.logs.server import LoggedServer
from sim.logs.spool import Spool
from sim.logs.tally import LogCounts
from sim.logs.times import choose, read_point
from sim.logs.window import Aliases, Window
from sim.notify.timed.traffic.events import header_line
from sim.scenario.effects import load_effects
from sim.sql import Reader

StrPath = str | PathLike[str]
_RESULT = "result.json"


class Imported(Result):
    """What `import_logs` found. It prints as the command's summary."""

    def __init__(self, data: ImportResult, scenario: Path, earlier: Path | None) -> None:
        super().__init__({**data, "scenario": str(scenario)})
        self.scenario = scenario
        #: Where the files that it replaced went, if any differed.
        self.earlier = earlier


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
    """Say what went wrong in a server's logs, and write `out`/scenario.yaml, which replays them.

    `prefix` is the server's log_line_prefix, if that cannot be told. `effects` is a YAML file
    that declares what functions and triggers do. `start`, `end` and `busiest` choose a window, as
    the command's --from, --to and --busiest do. Raises InputError, or NoVerdict on a full disk.
    """
    names = [os.fspath(each) for each in ([logs] if isinstance(logs, str | PathLike) else logs)]
    if not names or names.count("-") > 1:
        raise InputError("give at least one log, and `-` for standard input at most once")
    points = [read_point(start, "--from"), read_point(end, "--to")]
    length = None if busiest is None else _length(busiest)
    reader = Reader(() if effects is None else load_effects(Path(effects)))
    if anonymize:
        _refuse_real_names(Path(out))
    tally = LogCounts()
    blamed = names[0] if len(names) == 1 and names != ["-"] else None
    try:
        with ExitStack() as stack:
            log = Log(names, prefix, tally, stack)
            spool = stack.enter_context(closing(Spool()))
            LoggedServer(reader, spool, tally).read(log)
            if effects is not None:
                _refuse_idle_effects(reader, tally, os.fspath(effects))
            if not (tally.counts["uses of the queue"] or any(spool.incidents())):
                raise InputError(notes.nothing_found(tally), blamed)

            period = choose(spool, tally.coverage, log.clock, points, length)
            findings = incidents.findings(spool.incidents(*period.asked))
            traced = tally.coverage.traced_throughout
            window = Window(spool, period, Aliases() if anonymize else None, traced)
            traffic = _write_traffic(
                window, Path(stack.enter_context(tempfile.TemporaryDirectory()))
            )
            if not (findings or window.counts["notifications"] or window.counts["listeners"]):
                raise InputError("the window has no listener and no NOTIFY; widen it", blamed)
            if anonymize:  # a file's name may hold a host's or a database's
                tally.places |= dict.fromkeys(("cut short", "skipped lines"), "a log")
            data, scenario = summary.summarize(tally, window, log.clock, findings)
            saved = Result({**data})
            files: dict[str, str | Path] = {
                summary.TRAFFIC: traffic, summary.SCENARIO: scenario,
                _RESULT: saved.to_json() + "\n", "report.html": saved.to_html(),
            }  # fmt: skip
            earlier = save_files(out, files)
    except (sqlite3.Error, OSError) as error:
        raise NoVerdict(f"cannot keep the events in a temporary file: {error}") from None
    return Imported(data, Path(out, summary.SCENARIO), earlier)


def _length(text: str) -> int:
    try:
        length = parse_duration(text) // 1000
    except InputError as error:
        raise InputError(error.cause, "--busiest") from None
    if not length:
        raise InputError("the window must be longer than zero", "--busiest")
    return length


def _refuse_real_names(folder: Path) -> None:
    """What is there would move to earlier/ and be shared with the rest, or else be lost."""
    with suppress(InputError, AttributeError):
        if read_json(folder / _RESULT).get("anonymized"):
            return
    if any((folder / e).exists() for e in (summary.SCENARIO, summary.TRAFFIC, _RESULT, EARLIER)):
        cause = (
            "it holds earlier output, which may have the real names; --anonymize needs a new --out"
        )
        raise InputError(cause, str(folder))


def _refuse_idle_effects(reader: Reader, tally: LogCounts, file: str) -> None:
    if idle := [repr(each.match) for each in reader.effects if each.match not in reader.matched]:
        remedy = (
            "a `match` is of whole names, in a statement that is not evaluated"
            if tally.coverage.has_statements
            else "the log has no statements to match, so log with log_statement = all"
        )
        cause = f"the effect for {some(idle)} matches nothing in the log; {remedy}"
        raise InputError(cause, file)


def _write_traffic(window: Window, folder: Path) -> Path:
    """The header needs the counts, so it is a gzip member of its own before the events."""
    lines, counts, path = window.lines(), window.counts, folder / summary.TRAFFIC
    with tempfile.TemporaryFile() as body, open(path, "wb") as file:
        with gzip.GzipFile("", "wb", 6, body, mtime=0) as packed:
            while chunk := "".join(islice(lines, 1000)):
                packed.write(chunk.encode())
        offered = counts["transactions"] + counts["failed"]
        header = header_line(window.period.length, offered, counts["events"])
        file.write(gzip.compress(header.encode(), mtime=0))
        body.seek(0)
        shutil.copyfileobj(body, file)
    return path
