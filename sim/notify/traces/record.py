"""Recording a driver, which calls the queue's own methods and knows nothing of moves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Any

from sim.core import recorder
from sim.core.machine import Move
from sim.core.mechanism import Model, named
from sim.core.run import Violated
from sim.core.trace import Trace
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Geometry, Transaction
from sim.notify.protocols.protocol import Protocol
from sim.notify.traces import moves
from sim.notify.traces.adapter import Adapter, Setup
from sim.scenario.settings import DEFAULT_DATABASE

Drive = Callable[[Machine], object]


class _Watched(Machine):
    """Passes each call through an adapter's watcher, as the move that it is."""

    def __init__(self, adapter: Adapter) -> None:
        super().__init__(adapter.model.protocol, adapter.queue.geometry)
        self._adapter = adapter
        self._inside = False
        adapter.adopt(self)
        for step, method in moves.PLAIN.items():
            if method != "fire":
                setattr(self, method, partial(self._plain, step, getattr(self, method)))

    def _move(self, move: Move | None, call: Callable[..., Any], *arguments: Any) -> Any:
        if self._inside or move is None:  # a part of another move, or one to be refused
            return call(*arguments)
        assert self._adapter.watcher
        self._inside = True
        try:
            return self._adapter.watcher(move, lambda: call(*arguments))
        finally:
            self._inside = False

    def _plain(self, step: str, call: Callable[[Backend], None], backend: Backend) -> None:
        self._move(Move(backend.name, step), call, backend)

    def connect(self, name: str, database: str = DEFAULT_DATABASE) -> Backend:
        self._adapter.first.append({"name": name, "database": database, "channels": []})
        return super().connect(name, database)

    def step(self, backend: Backend) -> Any:
        move = moves.next_move(self, backend)
        if move and backend.socket_room != inf and move.step in (steps.READ_PAGE, steps.READ_ENTRY):
            move = move._replace(arg=moves.Room(int(backend.socket_room)))
        return self._move(move, super().step, backend)

    def fire(self, backend: Backend) -> Any:
        return self._move(moves.timer_move(self, backend), super().fire, backend)

    def pre_commit(self, backend: Backend, txn: Transaction) -> None:
        notify = [(each.channel, each.size) for each in txn.notify]
        move = moves.pre_commit(backend.name, notify, txn.listen, txn.unlisten, txn.actions)
        self._move(move, super().pre_commit, backend, txn)

    def abort(self, backend: Backend, sqlstate: str = "40001") -> None:
        self._move(Move(backend.name, steps.ABORT), super().abort, backend, sqlstate)


def _free(protocol: Protocol, geometry: Geometry) -> Model:
    return Model(named("notify"), protocol, Setup(geometry))


def recorded(drive: Drive, protocol: Protocol, geometry: Geometry) -> Trace:
    """A whole run, with every step narrated."""
    kept = recorder.Recorder(_free(protocol, geometry))
    assert isinstance(kept.machine, Adapter)
    drive(_Watched(kept.machine))
    return kept.trace()


def explain(drive: Drive, machine: Machine) -> list[Violated]:
    """The violations that `drive(machine)` ran into, each with the steps that led to it."""
    return recorder.explain(
        _free(machine.protocol, machine.geometry),
        lambda adapter: drive(_Watched(adapter)),
        machine.monitor.violations.values(),
    )
