"""A protocol beside the one that it changes: only what the change breaks counts against it."""

from __future__ import annotations

from collections.abc import Callable

from sim.core.check import Check, violated
from sim.core.mechanism import Model
from sim.core.replay import replay

#: A search of one model. It takes `enough`.
Searcher = Callable[..., Check]


def judge(search: Searcher, model: Model, baseline: Model | None, *, fail_fast: bool) -> Check:
    """The model's check, with its `regressions` if there is a baseline."""
    if baseline is None:
        return search(model, enough=(lambda _: True) if fail_fast else None)

    known: list[Check] = []

    def of_baseline() -> Check:
        if not known:
            known.append(search(baseline))
        return known[0]

    # With --fail-fast the baseline is searched only if there is something to excuse.
    check = search(
        model, enough=(lambda n: n not in violated(of_baseline())) if fail_fast else None
    )
    failed = violated(check)
    if fail_fast and not failed:
        return check | {"regressions": [], "baseline": {"protocol": baseline.protocol.name}}
    before = of_baseline()
    theirs = before["properties"] | before.get("claims", {})
    for name, trace in check["counterexamples"].items():
        # A hunt of the baseline may just have missed it.
        if theirs.get(name) == "inconclusive":
            shown = replay(trace, protocol=baseline.protocol).violations
            if any(each["property"] == name for each in shown):
                theirs[name] = "violated"
    regressions = [name for name in failed if theirs.get(name) != "violated"]
    if regressions and before.get("no_verdict"):
        check["no_verdict"] = f"the baseline has none: {before['no_verdict']}"
        regressions = []
    return check | {
        "regressions": regressions,
        "baseline": {"protocol": baseline.protocol.name, "properties": theirs},
    }
