"""Schedules in a few words, and counterexamples that `check` has saved."""

import json
from pathlib import Path

from sim.server.stepping import follow
from sim.server.stepping.schedule import SEGMENT, Schedule
from sim.server.stepping.sql import SMALL

TRACES = Path(__file__).parent / "traces"
FIRST_LISTEN = "pg18-first-listen-NoLost"
TRUNCATED_READ = "direct-steady-NoTruncatedRead"
STAGED_LISTEN = "pg19-landed-joining-NoLost"
FULL_QUEUE = "pg18-full-QueueRecovers"


def saved(name):
    return json.loads((TRACES / f"{name}.json").read_text())


def schedule(text, listening="a"):
    """Moves such as "n NOTIFY a; n Commit; l Wake". The first notification ends a segment."""
    moves = []
    for name, step, *rest in map(str.split, text.split(";")):
        if step == "NOTIFY":
            size, count = (int(each) for each in rest[1:] or (SMALL, 1))
            moves.append(
                {"backend": name, "step": "PreCommit", "notify": [[rest[0], size]] * count}
            )
        elif step.isupper():
            moves.append({"backend": name, "step": "PreCommit", step.lower(): rest})
        else:
            moves.append(
                {"backend": name, "step": step, **dict(zip(["target"], rest, strict=False))}
            )
    names = dict.fromkeys([*(each["backend"] for each in moves), *"l" * bool(listening)])
    backends = [
        {"name": name, "database": "db1", "channels": [*listening] if name == "l" else []}
        for name in names
    ]
    return Schedule(backends, SEGMENT - SMALL, moves)


def play(stepper, text, listening="a", watcher=None):
    run = follow.run_for(stepper, schedule(text, listening))
    if watcher:
        run.watcher = lambda made: watcher(run, made[-1]) if made else None
    return follow.play(run)


def failures(run):
    return {name: each.message for name, each in run.clients.violations.items()}
