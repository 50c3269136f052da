"""Two questions that the thread left open: witnesses from models/tlc/Questions.tla."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.base.errors import NoVerdict
from sim.base.files import bundled
from sim.core import trace_text as text
from sim.core.mechanism import Model
from sim.core.trace import Trace
from sim.notify.checking.binding import overrides
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.catalog import HYBRID, PG19
from sim.report.summary import bounds_text
from sim.search import by_tlc
from tools.studies import markdown, publish

PLACES = ("behind", "at-before", "between", "at-after", "beyond")
CASES = [
    " ".join(("case", *each))
    for each in product(
        ("interested", "uninterested"), ("clear", "pending"), PLACES, ("idle", "reading")
    )
]
_MESSAGES = {
    "SecondSignalsFirst": "the later notifier finds an idle listener before the earlier batch",
    "WokenForNothing": "a listener that wants nothing in the queue is woken",
    "LeftBehind": "all is quiet, and a listener that wants nothing stands behind the head",
}


def witnesses(model: Model, *, guided: bool = False) -> dict[str, Any]:
    replaced = overrides(bundled("models", "tlc", "Questions.tla"))
    constants = [f"{name} <- {other}" for name, other in replaced.items()]
    constants += ["Batches <- Guided"] if guided else []
    spec = by_tlc.spec_of(model)
    spec = replace(spec, extends=["Questions"], constants=[*spec.constants, *constants])
    search = by_tlc.search(spec, liveness=False)
    if not search.exhausted:
        raise NoVerdict(search.problem)
    traces = {}
    for name, states in search.found().items():
        if name in CASES or name in _MESSAGES:
            message = _MESSAGES.get(name, "the last ChooseTargets finds l1 like that")
            trace = by_tlc.counterexample(model, spec, states, name, message)
            if trace is None:
                raise NoVerdict(f"the step machine cannot repeat TLC's witness for {name}")
            traces[name] = trace
    labels = {
        "protocol": model.protocol.name,
        "situation": model.situation_name,
        "bounds": model.bounds.stated(),
    }
    return {**labels, "states": search.states, "witnesses": traces}


def run(folder: Path) -> bool:
    work = [partial(witnesses, NOTIFY.model(HYBRID, "steady", {"entries": 5}), guided=True)]
    work += [partial(witnesses, NOTIFY.model(HYBRID, "steady", {}))]
    # At a delay of 2 the later notifier would wake the listener for its lag alone.
    work += [partial(witnesses, NOTIFY.model(PG19, "steady", {"entries": 2, "cleanup_delay": 4}))]
    found = run_jobs("questions", work, progress=True)
    wide, *steady = found
    cases = wide["witnesses"] | steady[0]["witnesses"]

    def cell(*words: str) -> str:
        name = " ".join(("case", *words))
        link = (
            f"[{len(cases[name]['steps'])} steps](#{name.replace(' ', '-')})"
            if name in cases
            else ""
        )
        return link or "not found"

    def shown(title: str, trace: Trace) -> str:
        return f"### {title}\n\n```text\n{text.render(trace)}\n```"

    grid = [
        [who, flag, state, *(cell(who, flag, place, state) for place in PLACES)]
        for who, flag, state in product(
            ("interested", "uninterested"), ("clear", "pending"), ("idle", "reading")
        )
    ]
    rows = [
        each
        | {"witnesses": {name: len(t["steps"]) for name, t in sorted(each["witnesses"].items())}}
        for each in found
    ]
    publish(
        folder,
        "hybrid-cases",
        rows,
        "Witnesses for two open questions",
        "[Open questions](../docs/findings/open-questions.md) has the answers.",
        "## Which cases can ChooseTargets meet under `hybrid`?",
        f"{sum(name in cases for name in CASES)} of {len(CASES)} occur in `steady`, with no "
        f"abort. Of them, {sum(name in steady[0]['witnesses'] for name in CASES)} occur with "
        f"{bounds_text(steady[0])}. The rest come from a model of four transactions and five "
        f"entries ({wide['states']:,} states).",
        markdown.table(["Listener", "wakeupPending", "State", *PLACES], grid),
        "## Can a second notifier signal first?",
        *(
            shown(f"{each['protocol']}: {name}", each["witnesses"][name])
            for each in steady
            for name in _MESSAGES
            if name in each["witnesses"]
        ),
        "## A witness for each case",
        *(shown(name, cases[name]) for name in CASES if name in cases),
    )
    overtaken = all("SecondSignalsFirst" in each["witnesses"] for each in steady)
    return overtaken and all(name in cases for name in CASES)
