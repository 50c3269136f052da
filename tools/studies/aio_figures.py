"""The published ring sweep beside the simulated one, and the fit of the costs.

python -m tools.studies aio-figures [--fit] [--set KEY=VALUE]...
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from math import log
from typing import Any

from sim.api.simulation import run
from sim.base.errors import InputError
from sim.base.text import grid
from sim.notify.timed.fit import fit
from sim.scenario.overrides import read_assignment

#: From a pgsql-hackers mail of September 2025: 32 backends and 3 workers, by size of the ring.
#: It ran both protocols with 64, and they were alike.
PUBLISHED = {
    16: {"transactions_per_s": 28.0},
    64: {"transactions_per_s": 24.0, "backend_cpu": 0.5, "worker_cpu": 1.0},
    512: {"transactions_per_s": 17.0, "backend_cpu": 0.2, "worker_cpu": 1.0},
}
FIT_RING = 64
FIT_ON = ("transactions_per_s", "backend_cpu")
#: Where the fit starts, in ns. The figures cannot tell `read` from `completion`.
_KNOBS = ({"read": 15_000, "completion": 15_000}, {"scan": 50_000})


def fit_costs(overrides: Mapping[str, Any], rounds: int = 4) -> dict[str, str]:
    """As overrides. They come from idle-mask with the ring of 64, and nothing else."""

    def costs(factors: Sequence[float]) -> dict[str, str]:
        return {
            f"costs.{name}": f"{max(0.1, start * factor / 1000):.1f}us"
            for knob, factor in zip(_KNOBS, factors, strict=True)
            for name, start in knob.items()
        }

    def errors(factors: Sequence[float]) -> list[float]:
        changes = {**overrides, **costs(factors), "ring": FIT_RING}
        totals = run("aio-ring", protocols=["idle-mask"], overrides=changes, jobs=1).runs[0][
            "totals"
        ]
        return [log(max(totals[key], 1e-9) / PUBLISHED[FIT_RING][key]) for key in FIT_ON]

    return costs(fit(lambda many: list(map(errors, many)), len(_KNOBS), rounds=rounds)[0])


def compare(overrides: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each protocol and published figure."""
    rows = []
    for each in run("aio-ring", overrides=overrides, jobs=1).runs:
        ring = each["parameters"].get("ring", overrides.get("ring", 0))
        for key, published in PUBLISHED.get(ring, {}).items():
            fitted = (each["protocol"], ring) == ("idle-mask", FIT_RING) and key in FIT_ON
            rows.append(
                {
                    "ring": ring,
                    "protocol": each["protocol"],
                    "figure": key,
                    "published": published,
                    "simulated": each["totals"][key],
                    "error": each["totals"][key] / published - 1,
                    "use": "fitted" if fitted else "predicted",
                }
            )
    return rows


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tools.studies aio-figures", description=__doc__
    )
    parser.add_argument("--fit", action="store_true", help="fit the costs afresh, and use those")
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[])
    args = parser.parse_args(argv)
    try:
        overrides = dict(map(read_assignment, args.set))
        if args.fit:
            overrides |= (costs := fit_costs(overrides))
            print(*(f"{key}: {value}" for key, value in costs.items()), "", sep="\n")
        rows = compare(overrides)
    except InputError as error:
        parser.error(str(error))
    forms = {"ring": "", "protocol": "", "figure": "", "published": ".3g", "simulated": ".3g"}
    forms |= {"error": "+.0%", "use": ""}
    cells = [[format(row[key], form) for key, form in forms.items()] for row in rows]
    print(*grid(list(forms), cells, left={1, 2, 6}), sep="\n")
