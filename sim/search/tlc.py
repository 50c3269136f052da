"""Running TLC once and reading what it says. It knows no particular spec."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim.base import watchdog
from sim.base.files import bundled
from sim.search import tla
from sim.search.toolchain import toolchain
from sim.search.verdicts import too_late

State = dict[str, Any]
LIBRARY = (bundled("specs"), bundled("models", "tlc"))

_PIECE = re.compile(
    r"^@!@!@STARTMSG (?P<code>\d+):(?P<severity>\d) @!@!@\n(?P<text>.*?)^@!@!@ENDMSG (?P=code) "
    r'|^(?P<printed><<\s*"(?:FOUND|REACHED)",.*?>>)$',
    re.MULTILINE | re.DOTALL,
)
# TLC's message codes, from tlc2.output.EC.
_VIOLATIONS = {2107: "invariant", 2110: "invariant", 2112: "action", 2114: "deadlock"}
_VIOLATIONS |= {2108: "action", 2116: "temporal"}
_STATE, _TRACE_HEADINGS, _STATISTICS, _FINISHED = 2217, (2121, 2264), 2199, 2186
_ERROR = "1"


@dataclass
class Failure:
    """One violation that TLC reported."""

    kind: str  # invariant, action, deadlock or temporal
    names: frozenset[str]  # from Findings.tla, or else TLC's own name for the property
    states: list[State] = field(default_factory=list)


@dataclass
class TlcOutput:
    failures: list[Failure] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)
    states: int = 0
    #: Every reachable state was seen. Only then does no failure mean that a property holds.
    exhausted: bool = False
    #: Why the search broke off, if that was not at a violation.
    problem: str = ""
    graph: str = ""

    def found(self) -> dict[str, list[State]]:
        """The shortest trace for each name."""
        longest_first = sorted(self.failures, key=lambda each: -len(each.states))
        return {name: each.states for each in longest_first for name in each.names}


def run_tlc(
    root: str,
    config: str,
    *,
    library: Sequence[Path] = (),
    time_limit: float | None = None,
    keep_going: bool = False,
    deadlock: bool = False,
    graph: bool = False,
    long: bool = False,
    workers: int = 1,
) -> TlcOutput:
    """Check a module, given as text, that may extend those of specs/, models/tlc/ and `library`.

    One worker finds shortest traces and is the only safe number for liveness.
    `long` tunes Java for a search of minutes.
    """
    tools = toolchain()
    name = re.findall(r"MODULE (\w+)", root)[0]
    folders = (*LIBRARY, *library)
    with tempfile.TemporaryDirectory(prefix="notifysim-tlc-") as scratch:
        Path(scratch, f"{name}.tla").write_text(root, encoding="utf-8")
        Path(scratch, f"{name}.cfg").write_text(config, encoding="utf-8")
        command = [
            tools.java,
            *("-XX:+UseSerialGC", "-Xmn64m", "-Xss16m", "-XX:MaxRAMPercentage=25"),
            # A short search ends before the optimizing compiler has paid for itself.
            *(() if long else ("-XX:TieredStopAtLevel=1",)),
            # Parallel runs collide on the standard modules unless each has its own folder.
            # Home is where TLC looks for a user's opt-out from its statistics.
            *(f"-Djava.io.tmpdir={scratch}", f"-Duser.home={Path.home()}"),
            f"-DTLA-Library={os.pathsep.join(map(str, folders))}",
            *("-cp", tools.class_path, "Loopback"),
            *("-tool", "-fp", "0", "-fpmem", "0.1", "-checkpoint", "0", "-lncheck", "final"),
            *("-workers", str(workers), "-metadir", "states"),
            *(("-continue",) if keep_going else ()),
            *(() if deadlock else ("-deadlock",)),
            *(("-dump", "dot", "graph.dot") if graph else ()),
            name,
        ]
        log = Path(scratch, "log")
        problem = _wait(command, scratch, log, time_limit)
        search = read_output(log.read_text(encoding="utf-8", errors="replace"))
        if problem:
            search.problem, search.exhausted = problem, False
        if graph and search.exhausted:
            search.graph = Path(scratch, "graph.dot").read_text(encoding="utf-8")
    return search


def _wait(command: list[str], folder: str, log: Path, time_limit: float | None) -> str:
    with log.open("wb") as output:
        try:
            watchdog.run(command, folder, output, time_limit)  # TLC's exit status says nothing
        except subprocess.TimeoutExpired:
            return too_late(time_limit)
    return ""


def read_output(output: str) -> TlcOutput:
    """Read the output of `tlc -tool`, which may have been cut off anywhere."""
    search = TlcOutput()
    announced: frozenset[str] = frozenset()
    errors = []
    left: int | None = None
    finished = False
    for piece in _PIECE.finditer(output):
        if piece["printed"]:
            kind, names = tla.parse(piece["printed"])
            if kind == "FOUND":
                announced = names
            else:
                search.reached |= names
            continue
        code, text = int(piece["code"]), piece["text"]
        if code in _VIOLATIONS:
            named = re.findall(r"(?:Invariant|property) (\w+) is violated", text)
            kind = _VIOLATIONS[code]
            search.failures.append(Failure(kind, announced or frozenset(named or [kind])))
            announced = frozenset()
        elif code == _STATE and search.failures:
            search.failures[-1].states.append(tla.parse_state(text))
        elif counts := re.search(r"([\d,]+) distinct states found.*? ([\d,]+) states left", text):
            search.states = int(counts[1].replace(",", ""))
            left = int(counts[2].replace(",", "")) if code == _STATISTICS else None
        elif piece["severity"] == _ERROR and code not in _TRACE_HEADINGS:
            errors.append(text)
        finished = finished or code == _FINISHED
    if errors or not finished or left is None or not search.states:
        search.problem = _explain(output, errors)
    search.exhausted = not search.problem and left == 0
    return search


def _explain(output: str, errors: list[str]) -> str:
    # SANY, the parser, prints outside TLC's messages.
    parser = re.search(
        r"(\*\*\*Parse Error\*\*\*|Semantic errors:|Cannot find source).*", output, re.S
    )
    said = parser[0] if parser else errors[0] if errors else output[-400:]
    said = " ".join(re.sub(r"@!@!@.*", "", said).split())[:400] or "no output"
    return f"TLC failed: {said}. Check the module it names, Java and TLA2TOOLS_JAR"
