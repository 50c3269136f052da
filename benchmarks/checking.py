"""The time of `check` beside that of another checkout, for the same models and verdicts.

    git worktree add ../released 6f6e64b
    python benchmarks/checking.py ../released

Both may use all cores, so the machine should be idle. Exits 1 if a verdict differs, or if the last
model takes over a third of the other's wall time.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter
from typing import Any

from sim.base.text import grid

TARGET = 3
#: The first is mostly Java's start. The target is for the last.
MODELS = (
    "direct --situation steady",
    "pg18 --situation steady --listeners 2 --channels 1",
    "pg18 --situation steady --notifiers 3",
)


def timed(checkout: Path, model: str) -> tuple[float, dict[str, Any]]:
    command = [sys.executable, "-m", "sim", "check", *model.split(), "--json"]
    before = perf_counter()
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    ran = subprocess.run(
        command, cwd=checkout, env=environment, stdout=subprocess.PIPE, check=False
    )
    seconds = perf_counter() - before
    return seconds, json.loads(ran.stdout)["checks"][0]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    checkouts = parser.parse_args().other.resolve(), Path(__file__).resolve().parents[1]
    rows, agree, ratio = [], True, 0.0
    for model in MODELS:
        (old_s, old), (new_s, new) = (timed(each, model) for each in checkouts)
        # The model itself has been corrected in what follows a read of a deleted page.
        names = ["NoTruncatedRead"] if "direct" in model else old["properties"]
        agree &= all(old["properties"][name] == new["properties"][name] for name in names)
        ratio = old_s / new_s
        states = (f"{each['states']:,}" for each in (old, new))
        rows.append([model, *states, f"{old_s:.1f}", f"{new_s:.1f}", f"{ratio:.1f}"])
    print(
        *grid(["model", "states there", "here", "seconds there", "here", "ratio"], rows, {0}),
        sep="\n",
    )
    print("The verdicts agree." if agree else "The verdicts differ.")
    return 0 if agree and ratio >= TARGET else 1


if __name__ == "__main__":
    sys.exit(main())
