"""`check`: model-check with TLC."""

from __future__ import annotations

from sim.api import searching as api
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
    args = parser.parse_intermixed_args(argv)
    common.load_plugins(args)
    with common.stdout_kept_clean():
        result = api.check(
            args.protocols + args.protocol, reduce=not args.no_reduction, **searching.options(args)
        )
    return common.emit(result, args)
