"""Check every model against models/tlc/manifest.json, and write results/verdicts.md."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import call
from pathlib import Path
from typing import Any, cast

from sim.api.searching import ENGINES
from sim.base.errors import NoVerdict
from sim.base.executor import run_tasks
from sim.base.files import write_atomically
from sim.base.progress import progress
from sim.core import manifest
from sim.core.check import Check, violated
from sim.core.manifest import FOLDER, key, model_of
from sim.core.mechanism import Mechanism, mechanisms
from sim.core.protocol import BaseProtocol
from sim.core.trace import Trace
from sim.search.by_tlc import check_by_tlc
from sim.search.explore import MOST_STATES, explore
from sim.search.plain import model_files
from tools.studies import markdown, parser_of

_GIVEN = ("protocol", "situation", "changes", "why")
_FOUND = ("model", "engine", "bounds", "states", "properties", "claims", "untested", "reached")
_NARRATION = ("source", "note", "changes", "state", "reading", "sent", "cause")


def defaults() -> list[dict[str, str]]:
    return [
        {"protocol": protocol.name, "situation": name, "model": mechanism.name}
        for mechanism in mechanisms().values()
        for protocol in _published(mechanism)
        for name in _situations(mechanism)
    ]


def _published(mechanism: Mechanism) -> Sequence[BaseProtocol]:
    """A job queue's fault is published only once the library itself has shown it."""
    return mechanism.protocols[:1] if mechanism.name == "worker" else mechanism.protocols


def _situations(mechanism: Mechanism) -> list[str]:
    return [name for name, each in mechanism.situations.items() if each.exhaustive]


def measure(
    row: Mapping[str, Any], engine: str = "tlc", most_states: int = MOST_STATES
) -> tuple[Check, dict[str, Trace]]:
    """The row as a search fills it in today, and its counterexamples as bare moves."""
    model = model_of(row)
    by_tlc = engine == "tlc" and model.mechanism.spec(model)
    check = check_by_tlc(model) if by_tlc else explore(model, most_states=most_states)
    if "no_verdict" in check and not (engine == "machine" and check["states"] > most_states):
        raise NoVerdict(f"{key(row)}: {check['no_verdict']}")
    traces = check["counterexamples"] | check["claim_counterexamples"]
    filled = {name: row[name] for name in _GIVEN if name in row}
    filled |= {name: check.get(name) for name in _FOUND}
    filled["trace_steps"] = {name: len(trace["steps"]) for name, trace in traces.items()}
    filled["faults"] = {name: each["fault"] for name, each in traces.items() if "fault" in each}
    return cast(Check, filled), {
        f"{key(row)}/{name}": _bare(trace) for name, trace in traces.items()
    }


def alike(row: Check, expected: Check) -> bool:
    """Both engines must find the same."""
    return row | {"engine": ""} == expected | {"engine": ""}


def _bare(trace: Trace) -> Trace:
    steps = [{k: v for k, v in step.items() if k not in _NARRATION} for step in trace["steps"]]
    return cast(Trace, {**trace, "steps": steps})


def plain_files() -> dict[Path, str]:
    """The few models that are kept ready for plain TLC."""
    rows = {key(row): row for row in defaults()}
    models = (model_of(rows[each]) for each in manifest.load()["subsets"]["plain"])
    return {FOLDER / name: text for model in models for name, text in model_files(model).items()}


def _cut_off(row: Check) -> bool:
    return "inconclusive" in row.get("properties", {}).values()


def _cell(row: Check) -> str:
    builds = manifest.confirmed(row)
    names = [
        (f"**{name}**" if name in row["properties"] else f"*{name}*")
        + " ✓" * (name in builds)
        + (
            f" ({row['faults'][name]})"
            if name in row["faults"] and name in row["properties"]
            else ""
        )
        for name in violated(row)
    ]
    return "<br>".join(names + ["inconclusive"] * _cut_off(row)) or "holds"


def _bounds(row: Check) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in row["bounds"].items())


def _section(mechanism: Mechanism, rows: dict[str, Check]) -> Iterable[str]:
    situations = _situations(mechanism)

    def matrix(show: Callable[[Check], object]) -> str:
        cells = [
            [f"`{p.name}`", p.evidence, *(show(rows[f"{p.name}/{s}"]) for s in situations)]
            for p in _published(mechanism)
        ]
        return markdown.table(["Protocol", "Evidence", *situations], cells)

    first = [rows[f"{mechanism.default_protocols[0]}/{each}"] for each in situations]
    yield f"## Model `{mechanism.name}`"
    yield matrix(_cell)
    yield markdown.table(
        ["Situation", "Bounds", f"Not tested under `{first[0]['protocol']}`"],
        [[row["situation"], _bounds(row), ", ".join(row["untested"])] for row in first],
    )
    yield "Distinct states; *m* marks a search of the step machine, and the others are TLC's:"
    yield matrix(lambda row: f"{row['states']:,}" + " *m*" * (row["engine"] == "machine"))


