"""The expected verdicts in models/tlc/manifest.json: checking them, and showing them.

`python -m sim.studies verdicts` checks every model and writes results/verdicts.md.
"""

from __future__ import annotations

import argparse
import json
from functools import partial
from pathlib import Path
from typing import Any

from sim.base.errors import NoVerdict
from sim.base.files import bundled, read_json, write_atomically
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.protocols.registry import resolve
from sim.notify.situations import SITUATIONS, Model
from sim.notify.spec import plain_config
from sim.report.summary import bounds_text, verdicts
from sim.search.survey import survey
from sim.studies import markdown

Row = dict[str, Any]
FOLDER = bundled("models", "tlc")
#: Events whose absence would make a pass empty, beside each step of the machine.
RARE = ("Truncate", "DirectAdvancement", "StopsAtRunning", "QueueFull")


def load() -> dict[str, Any]:
    manifest: dict[str, Any] = read_json(FOLDER / "manifest.json")
    return manifest


def key(row: Row) -> str:
    changes = [f"{name}={value}" for name, value in row.get("changes", {}).items()]
    return "/".join([row["protocol"], row["situation"], *changes])


def model_of(row: Row) -> Model:
    return Model.of(resolve(row["protocol"]), row["situation"], **row.get("changes", {}))


def failing(row: Row) -> list[str]:
    return [name for name, verdict in verdicts(row).items() if verdict == "violated"]


def measure(row: Row) -> Row:
    """The row as TLC fills it in today."""
    check = survey(model_of(row))
    if "no_verdict" in check:
        raise NoVerdict(f"{key(row)}: {check['no_verdict']}")
    traces = check["counterexamples"] | check["claim_counterexamples"]
    return {
        **{name: row[name] for name in ("protocol", "situation", "changes", "why") if name in row},
        **{name: check[name] for name in ("bounds", "states", "properties", "claims")},
        "trace_steps": {name: len(trace["steps"]) for name, trace in traces.items()},
        "reached": check["reached"],
    }


def plain_configs() -> dict[Path, str]:
    return {
        FOLDER / protocol.name / f"{name}.cfg": plain_config(Model.of(protocol, name))
        for protocol in BUNDLED
        for name in SITUATIONS
    }


def verdicts_page(manifest: dict[str, Any]) -> str:
    rows = {key(row): row for row in manifest["models"]}

    def cell(row: Row) -> str:
        names = [f"**{n}**" if n in row["properties"] else f"*{n}*" for n in failing(row)]
        return "<br>".join(names) or "holds"

    def matrix(show: Any) -> list[list[Any]]:
        return [
            [f"`{p.name}`", p.evidence, *(show(rows[f"{p.name}/{s}"]) for s in SITUATIONS)]
            for p in BUNDLED
        ]

    headings = ["Protocol", "Evidence", *SITUATIONS]
    events = sorted({name for row in rows.values() for name in row["reached"]})
    reached = {name: [k for k, row in rows.items() if name in row["reached"]] for name in events}
    return markdown.page(
        "TLC's verdicts",
        "python -m sim.studies verdicts",
        "A cell names what fails: one of the eight **properties**, or *refinement or a liveness "
        'claim*. "holds" means that all eleven do, within the bounds below.',
        markdown.table(headings, matrix(cell)),
        "## Bounds",
        markdown.table(
            ["Situation", "Bounds"], [[s, bounds_text(rows[f"pg18/{s}"])] for s in SITUATIONS]
        ),
        "## Variants",
        markdown.table(
            ["Protocol", "Situation", "What it tries", "Fails", "Bounds", "States"],
            [
                [
                    f"`{r['protocol']}`",
                    r["situation"],
                    r["why"],
                    cell(r),
                    bounds_text(r),
                    r["states"],
                ]
                for r in manifest["variants"]
            ],
        ),
        "## Distinct states",
        markdown.table(headings, matrix(lambda row: row["states"])),
        "## What the searches reach",
        markdown.table(
            ["Step or event", "Models that reach it", "For one"],
            [[name, len(found), f"`{found[0]}`"] for name, found in reached.items()],
        ),
    )


def _save(manifest: dict[str, Any]) -> None:
    """A line per model, so that a diff shows which verdicts changed."""
    parts = []
    for name, value in manifest.items():
        text = json.dumps(value)
        if isinstance(value, list):
            text = "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in value) + "\n ]"
        parts.append(f' "{name}": {text}')
    write_atomically(FOLDER / "manifest.json", "{\n" + ",\n".join(parts) + "\n}\n")


def main(argv: list[str] | None = None) -> int:
    from sim.api.searching import run_jobs

    parser = argparse.ArgumentParser(prog="python -m sim.studies verdicts", description=__doc__)
    parser.add_argument("--update", action="store_true", help="accept what TLC finds today")
    parser.add_argument("--subset", help="check only the models of this subset, such as ci")
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR")
    args = parser.parse_args(argv)

    manifest = load()
    expected = {key(row): row for row in manifest["models"] + manifest["variants"]}
    if args.subset and (args.update or args.subset not in manifest["subsets"]):
        parser.error(f"--subset takes one of {', '.join(manifest['subsets'])}, and no --update")
    rows = [{"protocol": p.name, "situation": s} for p in BUNDLED for s in SITUATIONS]
    rows += manifest["variants"]
    if args.subset:
        rows = [row for row in rows if key(row) in manifest["subsets"][args.subset]]
    found = run_jobs("manifest", [partial(measure, row) for row in rows], progress=True)

    changed = [row for row in found if row != expected.get(key(row))]
    for row in changed:
        print(f"{key(row)}: now {row['states']:,} states, failing {failing(row) or 'nothing'}")
    print(f"{len(found) - len(changed)} of {len(found)} models are as the manifest expects")
    if not args.subset:
        manifest["models"] = [row for row in found if "why" not in row]
        manifest["variants"] = [row for row in found if "why" in row]
        if args.update:
            _save(manifest)
            for path, text in plain_configs().items():
                write_atomically(path, text)
        write_atomically(args.results / "verdicts.md", verdicts_page(manifest))
    return 1 if changed and not args.update else 0
