"""`check`: model-check with TLC."""

from __future__ import annotations

from pathlib import Path

from sim.api import searching as api
from sim.base.text import printable
from sim.cli import common, searching


def main(argv: list[str]) -> int:
    parser = common.parser(
        "check",
        "Model-check protocols with TLC: a verdict on each property, and the shortest\n"
        "counterexamples. With no PROTOCOL it checks them all, which takes a while.",
        "example:\n  python -m sim check direct --situation steady --out out",
    )
    searching.add_flags(parser, api.TIME_LIMIT)
    parser.add_argument(
        "--no-reduction", action="store_true", help="also try interleavings that cannot matter"
    )
    parser.add_argument(
        "--engine",
        choices=api.ENGINES,
        help="TLC, or a search of the step machine (default: TLC if the rules are in TLA+)",
    )
    parser.add_argument(
        "--write-tla", metavar="DIR", help="search nothing; write the models for plain TLC in DIR"
    )
    args = parser.parse_intermixed_args(argv)
    common.load_plugins(args)
    protocols, options = args.protocols + args.protocol, searching.options(args)
    if args.write_tla is not None:
        names, earlier = api.write_tla(args.write_tla, protocols, args.situation, options["bounds"])
        if earlier:
            common.saved(args.write_tla, earlier)
        for name in names:
            print(printable(Path(args.write_tla, name)))
        return 0
    with common.stdout_kept_clean():
        result = api.check(
            protocols,
            engine=args.engine,
            reduce=not args.no_reduction,
            baseline=args.baseline,
            **options,
        )
    return common.emit(result, args)
