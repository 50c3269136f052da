"""Which check catches each of the wrong rules in tools/wrong-rules, and that none is too eager."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.base.files import read_json
from sim.core.check import Check
from sim.core.mechanism import Model
from sim.core.registry import load_plugin
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.catalog import PG19
from sim.notify.protocols.protocol import Protocol
from sim.search import model_hunt
from sim.search.baseline import Searcher, judge
from sim.search.explore import explore
from sim.search.verdicts import Enough, Shared, verdicts
from tools.studies import markdown, publish

WRONG = ("positions", "wakeups", "local_state", "kept_state")
_CLOSING = "anything"


def in_pg19(namespace: Mapping[str, Any]) -> dict[str, Protocol]:
    """For each class of a plugin, pg19 with that in place of its own part."""
    protocols = {}
    for rule in (each for each in namespace.values() if isinstance(each, type)):
        name = re.sub(r"\B(?=[A-Z])", "-", rule.__name__).lower()
        parts = {k: rule(**asdict(v)) for k, v in PG19.parts().items() if issubclass(rule, type(v))}
        protocols[name] = replace(PG19, name=name, rule=rule.__doc__ or "", **parts)
    return protocols


def rules(*files: str) -> list[Protocol]:
    return [
        p
        for file in files
        for p in load_plugin(Path(__file__).parents[1] / "wrong-rules" / f"{file}.py")
    ]


def hooks(protocol: Protocol) -> list[str]:
    """Those that it overrides, as Class.method."""
    found = []
    for part in protocol.parts().values():
        own, base = type(part), type(part).__mro__[-2]
        if not own.__module__.startswith("sim."):
            names = (name for name in vars(base) if name in vars(own) and name[0] != "_")
            found += [f"{base.__name__}.{name}" for name in names if name != "keeps_state"]
    return found


def _hunt(model: Model, enough: Enough | None = None, shared: Shared | None = None) -> Check:
    """`hunt`, but for shortening its traces, which takes longer than finding them."""
    search = model_hunt.ModelHunt(model, 1, None, enough, shared)
    search.try_schedules(model_hunt.EXAMPLES)
    found = search.tally.shortest
    return verdicts(model, {kind.property: each.trace() for kind, each in found.items()})


@cache
def _baseline(search: Searcher, situation: str) -> Check:
    return search(NOTIFY.model(PG19, situation, {}, wide=search is _hunt))


def first_regression(search: Searcher, protocol: Protocol, first: str | None) -> dict[str, Any]:
    """What `--baseline pg19 --fail-fast` finds, with pg19 searched once for all rules."""

    def remembering(model: Model, **options: Any) -> Check:
        known = model.protocol is PG19 and not model.excused
        return _baseline(search, model.situation.name) if known else search(model, **options)

    wide, undecided = search is _hunt, []
    order = sorted(NOTIFY.situations.values(), key=lambda s: (s.name != first, s.exhaustive))
    names = [each.name for each in order if each.exhaustive or wide]
    for name in names:
        models = [NOTIFY.model(each, name, {}, wide=wide) for each in (protocol, PG19)]
        found = judge(remembering, models[0], models[1], fail_fast=True)
        if found["regressions"]:
            return {"situation": name, "regressions": found["regressions"]}
        undecided += [name] * ("no_verdict" in found)
    return {"situation": None, "undecided": undecided}


def measure(protocol: Protocol, harmless: bool, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The situation that caught the rule in the `earlier` run is tried first, to save time."""
    found = {
        key: first_regression(search, protocol, earlier.get(key, {}).get("situation"))
        for key, search in (("check", explore), ("hunt", _hunt))
    }
    if not found["check"]["situation"] and found["hunt"]["situation"] == _CLOSING:
        found["check"] = found["hunt"]  # the same hunt, with which `check --baseline` ends
    about = {"name": protocol.name, "rule": protocol.rule, "hooks": hooks(protocol)}
    return {**about, "harmless": harmless, **found}


def run(folder: Path) -> bool:
    saved = folder / "wrong-rules.json"
    earlier = {row["name"]: row for row in read_json(saved)["rows"]} if saved.exists() else {}
    work = [partial(measure, each, True, {}) for each in rules("harmless")]  # the longest first
    work += [partial(measure, each, False, earlier.get(each.name, {})) for each in rules(*WRONG)]
    return write(folder, run_jobs("wrong rules", work, progress=True))


def write(folder: Path, rows: list[dict[str, Any]]) -> bool:
    def cell(found: dict[str, Any]) -> str:
        if found["situation"]:
            return f"{found['regressions'][0]} in `{found['situation']}`"
        return "**no verdict**" if found["undecided"] else "nothing"

    def table(some: list[dict[str, Any]]) -> str:
        return markdown.table(
            ["Name", "Hook", "Change", "`check`", "`hunt`"],
            (
                [
                    f"`{r['name']}`",
                    ", ".join(r["hooks"]),
                    r["rule"],
                    cell(r["check"]),
                    cell(r["hunt"]),
                ]
                for r in some
            ),
        )

    wrong = [row for row in rows if not row["harmless"]]
    harmless = [row for row in rows if row["harmless"]]
    checked, hunted = (sum(bool(r[key]["situation"]) for r in wrong) for key in ("check", "hunt"))
    late = sum(r["check"]["situation"] == _CLOSING for r in wrong)
    flagged = sum(any(cell(r[key]) != "nothing" for key in ("check", "hunt")) for r in harmless)
    publish(
        folder,
        "wrong-rules",
        rows,
        "Wrong rules, and what catches them",
        f"Of {len(wrong)} wrong changes to `pg19`, `check` catches {checked} and `hunt` {hunted}. "
        f"Of {len(harmless)} harmless changes, they flag {flagged}. "
        f"Of what `check` catches, {late} pass every exhaustive situation, and show only in the "
        f"hunt of `{_CLOSING}` with which it ends.",
        "Each change is a Python class in [tools/wrong-rules](../tools/wrong-rules), so `check` "
        "searches the step machine. Both commands are judged as with `--baseline pg19`, at "
        "their default situations, bounds and seed. A cell has one regression that it finds; "
        "there may be others. The default situations were chosen with most of these changes at "
        "hand, so other changes may fare worse.",
        "## Wrong",
        table(wrong),
        "## Harmless",
        table(harmless),
    )
    return checked == len(wrong) and hunted >= 0.9 * len(wrong) and not flagged
