"""`notifysim capacity`: how many times its load a workload can grow."""

from __future__ import annotations

import sys

from sim.cli import common

_DESCRIPTION = """\
Find the highest `speed` that each protocol carries, with its range, for a
scenario from `diagnose` or `import`, or one whose loops have a `rate`. A speed
is carried if nothing fails, no backlog or queue grows, and delivery's 99th
percentile is within --p99."""
_EPILOG = """\
examples:
  notifysim capacity mine/scenario.yaml --out mine/capacity
  notifysim capacity mine/scenario.yaml --p99 20ms --set cores=16 --no-remedies
  notifysim capacity mine/scenario.yaml --require 2"""


def main(argv: list[str]) -> int:
    parser = common.parser("capacity", _DESCRIPTION, _EPILOG)
    add = parser.add_argument
    add("scenario", metavar="SCENARIO", help="a YAML file, or the name of a bundled scenario")
    add("--p99", metavar="DURATION", default="100ms", help="the limit for delivery (default 100ms)")
    add(
        "--protocol",
        metavar="NAME",
        action="append",
        default=[],
        help="try this in place of the file's protocols (repeatable)",
    )
    add(
        "--set",
        metavar="KEY.PATH=VALUE",
        action="append",
        default=[],
        help="replace a value of the file (repeatable)",
    )
    add(
        "--require",
        metavar="SPEED",
        type=float,
        help="exit 1 unless this speed is carried at the low end of the range",
    )
    add("--seed", metavar="N", type=int, help="replace the file's seed")
    add(
        "--no-remedies",
        dest="remedies",
        action="store_false",
        help="do not also try version 19, batching, a faster flush and more cores",
    )
    common.add_output(parser)
    common.add_plugin(parser)
    common.add_workers(parser)
    args = parser.parse_args(argv)
    common.load_plugins(args)

    from sim.api.capacity import capacity
    from sim.scenario.overrides import read_assignment

    with common.stdout_kept_clean():
        result = capacity(
            args.scenario,
            p99=args.p99,
            protocols=common.protocols(args.protocol),
            overrides=dict(map(read_assignment, args.set)),
            seed=args.seed,
            remedies=args.remedies,
            require=args.require,
            jobs=args.jobs,
            scheduler=args.scheduler,
            progress=True,
        )
    status = common.emit(result, args)
    if not (args.out or args.json):
        print("With --out DIR it also draws latency against load.", file=sys.stderr)
    return status
