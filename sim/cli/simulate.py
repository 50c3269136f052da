"""`notifysim SCENARIO`: the command with no name."""

from __future__ import annotations

import argparse
import sys
from difflib import get_close_matches
from os.path import exists

from sim.base.errors import InputError
from sim.base.version import __version__
from sim.cli import BAD_INPUT, COMMANDS, common

_DESCRIPTION = """\
Simulate PostgreSQL's LISTEN/NOTIFY queue under several protocols, compare them,
and check that none loses, repeats or reorders a notification."""
_EPILOG = """\
other commands, each with its own --help:
{commands}

examples:
  notifysim scenario.yaml
  notifysim scenario.yaml --protocol pg18 --protocol pg19:cleanup_delay=8
  notifysim scenario.yaml --set sessions.idle.count=500 --out out

exit status: 0 no violation; 1 a violation, or the server and the model disagree
on a script; 2 bad input; 3 no verdict"""


def _parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  {name:<11}{job}" for name, job in COMMANDS.items())
    parser = common.parser("notifysim", _DESCRIPTION, _EPILOG.format(commands=commands))
    parser.usage = "notifysim SCENARIO [options]\n       notifysim COMMAND [options]"
    parser.add_argument(
        "scenario", metavar="SCENARIO", help="a YAML file, or the name of a bundled scenario"
    )
    parser.add_argument(
        "--protocol",
        metavar="NAME",
        action="append",
        help="run this in place of the file's protocols: a name, NAME:KEY=VALUE,... or all "
        "(repeatable)",
    )
    parser.add_argument(
        "--set",
        metavar="KEY.PATH=VALUE",
        action="append",
        default=[],
        help="replace a value of the file (repeatable)",
    )
    parser.add_argument("--seed", metavar="N", type=int, help="replace the file's seed")
    common.add_output(parser)
    parser.add_argument(
        "--server",
        metavar="BIN_DIR",
        help="also run on a throw-away cluster of this PostgreSQL, and compare it with the "
        "model of its version or with --protocol",
    )
    common.add_plugin(parser)
    common.add_workers(parser)
    parser.add_argument("--version", action="version", version=f"notifysim {__version__}")
    return parser


def main(argv: list[str]) -> int:
    parser = _parser()
    if not argv:
        parser.print_help(sys.stderr)
        return BAD_INPUT
    _refuse_misspelt_command(argv[0])
    args = parser.parse_args(argv)
    common.load_plugins(args)

    from sim.api.simulation import simulate
    from sim.scenario.overrides import read_assignment

    with common.stdout_kept_clean():
        result = simulate(
            args.scenario,
            protocols=common.protocols(args.protocol or ()),
            overrides=dict(map(read_assignment, args.set)),
            seed=args.seed,
            jobs=args.jobs,
            scheduler=args.scheduler,
            server=args.server,
            resume_in=args.out,
            progress=True,
        )
    return common.emit(result, args)


def _refuse_misspelt_command(word: str) -> None:
    close = get_close_matches(word.lower(), COMMANDS, 1, 0.75)
    if close and word.isalpha() and not exists(word):
        raise InputError(f"no command or scenario {word!r}; did you mean {close[0]!r}?")
