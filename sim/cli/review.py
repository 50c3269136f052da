"""`review`: is a patched build worse than its base?"""

from __future__ import annotations

from sim.api.review import EXAMPLES, review
from sim.cli import common, searching, stepping


def main(argv: list[str]) -> int:
    parser = common.parser(
        "review",
        "Run the same races, scripts and benchmarks on two builds of PostgreSQL, and\n"
        "report what the patched one has made worse. It needs no model.\n"
        "Exits 1 for a new fault or a clearly higher cost, and 3 if it found neither\n"
        "but could not see into a build.",
        "example:\n  python -m sim review ~/pg-master/bin ~/pg-patched/bin --out review",
    )
    parser.add_argument("base", metavar="BASE_BIN_DIR", help="the directory of postgres and initdb")
    parser.add_argument("patched", metavar="PATCHED_BIN_DIR", help="the same, with the patch")
    parser.add_argument("--seed", metavar="N", type=int, default=1, help="(default: 1)")
    parser.add_argument(
        "--examples",
        metavar="N",
        type=common.positive,
        default=EXAMPLES,
        help=f"random schedules; the other parts grow with them (default: {EXAMPLES})",
    )
    parser.add_argument(
        "--time-limit", metavar="SECONDS", type=searching.seconds, help="shorten every part alike"
    )
    parser.add_argument("--fail-fast", action="store_true", help="stop at the first new fault")
    stepping.add_setting(parser, "the patched server")
    common.add_output(parser)
    common.add_workers(parser)
    parser.set_defaults(plugin=[])
    args = parser.parse_args(argv)
    common.load_plugins(args)
    with common.stdout_kept_clean():
        result = review(
            args.base,
            args.patched,
            seed=args.seed,
            examples=args.examples,
            settings=dict(args.setting),
            time_limit=args.time_limit,
            fail_fast=args.fail_fast,
            jobs=args.jobs,
            scheduler=args.scheduler,
            progress=True,
        )
    return common.emit(result, args)
