"""Run generated scripts on a real server and on a model, and show the smallest that differs."""

from __future__ import annotations

import signal
import sys

from sim.base.errors import InputError, NoVerdict
from sim.base.progress import progress
from sim.base.text import plural, wrap
from sim.cli import common
from sim.core.registry import resolve
from sim.server import Cluster, side_by_side
from sim.server.reproducers.scenario import as_yaml
from tests.server.runs.crowds import crowds, without_idle_transactions
from tests.server.runs.differential import compare_scripts
from tests.server.runs.strategies import scripts
from tests.sql.spellings import spellings


def main(argv: list[str]) -> int:
    parser = common.parser("", "Run generated scripts on a real server and on a model.")
    parser.prog = "python -m tools.studies differential"
    parser.add_argument("bin_dir", metavar="BIN_DIR", help="the directory of postgres and initdb")
    parser.add_argument("--scripts", metavar="N", type=common.positive, default=100)
    parser.add_argument("--seed", metavar="N", type=int, default=1)
    parser.add_argument("--protocol", metavar="NAME", help="the model (default: the version's)")
    aim = parser.add_mutually_exclusive_group()
    aim.add_argument(
        "--spellings",
        action="store_true",
        help="aim at the SQL reader: what applications and drivers send",
    )
    aim.add_argument(
        "--crowds",
        action="store_true",
        help="aim at the channel map: up to 20 listeners, plain SQL",
    )
    parser.add_argument(
        "--no-idle-transactions",
        action="store_true",
        help="commit before another session's turn, for a build that hangs otherwise",
    )
    common.add_plugin(parser)
    args = parser.parse_args(argv)
    # Hypothesis would take SystemExit for a failure to shrink.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        common.load_plugins(args)
        cluster = Cluster(args.bin_dir)
        protocol = resolve(args.protocol or cluster.build.protocol)
        small = cluster.build.major >= 17
        strategy = crowds(small_queue=small) if args.crowds else None  # None is the general mix
        if args.spellings:
            strategy = spellings(major=cluster.build.major)
        if args.no_idle_transactions:
            plain = scripts(small_queue=small) if strategy is None else strategy
            strategy = plain.map(without_idle_transactions)
        with cluster, progress(args.scripts, "scripts") as tick:
            found = compare_scripts(
                cluster, protocol, count=args.scripts, seed=args.seed, tick=tick, strategy=strategy
            )
    except (InputError, NoVerdict) as error:
        print(error, file=sys.stderr)
        return 2 if isinstance(error, InputError) else 3
    except KeyboardInterrupt:
        return 130

    agreed = plural(len(found.agreed), "different script")
    print(f"PostgreSQL {cluster.build.version} and {protocol.name} agreed on {agreed}.")
    if bad := found.disagreement:
        print(f"They disagree on this one:\n\n{as_yaml(bad.scenario)}\n")
        print(side_by_side(bad.server_run, bad.model_run))
        for each in bad.server_run["violations"]:
            print(*wrap(f"On the server, {each['property']}: {each['message']}"), sep="\n")
        return 1
    for what, number in sorted(found.seen.items()):
        print(f"{number:>10,}  {what}")
    return 0 if len(found.agreed) == args.scripts else 3
