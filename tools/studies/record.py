"""Record what a real build does with the scripts in tests/recordings, for the tests to keep."""

from __future__ import annotations

import json
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim.base.errors import InputError, NoVerdict
from sim.base.files import read_text, write_atomically
from sim.base.progress import progress
from sim.base.text import plural
from sim.cli import common
from sim.core.registry import resolve
from sim.notify.protocols.protocol import Protocol
from sim.notify.scripts.run import run_script
from sim.scenario import load
from sim.server import Cluster, run_on_server

#: What one build did with one script, or None if the script did not run to its end.
Outcome = dict[str, Any] | None


def outcome_of(run: Mapping[str, Any]) -> dict[str, Any]:
    sessions = run["sessions"]
    return {
        "wakeups": {name: each["wakeups"] for name, each in sessions.items()},
        "errors": run["errors"],
        "queue_usage": run["queue_usage"],
        "received": {
            name: [[step, ch, text[:12], len(text.encode())] for step, ch, text in each["received"]]
            for name, each in sessions.items()
        },
    }


def read(script: Path) -> dict[str, Outcome]:
    """By protocol. A group has only the fields in which it differs from the first, pg18's."""
    file = script.with_suffix(".json")
    groups = json.loads(read_text(file)) if file.exists() else []
    outcomes: dict[str, Outcome] = {}
    for group in groups:
        protocols = group.pop("protocols")
        outcomes |= dict.fromkeys(protocols, None if "unfinished" in group else groups[0] | group)
    return outcomes


def write(script: Path, outcomes: Mapping[str, Outcome]) -> None:
    alike: dict[str, list[str]] = {}
    for protocol in sorted(outcomes, key=lambda name: (outcomes[name] is None, name != "pg18")):
        alike.setdefault(json.dumps(outcomes[protocol], sort_keys=True), []).append(protocol)
    lines = []
    first: dict[str, Any] = {}
    for protocols in alike.values():
        outcome = outcomes[protocols[0]] or {"unfinished": True}
        own = {key: value for key, value in outcome.items() if first.get(key) != value}
        first = first or outcome
        group = {"protocols": protocols, **own}
        lines.append(json.dumps(group, separators=(",", ":"), ensure_ascii=False))
    write_atomically(script.with_suffix(".json"), "[\n" + ",\n".join(lines) + "\n]\n")


def record(script: Path, cluster: Cluster, protocol: Protocol) -> str:
    """Run the script, keep its outcome, and say how the model's compares."""
    scenario = load(script, protocols=[protocol]).points[0]
    if scenario.script is None:
        raise InputError("only a script can be recorded", str(script))
    outcome: Outcome = None
    try:
        outcome = outcome_of(run_on_server(scenario, cluster))
    except NoVerdict as error:
        print(f"{script}: {error}", file=sys.stderr)
        cluster.stop(signal.SIGQUIT)  # a backend that spins heeds no other signal
    write(script, read(script) | {protocol.name: outcome})
    if outcome is None:
        return "did not finish"
    return "agree" if outcome == outcome_of(run_script(scenario, protocol)) else "differ"


def main(argv: list[str]) -> int:
    parser = common.parser("", __doc__)
    parser.prog = "python -m tools.studies record"
    parser.add_argument("bin_dir", metavar="BIN_DIR", help="the directory of postgres and initdb")
    parser.add_argument("protocol", metavar="PROTOCOL", help="the protocol that this is a build of")
    parser.add_argument(
        "scripts", metavar="SCRIPT", type=Path, nargs="*", help="default: tests/recordings/*.yaml"
    )
    args = parser.parse_args(argv)
    scripts = args.scripts or sorted(Path("tests", "recordings").glob("*.yaml"))
    if not scripts:
        parser.error("name the scripts, or run this where tests/recordings is")
    found: dict[str, list[str]] = {"agree": [], "differ": [], "did not finish": []}
    try:
        protocol = resolve(args.protocol)
        with Cluster(args.bin_dir) as cluster, progress(len(scripts), "scripts") as tick:
            for script in scripts:
                found[record(script, cluster, protocol)].append(script.stem)
                tick()
    except (InputError, NoVerdict) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3

    agreed = plural(len(found.pop("agree")), "script")
    print(f"The build and {protocol.name} agree on {agreed} of {len(scripts)}.")
    for verdict, names in found.items():
        if names:
            print(f"These {verdict}: {', '.join(names)}")
    return 1 if found["differ"] else 0
