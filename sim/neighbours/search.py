"""A small mechanism under TLC: verdicts, plain configurations, and spec against machine."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sim.base.errors import NoVerdict
from sim.base.files import bundled
from sim.core.trace import Trace
from sim.neighbours.machine import Move
from sim.neighbours.mechanism import Mechanism, Model
from sim.neighbours.traces import trace_of
from sim.notify import spec as config
from sim.search import graphs
from sim.search.tla import Record, literal
from sim.search.tlc import Search, State, run_tlc


def library(mechanism: Mechanism) -> list[Path]:
    return [bundled("specs", mechanism.name), bundled("models", "tlc", mechanism.name)]


def configuration(model: Model, *lines: str) -> str:
    values = {"situation": model.situation} | model.protocol.choices() | asdict(model.bounds)
    constants = [f"{key.title().replace('_', '')} = {literal(v)}" for key, v in values.items()]
    return config.config(constants, *lines)


def _tlc(model: Model, body: str, *lines: str, **options: Any) -> Search:
    root = f"---- MODULE Run ----\nEXTENDS {model.mechanism.module}, Findings\n{body}====\n"
    text = configuration(model, "SPECIFICATION MCSpec", *lines)
    return run_tlc(root, text, library=library(model.mechanism), **options)


def _move(state: State) -> Move:
    return Move(**state["last"])


def entry(model: Model, traces: Mapping[str, Trace], *, decided: bool) -> dict[str, Any]:
    """What `check` and `hunt` both say in an element of a result's `checks`."""
    rest = "holds" if decided else "inconclusive"
    return {
        "protocol": model.protocol.name,
        "spec": model.protocol.spec,
        "evidence": model.protocol.evidence,
        **model.labels(),
        "properties": {n: "violated" if n in traces else rest for n in model.mechanism.properties},
        "counterexamples": dict(traces),
    }


def survey(model: Model, *, time_limit: float | None = None) -> dict[str, Any]:
    """A verdict on every property from one search. The machine repeats each counterexample."""
    names = list(model.mechanism.properties)
    findings = " \\cup ".join(f'If(~{name}, "{name}")' for name in ["TypeOK", *names])
    search = _tlc(
        model,
        f"WatchStates == NothingNew({findings})\n"
        "WatchSteps == [][Noted({last'.step})]_view\n"
        "Terminates == <>[][FALSE]_view\n",
        "VIEW view",
        "INVARIANT WatchStates",
        "PROPERTIES WatchSteps Terminates",
        time_limit=time_limit,
        keep_going=True,
    )
    found, problem = search.found(), search.problem
    traces = {}
    for name in (name for name in names if name in found):
        if trace := trace_of(model, map(_move, found[name][1:]), name):
            traces[name] = trace
        elif not problem:
            problem = f"TLC found {name} violated, but the step machine cannot repeat that"
    if found.keys() - names and not problem:
        problem = "the spec broke its own TypeOK or can take steps for ever; check the spec"
    return entry(model, traces, decided=search.exhausted and not problem) | {
        "method": "tlc",
        "states": search.states,
        "reached": sorted(search.reached),
        **({"no_verdict": problem} if problem else {}),
    }


def _label(move: Move) -> graphs.Label:
    return move.backend, move.step, str(move.arg)


def spec_graph(model: Model, numbers: graphs.Numbering) -> graphs.Graph:
    search = _tlc(model, "", graph=True, time_limit=600)
    if not search.exhausted:
        raise NoVerdict(search.problem)

    def read(state: State) -> tuple[int, graphs.Label]:
        label = _label(_move(state))
        return numbers[Record(pair for pair in state.items() if pair[0] != "last")], label

    return graphs.read_dot(search.graph, read)


def machine_graph(model: Model, numbers: graphs.Numbering) -> graphs.Graph:
    def visit(path: Sequence[Move]) -> tuple[int, list[Move]]:
        machine = model.machine()
        for move in path:
            machine.make(*move)
        return numbers[Record(machine.state())], list(machine.enabled())

    return graphs.explore(visit, _label)
