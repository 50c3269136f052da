"""Flags that `hunt` and `replay` share for stepping a real server."""

from __future__ import annotations

import argparse
import re

from sim.base.errors import InputError


def add_flags(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--server", metavar="BIN_DIR", help=f"{purpose} (Linux on x86-64)")
    add_setting(parser, "that server")


def add_setting(parser: argparse.ArgumentParser, server: str) -> None:
    parser.add_argument(
        "--setting",
        metavar="NAME=VALUE",
        type=_setting,
        action="append",
        default=[],
        help=f"start {server} with it, such as to turn a patch on (repeatable)",
    )


def settings(args: argparse.Namespace) -> dict[str, str]:
    if args.setting and args.server is None:
        raise InputError("--setting needs --server")
    return dict(args.setting)


def _setting(text: str) -> tuple[str, str]:
    if not (match := re.fullmatch(r"\s*([\w.]+)\s*=\s*(.*?)\s*", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    return match[1].lower(), match[2]
