"""Spec equals simulator: the same reachable states and transitions, at tiny bounds."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NotRequired, TypedDict

from sim.base.errors import NoVerdict
from sim.core.check import Check, verdicts_of
from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.search import tla
from sim.search.by_tlc import check_by_tlc, spec_of
from sim.search.explore import Exploration, explore, until_unsurprised
from sim.search.tla import Record
from sim.search.tlc import run_tlc
from sim.search.verdicts import Enough, Shared, verdicts

_NODE = re.compile(r'^(-?\d+) \[label="((?:[^"\\]|\\.)*)"', re.MULTILINE)
_EDGE = re.compile(r"^(-?\d+) -> (-?\d+)", re.MULTILINE)


@dataclass
class Graph:
    states: set[int] = field(default_factory=set)
    transitions: set[tuple[int, Move, int]] = field(default_factory=set)


class Comparison(TypedDict):
    protocol: str
    model: str
    situation: str
    bounds: dict[str, int]
    # Of the spec's graph.
    states: int
    transitions: int
    steps: list[str]
    equal: bool
    difference: NotRequired[str]


class Numbering(dict[Record, int]):
    """One number for each state, shared by the graphs to be compared."""

    def __missing__(self, state: Record) -> int:
        self[state] = len(self)
        return self[state]


def machine_graph(model: Model, numbers: Numbering) -> Graph:
    return until_unsurprised(partial(_machine_graph, numbers=numbers), model)


def _machine_graph(model: Model, numbers: Numbering) -> Graph:
    machine = replace(model, reduced=False).machine()
    shared = [numbers[Record(machine.state())]]  # by the exploration's own numbers
    graph = Graph()
    for source, move, target in Exploration(machine).transitions():
        if target == len(shared):
            shared.append(numbers[Record(machine.state())])
        graph.transitions.add((shared[source], move, shared[target]))
    graph.states.update(shared)
    return graph


def spec_graph(model: Model, numbers: Numbering, time_limit: float | None = 600) -> Graph:
    """With no VIEW, so that `last` in each state names the step that led to it."""
    spec, variables = spec_of(replace(model, reduced=False)), list(model.machine().state())
    config = spec.config("SPECIFICATION Spec")
    search = run_tlc(spec.root(), config, library=spec.library, graph=True, time_limit=time_limit)
    if not search.exhausted:
        raise NoVerdict(search.problem)
    nodes = {}
    for node, text in _NODE.findall(search.graph):
        state = tla.parse_state(text.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\"))
        nodes[node] = numbers[Record((name, state[name]) for name in variables)], spec.move(state)
    edges = _EDGE.findall(search.graph)
    return Graph(
        {number for number, _ in nodes.values()},
        {(nodes[source][0], nodes[to][1], nodes[to][0]) for source, to in edges},
    )


def difference(spec: Graph, machine: Graph) -> str:
    """Empty if the graphs are equal and not trivially so; otherwise where they part."""
    if not spec.transitions or not machine.transitions:
        return "an exploration is empty"
    shared = spec.states & machine.states
    for side, ours, theirs in (("spec", spec, machine), ("machine", machine, spec)):
        extra = [each for each in ours.transitions - theirs.transitions if each[0] in shared]
        if extra:
            backend, step, _ = min(extra, key=lambda each: (each[0], repr(each[1])))[1]
            return f"from a state that both reach, only the {side} has this {step} by {backend}"
    return "" if spec == machine else "the first states differ"


def compare(model: Model, machine_model: Model | None = None) -> Comparison:
    numbers = Numbering()
    spec = spec_graph(model, numbers)
    machine = machine_graph(machine_model or model, numbers)
    problem = difference(spec, machine)
    found: Comparison = {
        "protocol": model.protocol.name,
        "model": model.mechanism.name,
        "situation": model.situation_name,
        "bounds": model.bounds.stated(),
        "states": len(spec.states),
        "transitions": len(spec.transitions),
        "steps": sorted({move.step for _, move, _ in spec.transitions}),
        "equal": not problem,
    }
    if problem:
        found["difference"] = problem
    return found


def check_both(
    model: Model,
    *,
    time_limit: float | None = None,
    workers: int = 1,
    enough: Enough | None = None,
    shared: Shared | None = None,
) -> Check:
    """`check_by_tlc`, but a plugin's module must say the same as its Python.

    The Python is searched first. That shows what the rule reads, and so how far TLC may reduce.
    """
    if model.excused or shared:  # only the step machine knows the causes of failures
        return explore(model, time_limit=time_limit, enough=enough, shared=shared)
    by_tlc = partial(check_by_tlc, time_limit=time_limit, workers=workers, enough=enough)
    if not (overrides := list(spec_of(model).overrides)):
        return by_tlc(model)
    python = explore(model, time_limit=time_limit, enough=enough)
    differ = "the Python rule and the TLA+ module differ: "
    try:
        problem = compare(model.mechanism.tiny(model)).get("difference", "")
        problem = problem and differ + problem
    except NoVerdict as error:
        problem = str(error)
    if not (problem := problem or python.get("no_verdict", "")):
        check = by_tlc(replace(model, seen=frozenset(python.get("hooks_use", ()))))
        ours, theirs = verdicts_of(python), verdicts_of(check)
        apart = [name for name in ours if {ours[name], theirs[name]} == {"holds", "violated"}]
        if not apart:
            return check
        problem = f"{differ}only one of them breaks {apart[0]}"
    found = verdicts(model, {}, reached=(), problem=problem)
    return found | {"method": "tlc", "engine": "tlc", "overrides": overrides, "states": 0}
