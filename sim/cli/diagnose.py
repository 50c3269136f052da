"""`notifysim diagnose`: whether LISTEN/NOTIFY is in trouble on a running server."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path

from sim.base.text import printable
from sim.cli import common

_DESCRIPTION = """\
Watch a running PostgreSQL 14 to 19, and say whether LISTEN/NOTIFY is in trouble,
why, and what to do. It needs only pg_monitor, changes no setting and writes to
no table. On the server's own host it also sees the cores and the clients."""
_EPILOG = """\
examples:
  notifysim diagnose 'host=db dbname=app user=monitor' --out app
  notifysim capacity app/scenario.yaml

exit status: 0 nothing found; 1 a finding; 2 bad input, or no connection;
3 no verdict"""


def main(argv: list[str]) -> int:
    parser = common.parser("diagnose", _DESCRIPTION, _EPILOG)
    add = parser.add_argument
    # Words that the shell has split are joined, since argparse would print a stray password.
    add("conninfo", metavar="CONNINFO", nargs="+", help="whatever libpq takes; '' for its defaults")
    add("--for", dest="duration", default="30s", help="how long to watch (default 30s)")
    add(
        "--log",
        metavar="FILE",
        action="append",
        default=[],
        help="a log of the same server, for its channels and incidents (repeatable)",
    )
    add("--cores", metavar="N", type=common.positive, help="of a server on another host")
    common.add_output(parser)
    parser.set_defaults(plugin=[])
    args = parser.parse_intermixed_args(argv)
    common.load_plugins(args)

    from sim.api.diagnosis import diagnose

    conninfo = " ".join(args.conninfo)
    result = diagnose(
        conninfo, duration=args.duration, logs=args.log, cores=args.cores, progress=True
    )
    status = common.emit(result, args)
    if not args.json:
        scenario = shlex.quote(str(Path(args.out or "DIR", "scenario.yaml")))
        first = "" if args.out else "add --out DIR, then "
        hint = f"To see how much more it can take, {first}run: python -m sim capacity {scenario}"
        print(printable(hint), file=sys.stderr)
    return status
