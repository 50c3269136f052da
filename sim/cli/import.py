"""`notifysim import`: a scenario from a server's logs, or with effects as a server shows them."""

from __future__ import annotations

import argparse
import json
import shlex
import sys

from sim.base.errors import InputError
from sim.base.text import printable
from sim.cli import common

_DESCRIPTION = """\
Say what went wrong with LISTEN and NOTIFY in a PostgreSQL server's logs, and
write DIR/scenario.yaml, which replays their traffic. It reads stderr, csvlog
and jsonlog, also compressed or from a container, syslog or a cloud's export.
It keeps names and sizes, and no payload or SQL text.

With --server, take a scenario that has a `schema`, run it on a throw-away
server, and write it with the `effects` that were observed there."""
_EPILOG = """\
examples:
  notifysim import postgresql-*.log --out mine
  notifysim import postgresql.json.gz --busiest 60s --anonymize --out mine
  docker compose logs db 2>&1 | notifysim import - --out mine
  notifysim import scenario.yaml --server /usr/lib/postgresql/18/bin --out observed"""
_OF_LOGS = {
    "prefix": "--prefix", "effects": "--effects", "anonymize": "--anonymize", "start": "--from",
    "end": "--to", "busiest": "--busiest",
}  # fmt: skip


def _parser() -> argparse.ArgumentParser:
    parser = common.parser("import", _DESCRIPTION, _EPILOG)
    add = parser.add_argument
    add("logs", metavar="LOG", nargs="*", help="log files, in any order; - is standard input")
    add("--out", metavar="DIR", required=True, help="where to write the scenario and a report")
    add(
        "--prefix",
        metavar="LOG_LINE_PREFIX",
        help="of a stderr log, if its fields cannot be told by their looks",
    )
    add("--effects", metavar="FILE", help="a YAML file whose `effects` say what functions do")
    add("--anonymize", action="store_true", help="rename channels, users and databases")
    add(
        "--from",
        dest="start",
        metavar="TIME",
        help="'2026-03-01 14:30:00' or 14:30 by the log's clock, or 90s into its traffic",
    )
    add("--to", dest="end", metavar="TIME", help="where the window ends, written as for --from")
    add("--busiest", metavar="DURATION", help="the period with the most notifications, as 60s")
    add("--server", metavar="BIN_DIR", help="observe a scenario's effects on this PostgreSQL")
    add("--json", action="store_true", help="print what was found as JSON")
    parser.set_defaults(plugin=[])
    return parser


def main(argv: list[str]) -> int:
    args = _parser().parse_intermixed_args(argv)
    common.load_plugins(args)
    if args.server is not None:
        return _observe(args)
    if not args.logs and sys.stdin.isatty():
        raise InputError("give the log files, or pipe a log into this command")
    for name in args.logs:
        if name.lower().endswith((".yaml", ".yml")):
            raise InputError("to observe a scenario's effects, add --server BIN_DIR", name)

    from sim.api.importing import import_logs

    options = {name: getattr(args, name) for name in _OF_LOGS}
    imported = import_logs(args.logs or ["-"], args.out, **options)
    common.saved(args.out, imported.earlier)
    if args.json:
        print(imported.to_json())
    elif not imported.data["transactions"]:
        print(imported)
    else:
        path = printable(shlex.quote(str(imported.scenario)))
        print(f"{imported}\n\nNext\n  notifysim {path}\n  notifysim capacity {path}")
    return 0


def _observe(args: argparse.Namespace) -> int:
    if len(args.logs) != 1:
        raise InputError("--server takes one scenario, and no logs")
    for name, flag in _OF_LOGS.items():
        if getattr(args, name):
            raise InputError(f"{flag} is for logs; it means nothing with --server")

    from sim.api.observation import observe

    with common.stdout_kept_clean():
        observed = observe(args.logs[0], server=args.server, out=args.out)
    if observed.earlier:
        common.saved(args.out, observed.earlier)
    data = {"format": 1, "scenario": str(observed.path), "effects": observed.effects}
    print(json.dumps(data, indent=2) if args.json else observed.summary)
    return 0
