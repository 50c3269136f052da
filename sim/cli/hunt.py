"""`hunt`: search schedules with Hypothesis."""

from __future__ import annotations

from sim.api import searching as api
from sim.cli import common, searching
from sim.search.hunt import EXAMPLES


def main(argv: list[str]) -> int:
    parser = common.parser(
        "hunt",
        "Search random schedules, beyond TLC's bounds, and shrink those that fail.\n"
        "It needs no Java. It is not exhaustive, so it never says that a property holds.",
        "example:\n  python -m sim hunt pg19-landed --situation joining",
    )
    searching.add_flags(parser, None)
    parser.add_argument("--seed", metavar="N", type=int, default=1, help="(default: 1)")
    parser.add_argument(
        "--examples",
        metavar="N",
        type=common.positive,
        default=EXAMPLES,
        help=f"schedules to try in each situation (default: {EXAMPLES})",
    )
    args = parser.parse_intermixed_args(argv)
    common.load_plugins(args)
    protocols = args.protocols + args.protocol
    with common.stdout_kept_clean():
        result = api.hunt(
            protocols, seed=args.seed, examples=args.examples, **searching.options(args)
        )
    return common.emit(result, args)
