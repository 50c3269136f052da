"""`notifysim calibrate`: a cost profile of this machine."""

from __future__ import annotations

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TypedDict

from sim.base.errors import InputError
from sim.base.files import write_atomically
from sim.base.progress import progress
from sim.base.text import grid, printable
from sim.cli import common

_DESCRIPTION = """\
Time small workloads on a throw-away server and fit a cost profile to them.
It takes a few minutes, during which the machine should be otherwise idle."""
_EPILOG = """\
example:
  notifysim calibrate --server /usr/lib/postgresql/18/bin --out mine.yaml
  notifysim scenario.yaml --set profile=mine.yaml

The cluster lives in TMPDIR, so that is the disk whose WAL flush is measured."""
_HEADER = "# Made by `notifysim calibrate`. Use it with `profile: THIS_FILE` in a scenario.\n"


class _Row(TypedDict):
    workload: str
    use: str
    measured: list[float]
    simulated: float
    error: float


def main(argv: list[str]) -> int:
    parser = common.parser("calibrate", _DESCRIPTION, _EPILOG)
    parser.add_argument("--server", metavar="BIN_DIR", required=True, help="PostgreSQL's programs")
    parser.add_argument(
        "--out", metavar="FILE", help="the profile to write (default: a new calibrated.yaml)"
    )
    parser.add_argument(
        "--rounds",
        metavar="N",
        type=common.positive,
        default=3,
        help="timings of each (default: 3)",
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    args = parser.parse_args(argv)
    out = _destination(args.out)

    from sim.base.executor import local_cores
    from sim.notify.timed.profile import Error
    from sim.server import Cluster
    from sim.server.calibrate import probes
    from sim.server.calibrate.fitting import fit_profile, predict
    from sim.server.calibrate.machine import uncalibrated
    from sim.server.calibrate.timing import time_probes

    stages, checks = probes.stages(local_cores()), probes.checks()
    every = [*probes.of(stages), *checks]
    with Cluster(args.server) as cluster:
        build = cluster.build
        with progress(len(every) * args.rounds, "timing") as tick:
            timed = time_probes(cluster, every, args.rounds, tick)
    rates = {probe: median(each) for probe, each in timed.items()}

    profile = uncalibrated(out.stem, build.version)
    with progress(len(stages), "fitting") as tick:
        profile = fit_profile(profile, stages, rates, build.protocol, tick)

    rows: list[_Row] = []
    for probe in every:
        simulated = predict(probe, profile, build.protocol, rates[probe])
        rows.append(
            {
                "workload": probe.name,
                "use": "predict" if probe in checks else "fit",
                "measured": timed[probe],
                "simulated": simulated,
                "error": round(simulated / rates[probe] - 1, 4),
            }
        )
    profile = replace(profile, error=Error.of([r["error"] for r in rows if r["use"] == "predict"]))
    write_atomically(out, _HEADER + profile.text())
    document = {"format": 1, "profile": str(out), "costs_ns": profile.costs.flat(), "rows": rows}
    print(json.dumps(document, indent=1) if args.json else _table(rows))
    if max(max(each) / min(each) for each in timed.values()) > 2:
        print("Some timings differ by over 2x. Was the machine busy?", file=sys.stderr)
    print(f"Saved; use it with --set profile={printable(out)}", file=sys.stderr)
    return 0


def _destination(given: str | None) -> Path:
    """Checked first, as it is written last. Only a file that was asked for is replaced."""
    if given is None:
        names = ("calibrated.yaml", *(f"calibrated-{n}.yaml" for n in range(2, 1000)))
        given = next((name for name in names if not os.path.lexists(name)), "")
    out = Path(given)
    if os.path.isdir(out) or not out.suffix:
        out = out / "calibrated.yaml"
    nearest = next(each for each in out.absolute().parents if os.path.lexists(each))
    if not given or os.path.isdir(out) or not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError("--out needs a file that can be written", given or None)
    return out


def _table(rows: list[_Row]) -> str:
    cells = [
        [
            row["workload"],
            f"{median(row['measured']):,.0f}",
            f"{(max(row['measured']) - min(row['measured'])) / median(row['measured']):.0%}",
            f"{row['simulated']:,.0f}",
            f"{row['error']:+.0%}",
            row["use"],
        ]
        for row in rows
    ]
    headings = ["workload", "measured\ntxn/s", "spread", "simulated\ntxn/s", "error", "use"]
    return "\n".join(grid(headings, cells, {0, 5}))