def page(expected: manifest.Manifest) -> str:
    rows = {key(row): row for row in expected["models"]}
    variants = [
        [f"`{r['protocol']}`", r["situation"], r["why"], _cell(r), _bounds(r), r["states"]]
        for r in expected["variants"]
    ]
    return markdown.page(
        "Verdicts of `check`",
        "python -m tools.studies verdicts",
        'A cell names what fails: a **property**, or *refinement or liveness*. "holds" '
        "means that nothing does within the situation's bounds; each situation leaves some "
        'properties untested. "inconclusive" is a search cut off at the states shown below. '
        "A name in brackets is the known fault that the shortest counterexample shows. "
        "✓ marks a counterexample that a real build has "
        "[repeated](confirmed.md).",
        *(part for each in mechanisms().values() for part in _section(each, rows)),
        "## Variants",
        markdown.table(
            ["Protocol", "Situation", "What it tries", "Fails", "Bounds", "States"], variants
        ),
    )


def _save(name: str, document: Mapping[str, object]) -> None:
    """A line per model or trace, so that a diff shows which changed."""
    parts = []
    for title, value in document.items():
        text = json.dumps(value)
        if isinstance(value, list):
            text = "[\n" + ",\n".join(f"  {json.dumps(row)}" for row in value) + "\n ]"
        elif isinstance(value, dict):
            lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in value.items())
            text = "{\n" + ",\n".join(lines) + "\n }"
        parts.append(f' "{title}": {text}')
    write_atomically(FOLDER / f"{name}.json", "{\n" + ",\n".join(parts) + "\n}\n")


def update(found: Iterable[tuple[Check, dict[str, Trace]]]) -> None:
    """Put these rows and their traces in place of the saved ones."""
    expected = manifest.load()
    rows = {key(row): row for row in expected["models"] + expected["variants"]}
    traces = dict(manifest.counterexamples())
    for row, own in found:
        rows[key(row)] = row
        traces |= own
    expected["models"] = [rows[key(row)] for row in defaults() if key(row) in rows]
    expected["variants"] = [rows[key(row)] for row in expected["variants"]]
    every = expected["models"] + expected["variants"]
    names = (f"{key(row)}/{name}" for row in every for name in row.get("trace_steps", ()))
    _save("manifest", expected)
    _save("counterexamples", {"format": 1, "traces": {n: traces[n] for n in names if n in traces}})
    for path, text in plain_files().items():
        write_atomically(path, text)


def main(argv: list[str]) -> int:
    parser = parser_of("verdicts", __doc__)
    parser.add_argument("--update", action="store_true", help="accept what is found today")
    parser.add_argument("--engine", choices=ENGINES, help="(default: each row's own, or TLC)")
    parser.add_argument("--whole", action="store_true", help="finish searches that were cut off")
    parser.add_argument("--subset", help="check only the models of this subset, such as ci")
    for name in ("model", "protocol", "situation"):
        parser.add_argument(f"--{name}", action="append", help="only these (repeatable)")
    args = parser.parse_args(argv)

    saved = manifest.load()
    expected = {key(row): row for row in saved["models"] + saved["variants"]}
    rows = every = defaults() + saved["variants"]
    if args.subset:
        if args.subset not in saved["subsets"]:
            parser.error(f"--subset takes one of {', '.join(saved['subsets'])}")
        rows = [row for row in rows if key(row) in saved["subsets"][args.subset]]
    for name in ("model", "protocol", "situation"):
        if wanted := getattr(args, name):
            rows = [row for row in rows if str(row.get(name, "")).partition(":")[0] in wanted]
    work = []
    for row in rows:
        last = expected.get(key(row))
        most = last["states"] - 1 if last and _cut_off(last) and not args.whole else MOST_STATES
        work.append(partial(measure, row, args.engine or (last["engine"] if last else "tlc"), most))
    with progress(len(rows), "verdicts") as tick:
        found = run_tasks(call, work, on_done=tick)

    changed = [
        row for row, _ in found if key(row) not in expected or not alike(row, expected[key(row)])
    ]
    for row in changed:
        print(f"{key(row)}: now {row['states']:,} states, failing {violated(row) or 'nothing'}")
    print(f"{len(found) - len(changed)} of {len(found)} models are as the manifest expects")
    if args.update:
        update(found)
    if (args.update or rows == every) and len(saved["models"]) == len(defaults()):
        write_atomically(args.results / "verdicts.md", page(saved))
    return 1 if (changed and not args.update) or not found else 0
