"""results/confirmed.md: each counterexample of the manifest, on a real build of its protocol."""

from __future__ import annotations

import json
from argparse import ArgumentTypeError
from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.base.errors import NoVerdict
from sim.base.files import write_atomically
from sim.cli import common
from sim.core import manifest, registry
from sim.core.trace import Trace
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.mechanism import NOTIFY
from sim.server.stepping import replay
from sim.server.stepping.stepper import Stepper, stepping
from sim.server.template import Server
from tools.studies import markdown, parser_of

Row = dict[str, Any]


def _pair(text: str) -> tuple[str, Server]:
    name, _, rest = text.partition("=")
    bin_dir, *settings = rest.split(",")
    if not bin_dir or not all("=" in each for each in settings):
        raise ArgumentTypeError(f"expected NAME=BIN_DIR[,SETTING=VALUE]..., not {text!r}")
    return name, Server(bin_dir, dict(each.split("=", 1) for each in settings))


def _counterexamples(protocol: str) -> list[tuple[Row, Trace]]:
    traces = manifest.counterexamples()
    return [
        ({k: row[k] for k in ("protocol", "situation", "changes") if k in row}, traces[key])
        for row in manifest.load()["models"]
        for name in PROPERTIES
        if row["protocol"] == protocol and (key := f"{manifest.key(row)}/{name}") in traces
    ]


def _confirm(protocol: str, server: Server) -> list[Row]:
    with stepping(server) as stepper:
        return [row | _outcome(stepper, trace) for row, trace in _counterexamples(protocol)]


def _outcome(stepper: Stepper, trace: Trace) -> Row:
    build = stepper.cluster.build
    released = trace["protocol"] == build.protocol and build.version[-1].isdecimal()
    name = stepper.name if released else f"{trace['protocol']} on {build.version}"
    row = {"property": trace["property"], "build": name}
    stepper.stop()
    try:
        seen = replay.drive(stepper, replay.plan(trace))
    except NoVerdict as error:
        return row | {"confirmed": False, "note": str(error)}
    shown = [each["property"] for each in seen["violations"]]
    notes = [f"{seen['followed']} of {seen['steps']} steps"]
    if at := seen["departure"]:
        notes.append(f"at {at['backend']}'s {at['step']}, {at['why']}")
    if any(each.get("state") != each["expected"] for each in seen["positions"]):
        notes.append("positions differ")
    if not seen["model_shows_it"]:
        notes.append("no real sizes were found at which the model shows it")
    if others := [each for each in shown if each != trace["property"]]:
        notes.append(f"clients see {', '.join(others)}")
    return row | {"confirmed": trace["property"] in shown, "note": "; ".join(notes)}


def page(rows: list[Row]) -> str:
    def count(some: list[Row]) -> str:
        return f"{sum(each['confirmed'] for each in some)} of {len(some)}"

    def listed(some: list[Row]) -> str:
        cells = ([f"`{manifest.key(each)}`", each["property"], each["note"]] for each in some)
        return markdown.table(["Model", "Property", "On the server"], cells)

    builds = {each["protocol"]: each["build"] for each in rows}
    summary = (
        [f"`{name}`", build, count([each for each in rows if each["protocol"] == name])]
        for name, build in builds.items()
    )
    failed = [each for each in rows if not each["confirmed"]]
    return markdown.page(
        "Counterexamples on real builds",
        "python -m tools.studies confirmed NAME=BIN_DIR...",
        f"{count(rows)} are confirmed: [driven through the trace](../docs/reference/stepping.md), "
        "a freshly started build shows its clients the same violation. "
        "[The recordings' page](../tests/recordings/README.md#builds) names each build's commit.",
        markdown.table(["Protocol", "Build", "Confirmed"], summary),
        *(["## Not confirmed", listed(failed)] if failed else []),
        "## Confirmed",
        listed([each for each in rows if each["confirmed"]]),
    )


def main(argv: list[str]) -> int:
    parser = parser_of("confirmed", __doc__)
    parser.add_argument(
        "builds",
        metavar="NAME=BIN_DIR",
        nargs="+",
        type=_pair,
        help="a protocol and its build, then any ,SETTING=VALUE; other protocols keep their rows",
    )
    parser.add_argument("--rows", type=Path, default=manifest.FOLDER / "confirmed.json")
    common.add_workers(parser)
    args = parser.parse_args(argv)
    builds = {registry.resolve(name, of=NOTIFY).name: server for name, server in args.builds}
    work = [partial(_confirm, *each) for each in builds.items()]
    made = run_jobs("builds", work, args.jobs, args.scheduler, progress=True)
    new = dict(zip(builds, made, strict=True))
    old = manifest.confirmations()
    rows = [
        row
        for name in (each.name for each in NOTIFY.protocols)
        for row in new.get(name, [each for each in old if each["protocol"] == name])
    ]
    lines = ",\n".join(map(json.dumps, rows))
    write_atomically(args.rows, f'{{"format": 1, "rows": [\n{lines}\n]}}\n')
    write_atomically(args.results / "confirmed.md", page(rows))
    return int(not all(row["confirmed"] for each in made for row in each))
