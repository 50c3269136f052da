"""Remake results/, or some of its parts."""

from __future__ import annotations

import subprocess
import sys
import time

from sim.base.errors import unknown
from tools.studies import parser_of

# Verdicts come first, because the charts mark protocols by them.
DEFAULT = (
    "verdicts", "wakeups", "calibration", "race", "watermark", "writer-lock", "advancing-till",
    "hybrid-cases", "state-graphs", "hunts",
)  # fmt: skip
ON_REQUEST = ("wrong-rules", "races", "deep-bounds")


def main(argv: list[str]) -> int:
    parser = parser_of("results", __doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"any of {', '.join(DEFAULT)} (the default), and {', '.join(ON_REQUEST)}",
    )
    args = parser.parse_args(argv)
    for part in args.parts:
        if part not in (*DEFAULT, *ON_REQUEST):
            parser.error(unknown("part", part, (*DEFAULT, *ON_REQUEST)))

    worst = 0
    for part in args.parts or DEFAULT:
        began = time.monotonic()
        command = [sys.executable, "-m", "tools.studies", part, f"--results={args.results}"]
        status = subprocess.run(command, check=False).returncode
        outcome = f"FAILED with status {status}" if status else "done"
        print(f"{part}: {outcome} after {time.monotonic() - began:.0f} s", flush=True)
        worst = max(worst, status if status >= 0 else 3)
    return worst
