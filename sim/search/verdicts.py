"""What every search says of a model, in one element of a result's `checks`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from sim.core.check import Check, Verdict
from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.core.trace import Trace

#: Asked of each violation as it is found: may the search stop here?
Enough = Callable[[str], bool]
#: Asked of each run that first breaks a property: is that the baseline's failure, to pass over?
Shared = Callable[[str, Model, Sequence[Move]], bool]


def verdicts(
    model: Model,
    traces: Mapping[str, Trace],
    *,
    decided: Collection[str] = (),
    reached: Collection[str] | None = None,
    problem: str = "",
) -> Check:
    """A property holds only if it is among those `decided`, and nothing went wrong.

    `reached` is for an exhaustive search, which alone decides the temporal properties.
    """
    mechanism = model.mechanism
    statements = mechanism.names(model.protocol)
    own = [name for name in traces if name not in mechanism.temporal]
    properties = list(dict.fromkeys([*statements, *own]))

    def judged(names: Collection[str]) -> dict[str, Verdict]:
        rest: dict[str, Verdict] = {
            name: "holds" if name in decided and not problem else "inconclusive" for name in names
        }
        return rest | {name: "violated" for name in names if name in traces}

    check: Check = {
        "protocol": model.protocol.name,
        "spec": model.protocol.spec,
        "evidence": model.protocol.evidence,
        "model": model.mechanism.name,
        "situation": model.situation_name,
        "bounds": model.bounds.stated(),
        "properties": judged(properties),
        "counterexamples": {name: traces[name] for name in properties if name in traces},
    }
    if added := {
        name: text for name, text in statements.items() if name not in mechanism.properties
    }:
        check["statements"] = added
    if reached is not None:
        temporal = judged(mechanism.temporal)
        check["claims"] = temporal
        check["claim_counterexamples"] = {name: traces[name] for name in temporal if name in traces}
        check["reached"] = sorted(reached)
        check["untested"] = [
            name
            for name, verdict in (check["properties"] | temporal).items()
            if verdict == "holds" and name in mechanism.tested_by
            if mechanism.tested_by[name] not in reached
        ]
    if problem:
        check["no_verdict"] = problem
    return check


def too_late(time_limit: float | None, remedy: str = "the bounds") -> str:
    return f"time limit of {time_limit or 0:g} s reached; raise --time-limit or lower {remedy}"
