"""Check every aio and csn model against the verdicts in models/tlc/{aio,csn}/manifest.json."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.base.errors import NoVerdict
from sim.base.files import bundled, read_json, write_atomically
from sim.neighbours import mechanisms
from sim.neighbours.mechanism import Mechanism, Model
from sim.neighbours.search import configuration, survey

Row = dict[str, Any]


def folder(mechanism: Mechanism) -> Path:
    return bundled("models", "tlc", mechanism.name)


def models(mechanism: Mechanism) -> list[Model]:
    return [mechanism.model(p, s, {}) for p in mechanism.designs for s in mechanism.situations]


def load(mechanism: Mechanism) -> list[Row]:
    return list(read_json(folder(mechanism) / "manifest.json")["models"])


def config_file(model: Model) -> Path:
    return folder(model.mechanism) / model.protocol.name / f"{model.situation}.cfg"


def plain_config(model: Model) -> str:
    """For TLC without notifysim: every property by name, stopping at the first violation."""
    mechanism = model.mechanism
    heading = f"\\* Written by sim.neighbours.manifest; use it with ../{mechanism.module}.tla.\n"
    return heading + configuration(
        model,
        "SPECIFICATION MCSpec",
        "VIEW view",
        "CHECK_DEADLOCK FALSE",
        f"INVARIANTS TypeOK {' '.join(mechanism.properties)}",
    )


def row_of(check: dict[str, Any]) -> Row:
    if "no_verdict" in check:
        raise NoVerdict(f"{check['protocol']} in {check['situation']}: {check['no_verdict']}")
    kept = ("protocol", "situation", "bounds", "states", "properties", "reached")
    lengths = {name: len(trace["steps"]) for name, trace in check["counterexamples"].items()}
    return {name: check[name] for name in kept} | {"trace_steps": lengths}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m sim.neighbours.manifest", description=__doc__)
    parser.add_argument("--update", action="store_true", help="accept what TLC finds today")
    update = parser.parse_args(argv).update
    status = 0
    for name, mechanism in mechanisms().items():
        work = [partial(survey, model) for model in models(mechanism)]
        rows = list(map(row_of, run_jobs(name, work, progress=True)))
        if update:
            lines = ",\n".join(f" {json.dumps(row)}" for row in rows)  # so that a diff reads well
            text = f'{{"format": 1, "models": [\n{lines}\n]}}\n'
            write_atomically(folder(mechanism) / "manifest.json", text)
            for model in models(mechanism):
                write_atomically(config_file(model), plain_config(model))
        changed = [row for row in rows if row not in load(mechanism)]
        for row in changed:
            print(f"{row['protocol']} in {row['situation']} is now {json.dumps(row)}")
        print(f"{name}: {len(rows) - len(changed)} of {len(rows)} models are as expected")
        status |= bool(changed)
    return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except NoVerdict as error:
        print(f"no verdict: {error}", file=sys.stderr)
        sys.exit(3)
