"""Flags that `check` and `hunt` share."""

from __future__ import annotations

import argparse
from dataclasses import fields
from typing import TypedDict

from sim.base.errors import InputError
from sim.base.units import parse_duration
from sim.cli import common
from sim.core.mechanism import mechanisms


def add_flags(parser: argparse.ArgumentParser, time_limit: float | None) -> None:
    known = "; ".join(
        f"for {name}: {', '.join(each.situations)}" for name, each in mechanisms().items()
    )
    parser.add_argument(
        "protocols",
        metavar="PROTOCOL",
        nargs="*",
        help="a name from `list`, a variant such as pg19:writer_lock=append, or a scenario's file",
    )
    parser.add_argument(
        "--protocol", metavar="NAME", action="append", default=[], help="the same, as a flag"
    )
    parser.add_argument(
        "--situation",
        metavar="NAME",
        action="append",
        default=[],
        help=f"{known}; or a YAML file of your own (repeatable; default: all)",
    )
    parser.add_argument(
        "--time-limit",
        metavar="SECONDS",
        type=seconds,
        default=time_limit,
        help="for each model" + (f" (default: {time_limit:g})" if time_limit else ""),
    )
    parser.add_argument(
        "--baseline", metavar="NAME", help="count only what fails where this protocol does not"
    )
    parser.add_argument(
        "--fail-fast", action="store_true", help="stop at the first violation, or regression"
    )
    common.add_output(parser)
    common.add_plugin(parser)
    common.add_workers(parser)
    bounds = parser.add_argument_group("bounds (each situation has its own defaults)")
    for name, text in _bounds().items():
        bounds.add_argument(f"--{name.replace('_', '-')}", metavar="N", type=int, help=text)


def _bounds() -> dict[str, str]:
    """Every model's bounds with their help. Some names serve two models."""
    texts: dict[str, list[str]] = {}
    for model, mechanism in mechanisms().items():
        for each in fields(mechanism.bounds):
            texts.setdefault(each.name, []).append(f"{model}: {each.metadata['help']}")
    return {name: "; ".join(parts) for name, parts in texts.items()}


def seconds(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        try:
            return parse_duration(text) / 1e9
        except InputError as error:
            raise argparse.ArgumentTypeError(error.cause) from None


class Options(TypedDict):
    """The keywords that every search takes, of a model or of a server."""

    situations: list[str]
    bounds: dict[str, int]
    time_limit: float | None
    fail_fast: bool
    jobs: int | None
    scheduler: str | None
    progress: bool


def options(args: argparse.Namespace) -> Options:
    given = {name: getattr(args, name, None) for name in _bounds()}
    return {
        "situations": args.situation,
        "bounds": {name: value for name, value in given.items() if value is not None},
        "time_limit": args.time_limit,
        "fail_fast": args.fail_fast,
        "jobs": args.jobs,
        "scheduler": args.scheduler,
        "progress": True,
    }
