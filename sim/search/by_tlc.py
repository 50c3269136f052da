"""One model through TLC: a verdict on every property, and counterexamples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial

from sim.base.files import bundled
from sim.core.check import Check
from sim.core.mechanism import Model, Spec
from sim.core.recorder import trace_of
from sim.core.trace import Trace
from sim.search.tla import constants
from sim.search.tlc import State, TlcOutput, run_tlc
from sim.search.verdicts import Enough, verdicts


def invariants_spec(model: Model, module: str) -> Spec:
    """For a module in models/tlc/MECHANISM with MCSpec, view, TypeOK and an invariant apiece.

    Its constants are the situation's name, the protocol's choices and the bounds.
    """
    names = ["TypeOK", *model.mechanism.properties]
    findings = " \\cup ".join(f'If(~{name}, "{name}")' for name in names)
    values = {"situation": model.situation.name} | model.protocol.choices() | asdict(model.bounds)
    folder = model.mechanism.name
    return Spec(
        extends=(module, "Findings"),
        constants=constants(values),
        definitions=f"Spec == MCSpec\nWatchStates == NothingNew({findings})\n"
        "WatchSteps == [][Noted({last'.step})]_view\nTerminates == <>[][FALSE]_view\n",
        library=(bundled("specs", folder), bundled("models", "tlc", folder)),
        plain=(module, ("SPECIFICATION MCSpec", f"INVARIANTS {' '.join(names)}")),
    )


def spec_of(model: Model) -> Spec:
    spec = model.mechanism.spec(model)
    assert spec is not None
    return spec


def search(
    spec: Spec,
    *,
    time_limit: float | None = None,
    liveness: bool = True,
    enough: Enough | None = None,
    workers: int = 1,
    long: bool = False,
) -> TlcOutput:
    """Without `liveness`, TLC need not keep the graph, and can use several `workers`."""
    config = spec.config(
        "SPECIFICATION Spec",
        "VIEW view",
        "INVARIANT WatchStates",
        "PROPERTIES WatchSteps" + (" Terminates" if liveness else ""),
    )
    run = partial(
        run_tlc, spec.root(), config, library=spec.library, time_limit=time_limit, long=long
    )
    # Only one worker finds the shortest traces, and the same ones each time.
    if workers > 1 and not liveness and not (first := run(workers=workers)).failures:
        return first
    if enough:
        first = run()
        if not first.failures:
            return first
        if any(map(enough, first.found())):
            return replace(first, exhausted=False)
    return run(keep_going=True)


def _is_raised(model: Model) -> bool:
    """Are its bounds above its situation's own, which are chosen to take seconds?"""
    given = model.situation.bounds
    return any(getattr(model.bounds, name) > value for name, value in given.items())


def check_by_tlc(
    model: Model,
    *,
    time_limit: float | None = None,
    liveness: bool = True,
    enough: Enough | None = None,
    workers: int = 1,
) -> Check:
    """`workers` is the number of cores that this model has to itself."""
    spec, mechanism = spec_of(model), model.mechanism
    long = _is_raised(model)
    # Whether the server always comes to rest is then left to a smaller model.
    small = mechanism.tiny(model) if long and liveness else model
    result = search(
        spec,
        time_limit=time_limit,
        liveness=liveness and small is model,
        enough=enough,
        workers=workers,
        long=long,
    )
    if small is not model and result.exhausted:
        rests = search(spec_of(small), time_limit=time_limit)
        result.failures += [each for each in rests.failures if each.kind == "temporal"]
        result.problem = rests.problem
    found, problem = result.found(), result.problem
    if found.pop("TypeOK", None):
        problem = "the spec broke its own TypeOK, so its verdicts mean nothing; check the scheme"
    if found.pop("temporal", None) and not problem:
        problem = "the server can take steps for ever, so liveness is undecided; check the scheme"

    traces: dict[str, Trace] = {}
    for name, states in found.items():
        if trace := counterexample(model, spec, states, name, mechanism.failures.get(name, "")):
            traces[name] = trace
        elif not problem:
            problem = (
                f"TLC found {name} violated, but the step machine cannot repeat that: "
                "the Python rule and the TLA+ module differ"
            )
    names = [*mechanism.names(model.protocol), *mechanism.temporal]
    own = [n for n in mechanism.names(model.protocol) if n not in mechanism.properties]
    unstated = [name for name in own if f"Asserts{name}" not in result.reached]
    if unstated and result.exhausted and not problem:
        problem = f"invariant {unstated[0]} is in the plugin's Python, but not in its TLA+ module"
    decided = [n for n in names if result.exhausted and (liveness or n not in mechanism.liveness)]
    check = verdicts(model, traces, decided=decided, reached=result.reached, problem=problem)
    check |= {"method": "tlc", "engine": "tlc", "states": result.states}
    if small is not model:
        check["termination_bounds"] = small.bounds.stated()
    if spec.overrides:
        check["overrides"] = list(spec.overrides)
    return check


def counterexample(
    model: Model, spec: Spec, states: Sequence[State], name: str, message: str = ""
) -> Trace | None:
    """TLC's behaviour as run on the step machine, or None if the two do not agree on it."""
    return trace_of(model, map(spec.move, states[1:]), name, message) if states else None
