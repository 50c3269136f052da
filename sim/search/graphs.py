"""Spec equals simulator: the same reachable states and transitions, at tiny bounds."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sim.base.errors import NoVerdict
from sim.core.trace import Move
from sim.notify import spec as config
from sim.notify.projection import VARIABLES, ObservedWorld
from sim.notify.protocols.protocol import Protocol
from sim.notify.situations import Model
from sim.search import tla
from sim.search.tla import Record
from sim.search.tlc import State, run_tlc

#: Each situation at bounds small enough to dump, and between them large enough for every rule.
TINY: dict[str, dict[str, int]] = {
    "steady": {"entries": 2},
    "aborts": {"entries": 2, "batch": 1},
    "joining": {"notifiers": 1, "entries": 1, "channels": 2, "commands": 2},
    "relisten": {"entries": 2, "commands": 2},
    "databases": {"entries": 2, "page_size": 2, "cleanup_delay": 1},
    "read-error": {"notifiers": 1, "batch": 1},
    "full": {"entries": 2, "max_pages": 1},
}
_NODE = re.compile(r'^(-?\d+) \[label="((?:[^"\\]|\\.)*)"', re.MULTILINE)
_EDGE = re.compile(r"^(-?\d+) -> (-?\d+)", re.MULTILINE)
Label = tuple[str, str, str]  # backend, step, and its target or other argument
M = TypeVar("M")


@dataclass
class Graph:
    states: set[int] = field(default_factory=set)
    transitions: set[tuple[int, Label, int]] = field(default_factory=set)


class Numbering(dict[Record, int]):
    """One number for each state, shared by the graphs to be compared."""

    def __missing__(self, state: Record) -> int:
        self[state] = len(self)
        return self[state]


def tiny_model(protocol: Protocol, situation: str) -> Model:
    return replace(Model.of(protocol, situation, **TINY[situation]), reduced=False)


def explore(
    visit: Callable[[Sequence[M]], tuple[int, Iterable[M]]], label: Callable[[M], Label]
) -> Graph:
    """Any machine's graph, breadth first. Replaying a path is quicker than copying a machine.

    `visit` gives the number of the state that a path leads to, and the moves enabled there.
    """
    first, moves = visit([])
    graph = Graph({first})
    frontier: deque[tuple[int, list[M], Iterable[M]]] = deque([(first, [], moves)])
    while frontier:
        source, path, moves = frontier.popleft()
        for move in moves:
            number, onward = visit([*path, move])
            graph.transitions.add((source, label(move), number))
            if number not in graph.states:
                graph.states.add(number)
                frontier.append((number, [*path, move], onward))
    return graph


def read_dot(dot: str, read: Callable[[State], tuple[int, Label]]) -> Graph:
    """Any spec's graph from TLC's dump. `read` gives a state's number and the step into it."""
    nodes = {
        node: read(
            tla.parse_state(text.replace("\\n", "\n").replace('\\"', '"').replace("\\\\", "\\"))
        )
        for node, text in _NODE.findall(dot)
    }
    return Graph(
        {number for number, _ in nodes.values()},
        {(nodes[source][0], nodes[to][1], nodes[to][0]) for source, to in _EDGE.findall(dot)},
    )


def machine_graph(model: Model, numbers: Numbering) -> Graph:
    def visit(path: Sequence[Move]) -> tuple[int, Iterable[Move]]:
        world = ObservedWorld(model)
        for move in path:
            world.make(move)
        return numbers[world.project()], world.all_moves()

    return explore(visit, lambda move: (move["backend"], move["step"], move.get("target", "")))


def spec_graph(model: Model, numbers: Numbering) -> Graph:
    """With no VIEW, so that `last` in each state names the step that led to it."""
    binding = config.bind(model.protocol)
    text = config.config(config.model_constants(model), "SPECIFICATION Spec")
    search = run_tlc(binding.root("MC"), text, library=binding.library, graph=True, time_limit=600)
    if not search.exhausted:
        raise NoVerdict(search.problem)

    def read(state: State) -> tuple[int, Label]:
        last = state["last"]
        number = numbers[Record((name, state[name]) for name in VARIABLES)]
        return number, (last["backend"], last["step"], last["target"])

    return read_dot(search.graph, read)


def difference(spec: Graph, machine: Graph) -> str:
    """Empty if the graphs are equal and not trivially so; otherwise where they part."""
    if not spec.transitions or not machine.transitions:
        return "an exploration is empty"
    shared = spec.states & machine.states
    for side, ours, theirs in (("spec", spec, machine), ("machine", machine, spec)):
        extra = sorted(each for each in ours.transitions - theirs.transitions if each[0] in shared)
        if extra:
            backend, step, _ = extra[0][1]
            return f"from a state that both reach, only the {side} has this {step} by {backend}"
    return "" if spec == machine else "the first states differ"


def compare(model: Model, machine_model: Model | None = None) -> dict[str, Any]:
    numbers = Numbering()
    spec = spec_graph(model, numbers)
    machine = machine_graph(machine_model or model, numbers)
    problem = difference(spec, machine)
    return {
        "protocol": model.protocol.name,
        **model.labels(),
        "states": len(spec.states),
        "transitions": len(spec.transitions),
        "steps": sorted({label[1] for _, label, _ in spec.transitions}),
        "equal": not problem,
        **({"difference": problem} if problem else {}),
    }
