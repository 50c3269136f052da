"""Which lines of async.c have run, on a build with --enable-coverage."""

from __future__ import annotations

import functools
import json
import mmap
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Line(NamedTuple):
    function: str
    text: str  # empty if the source is gone
    ran: bool


#: By number, the lines that have code.
Lines = dict[int, Line]


def counters(bin_dir: Path) -> Path | None:
    """Where the build would write async.c's counters, beside the compiler's notes on it."""
    program = bin_dir / "postgres"
    return _named_in(program, program.stat().st_mtime_ns)


@functools.cache
def _named_in(program: Path, modified: int) -> Path | None:
    with open(program, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        for name in (b"/async.gcda\0", b"/commands_async.c.gcda\0"):  # make's and meson's
            if (at := data.find(name)) >= 0:
                before = re.search(rb"/[^\0]*$", data[max(0, at - 4096) : at + len(name) - 1])
                return Path(before[0].decode(errors="surrogateescape")) if before else None
    return None


def collect(counters: Path, folder: Path) -> dict[str, str]:
    """The environment in which a server counts into a new folder, and not into its build tree."""
    folder.mkdir()
    (folder / counters.name).touch()
    (folder / counters.name).chmod(0o666)
    folder.chmod(0o555)  # or each backend would write a thousand other files as it exits
    return {"GCOV_PREFIX": str(folder), "GCOV_PREFIX_STRIP": "999", "GCOV_ERROR_FILE": "/dev/null"}


def read(counters: Path, folder: Path) -> Lines:
    """Empty if gcov or the compiler's notes are missing."""
    folder.chmod(0o755)
    try:
        shutil.copy(counters.with_suffix(".gcno"), folder)
        command = ["gcov", "--json-format", "--stdout", counters.name]
        report = json.loads(subprocess.run(command, cwd=folder, capture_output=True).stdout)
    except (OSError, ValueError):
        return {}
    lines: Lines = {}
    for file in (each for each in report["files"] if Path(each["file"]).name == "async.c"):
        source: dict[int, str] = {}
        with suppress(OSError):
            path = Path(report.get("current_working_directory", ""), file["file"])
            source = dict(enumerate(path.read_text(errors="replace").split("\n"), 1))
        for each in file["lines"]:
            number, function = each["line_number"], each.get("function_name", "")
            line = Line(function, " ".join(source.get(number, "").split()), each["count"] > 0)
            if line.ran or number not in lines:  # an inlined one is listed several times
                lines[number] = line
    return lines


def merged(*parts: Lines) -> Lines:
    """A line has run if it has in any part."""
    lines: Lines = {}
    for part in parts:
        lines |= {number: line for number, line in part.items() if line.ran or number not in lines}
    return lines
