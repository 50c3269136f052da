"""`replay`: step through a saved trace."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from sim.api.export import SUFFIXES, export
from sim.base.errors import NoVerdict
from sim.base.files import write_atomically
from sim.cli import common
from sim.core.replay import replay


def main(argv: list[str]) -> int:
    parser = common.parser(
        "replay",
        "Run a saved trace on the step machine. Exits 1 if a violation shows.",
        "example:\n  python -m sim replay out/traces/direct-steady-NoTruncatedRead.json "
        "--protocol pg19",
    )
    parser.add_argument("trace", metavar="TRACE.json")
    parser.add_argument(
        "--protocol",
        metavar="NAME",
        help="follow the schedule under this one; show where it departs",
    )
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--json", action="store_true", help="print the outcome as JSON")
    output.add_argument("--export", choices=SUFFIXES, help="print the trace in this form")
    parser.add_argument("--out", metavar="DIR", help="save the trace in every form")
    common.add_plugin(parser)
    args = parser.parse_args(argv)
    common.load_plugins(args)

    outcome = replay(args.trace, protocol=args.protocol)
    if args.out:
        # Never the name of the input, which may lie in the same directory.
        stem = f"{Path(args.trace).stem}-replayed"
        for form, text in export(outcome.trace).items():
            write_atomically(Path(args.out, stem + SUFFIXES[form]), text)
        print(f"Saved in {args.out}", file=sys.stderr)
    if args.export:
        made = export(outcome.trace, [args.export])
        if not made:
            raise NoVerdict("found no script of whole statements that shows this violation")
        print(made[args.export], end="")
    elif args.json:
        print(json.dumps({"format": 1, **vars(outcome)}, indent=1))
    else:
        print(outcome)
    return 1 if outcome.violations else 0
