"""`hunt`: search random schedules, on a protocol's model or on a real server."""

from __future__ import annotations

import argparse

from sim.api import searching as api
from sim.api.result import Result
from sim.base.errors import InputError
from sim.cli import common, searching, stepping
from sim.search.model_hunt import EXAMPLES


def main(argv: list[str]) -> int:
    parser = common.parser(
        "hunt",
        "Search random schedules, beyond TLC's bounds, and shrink those that fail.\n"
        "It needs no Java. It is not exhaustive, so it never says that a property holds.\n"
        "With --server it searches a real build, which needs no model. If a protocol is\n"
        "named too, it also reports the first step at which the two differ.",
        "examples:\n  python -m sim hunt pg19-landed --situation joining\n"
        "  python -m sim hunt --server ~/pg/bin --out found",
    )
    searching.add_flags(parser, None)
    parser.add_argument("--seed", metavar="N", type=int, default=1, help="(default: 1)")
    parser.add_argument(
        "--examples",
        metavar="N",
        type=common.positive,
        help=f"schedules to try in each situation (default: {EXAMPLES}; fewer on a server)",
    )
    stepping.add_flags(parser, "search this build, by pausing its backends")
    args = parser.parse_intermixed_args(argv)
    common.load_plugins(args)
    protocols, settings = args.protocols + args.protocol, stepping.settings(args)
    with common.stdout_kept_clean():
        if args.server is not None:
            result = _on_server(args, protocols, settings)
        else:
            examples = args.examples or EXAMPLES
            result = api.hunt(
                protocols,
                seed=args.seed,
                examples=examples,
                baseline=args.baseline,
                **searching.options(args),
            )
    return common.emit(result, args)


def _on_server(args: argparse.Namespace, protocols: list[str], settings: dict[str, str]) -> Result:
    from sim.api.stepping import EXAMPLES, hunt_server

    if args.baseline:
        raise InputError("--baseline compares two models; with --server, use --protocol")
    if len(protocols) > 1:
        raise InputError("a server is compared with one protocol at a time")
    return hunt_server(
        args.server,
        protocol=next(iter(protocols), None),
        seed=args.seed,
        examples=args.examples or EXAMPLES,
        settings=settings,
        **searching.options(args),
    )
