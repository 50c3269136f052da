"""`replay`: step through a saved trace."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from sim.api import export
from sim.api.folder import save_files
from sim.base.errors import NoVerdict
from sim.cli import common, stepping
from sim.core import saved
from sim.core.replay import Replay, replay

if TYPE_CHECKING:
    from sim.api.stepping import RecordedRun, ServerReplay
    from sim.server.workers.replay import WorkerReplay


def main(argv: list[str]) -> int:
    parser = common.parser(
        "replay",
        "Run a saved trace on the step machine, or drive a real server through it.\n"
        "Exits 1 if a violation shows.",
        "examples:\n  python -m sim replay out/traces/direct-steady-NoTruncatedRead.json "
        "--protocol pg19\n  python -m sim replay TRACE.json --server ~/pg/bin\n"
        "  python -m sim replay TRACE.json --export gdb > race.gdb",
    )
    parser.add_argument("trace", metavar="TRACE.json")
    parser.add_argument(
        "--protocol",
        metavar="NAME",
        help="follow the schedule under this one; show where it departs",
    )
    stepping.add_flags(parser, "take this build through it, by pausing its backends")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the outcome as JSON")
    output.add_argument("--export", choices=export.SUFFIXES, help="print the trace in this form")
    parser.add_argument("--out", metavar="DIR", help="save the trace in every form")
    common.add_plugin(parser)
    args = parser.parse_args(argv)
    common.load_plugins(args)

    settings = stepping.settings(args)
    outcome: Replay | RecordedRun | ServerReplay | WorkerReplay
    if args.server is not None:
        from sim.api.stepping import replay_server

        outcome = replay_server(args.trace, args.server, protocol=args.protocol, settings=settings)
    elif saved.read(args.trace)[0].get("source") == "server":
        from sim.api.stepping import recorded

        outcome = recorded(args.trace, protocol=args.protocol)
    else:
        outcome = replay(args.trace, protocol=args.protocol)
    # What is saved or exported is the run that has just been made.
    trace = vars(outcome).get("server", {}).get("trace", outcome.trace)

    if args.out:
        # Never the name of the input, which may lie in the same directory.
        stem = f"{Path(args.trace).stem}-replayed"
        files = {stem + export.SUFFIXES[form]: text for form, text in export.export(trace).items()}
        common.saved(args.out, save_files(args.out, files))
    if args.export:
        if not (made := export.export(trace, [args.export])):
            raise NoVerdict(export.why_not(trace, args.export))
        print(made[args.export], end="")
    elif args.json:
        print(json.dumps({"format": 1, **vars(outcome)}, indent=1))
    else:
        print(outcome)
    return 1 if outcome.violations else 0
