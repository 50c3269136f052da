"""Keeping an earlier `python -m sim.X` working."""

from __future__ import annotations

import runpy
import sys


def forward(*words: str) -> None:
    """Run `python -m sim.studies WORDS` with this command's arguments, and exit as it does."""
    sys.argv[1:1] = words
    runpy.run_module("sim.studies", run_name="__main__")
