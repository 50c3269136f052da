"""The published scan times beside the simulated ones, and the fit of the costs.

python -m tools.studies csn-figures [--fit]
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from typing import Any

from sim.api.simulation import run
from sim.base.text import grid
from sim.csn.schema import Costs

PROTOCOLS = ("known-xids", "csn-cache4", "csn-radix")
#: Seconds per scan of 100,000 rows, by bundled scenario, from the pgsql-hackers thread
#: "CSN snapshots in hot standby" (2024-25). The last column is from a later run.
PUBLISHED = {
    "csn-few": (0.0041, 0.0040, 0.0041),
    "csn-many": (0.0042, 0.0053, 0.0042),
    "csn-wide": (0.0042, 0.17, 0.0045),
    "csn-few-subxacts": (0.0042, 0.0040, 0.0042),
    "csn-many-subxacts": (0.0073, 0.0052, 0.0042),
    "csn-wide-subxacts": (0.10, 0.22, 0.0070),
}
FIT_ON = (("csn-few", "known-xids"), ("csn-many", "csn-cache4"), ("csn-wide", "csn-cache4"))
#: Each cost, and the count in a run's totals that it is paid for.
_FITTED = {"row": "rows", "lookup": "lookups", "page_miss": "page_misses"}
_ASSUMED = {"list_search": "list_searches", "cache_probe": "cache_probes"}


def fit_costs() -> dict[str, int]:
    """In ns. A scan's time is linear in the costs, so three cells give three equations."""
    import numpy as np

    counts, times = [], []
    for scenario, protocol in FIT_ON:
        totals = run(scenario, protocols=[protocol], jobs=1).runs[0]["totals"]
        assumed = sum(getattr(Costs(), cost) * totals[key] for cost, key in _ASSUMED.items())
        counts.append([totals[key] for key in _FITTED.values()])
        times.append(1e9 * PUBLISHED[scenario][PROTOCOLS.index(protocol)] - assumed)
    solved = np.linalg.solve(np.array(counts, float), np.array(times))
    return {name: round(float(ns)) for name, ns in zip(_FITTED, solved, strict=True)}


def compare(overrides: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each cell of the published table."""
    rows = []
    for scenario, times in PUBLISHED.items():
        runs = run(scenario, protocols=PROTOCOLS, overrides=overrides, jobs=1).runs
        for each, published in zip(runs, times, strict=True):
            totals = each["totals"]
            rows.append(
                {
                    "scenario": scenario,
                    "protocol": each["protocol"],
                    "misses": totals["page_misses"],
                    "published": published,
                    "simulated": totals["seconds_per_scan"],
                    "ratio": totals["seconds_per_scan"] / published,
                    "use": "fitted" if (scenario, each["protocol"]) in FIT_ON else "predicted",
                }
            )
    return rows


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.studies csn-figures", description=__doc__
    )
    parser.add_argument("--fit", action="store_true", help="fit the costs afresh, and use those")
    overrides = {}
    if parser.parse_args(argv).fit:
        overrides = {f"costs.{name}": f"{ns}ns" for name, ns in fit_costs().items()}
        print(*(f"{key}: {value}" for key, value in overrides.items()), "", sep="\n")
    forms = {"scenario": "", "protocol": "", "misses": ",", "published": ".4f", "simulated": ".4f"}
    forms |= {"ratio": ".2f", "use": ""}
    cells = [[format(row[key], form) for key, form in forms.items()] for row in compare(overrides)]
    print(*grid(list(forms), cells, left={0, 1, 6}), sep="\n")
