"""The CPU time of `capacity` on the sizing guide's log, remedies included, beside another checkout.

    python benchmarks/capacity.py OTHER_CHECKOUT

Exits 1 below the target, which is against 994cf0f. The machine should be otherwise idle.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = 5


def seconds(checkout: Path) -> float:
    def run(*arguments: str) -> None:
        environment = os.environ | {"PYTHONPATH": str(checkout)}
        command = [sys.executable, "-m", "sim", *arguments]
        subprocess.run(command, cwd=checkout, env=environment, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        run("import", "examples/shop.log.gz", "--out", folder)
        scenario = shutil.copy(checkout / "examples/shop.yaml", Path(folder, "scenario.yaml"))
        before = os.times().children_user
        run("capacity", str(scenario), "--jobs", "1")
        return os.times().children_user - before


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    theirs, ours = seconds(parser.parse_args().other.resolve()), seconds(ROOT)
    print(f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.1f}x, target {TARGET}x")
    return int(theirs / ours < TARGET)


if __name__ == "__main__":
    sys.exit(main())
