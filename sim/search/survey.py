"""One model through TLC: a verdict on every property, and counterexamples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sim.core.trace import Move, Trace
from sim.notify import record
from sim.notify import spec as config
from sim.notify.machine import steps
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.situations import Model
from sim.search.tlc import Search, State, run_tlc

#: What TLC checks beyond the monitor's eight, and how a counterexample to each ends.
CLAIMS = {
    "Refinement": "no action of the abstract spec Delivery allows the last step",
    "EventuallyDelivered": "no server step is enabled, yet a notification is still owed",
    "TailCatchesUp": "no server step is enabled, yet a listener holds the tail far behind",
}
_LIVENESS = ("EventuallyDelivered", "TailCatchesUp")


def search(
    model: Model,
    *,
    time_limit: float | None = None,
    liveness: bool = True,
    module: str = "Survey",
    constants: Sequence[str] = (),
) -> Search:
    """Without `liveness`, TLC need not keep the graph, which makes deep searches quicker."""
    binding = config.bind(model.protocol)
    text = config.config(
        [*config.model_constants(model), *constants],
        "SPECIFICATION Spec",
        "VIEW view",
        "INVARIANT WatchStates",
        "PROPERTIES WatchSteps" + (" Terminates" if liveness else ""),
    )
    return run_tlc(
        binding.root(module),
        text,
        library=binding.library,
        time_limit=time_limit,
        keep_going=True,
        long=model.bounds.entries * model.bounds.notifiers > 6,
    )


def survey(
    model: Model, *, time_limit: float | None = None, liveness: bool = True
) -> dict[str, Any]:
    """One element of a result's `checks`."""
    result = search(model, time_limit=time_limit, liveness=liveness)
    found = result.found()
    problem = result.problem
    if "TypeOK" in found:
        problem = "the spec broke its own TypeOK, so its verdicts mean nothing; check the scheme"

    traces: dict[str, Trace] = {}
    for name in (*PROPERTIES, *CLAIMS):
        if name in found:
            trace = trace_of(model, found[name], name, CLAIMS.get(name, ""))
            if trace:
                traces[name] = trace
            elif not problem:
                problem = (
                    f"TLC found {name} violated, but the step machine cannot repeat that: "
                    "the Python rule and the TLA+ module differ"
                )
    if "temporal" in found and not problem:
        problem = "the server can take steps for ever, so liveness is undecided; check the scheme"

    def verdict(name: str) -> str:
        if name in traces:
            return "violated"
        decided = result.exhausted and not problem and (liveness or name not in _LIVENESS)
        return "holds" if decided else "inconclusive"

    return {
        "protocol": model.protocol.name,
        "spec": model.protocol.spec,
        "evidence": model.protocol.evidence,
        **model.labels(),
        "method": "tlc",
        "states": result.states,
        "properties": {name: verdict(name) for name in PROPERTIES},
        "counterexamples": {name: traces[name] for name in PROPERTIES if name in traces},
        "claims": {name: verdict(name) for name in CLAIMS},
        "claim_counterexamples": {name: traces[name] for name in CLAIMS if name in traces},
        "reached": sorted(result.reached),
        **({"no_verdict": problem} if problem else {}),
    }


def move_into(new: State) -> Move:
    last = new["last"]
    move: Move = {"backend": last["backend"], "step": last["step"]}
    if last["target"]:
        move["target"] = last["target"]
    if last["step"] == steps.PRE_COMMIT:
        txn = new["proc"][last["backend"]]["txn"]
        move["notify"] = [[each["channel"], each["size"]] for each in txn["notify"]]
        move |= {"listen": sorted(txn["listen"]), "unlisten": sorted(txn["unlisten"])}
    return move


def trace_of(model: Model, states: Sequence[State], name: str, message: str = "") -> Trace | None:
    """TLC's behaviour as run on the step machine, or None if the two do not agree on it."""
    recorder = model.recorder()
    ran = record.record(recorder, map(move_into, states[1:]))
    if not states or not ran or (name in PROPERTIES and name not in recorder.monitor.violations):
        return None
    return recorder.trace(name, **model.labels(), message=message)
