"""Turning a run into a trace.

A first run is not recorded, which keeps it fast. Drivers are deterministic, so a violation is
explained by running again on a machine that records.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from math import inf
from typing import Any, TypeVar

from sim.core.trace import Move, Trace
from sim.notify import moves, narrate
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.monitor import Violation
from sim.notify.machine.state import Backend, Entry, Geometry, Transaction
from sim.notify.protocols.protocol import Protocol
from sim.scenario.settings import DEFAULT_DATABASE

#: Longer runs keep only the steps that are shown, and repeat by their seed instead.
LONGEST_COMPLETE = 20_000
#: Runs up to these sizes are shown whole.
SHORT_RUN = 60
FEW_BACKENDS = 6
_SHOWN = 14
_QUEUE_STEPS = frozenset({steps.APPEND_PAGE, steps.ABORT, steps.ADVANCE_TAIL, steps.TRUNCATE})
T = TypeVar("T")


class _Enough(BaseException):
    """Stops the driver once the violation has been reached."""


class Recorder(Machine):
    """A machine that keeps its moves.

    With a `focus` it stops at that violation, and in a long run narrates only the last steps
    that concern the suffering backend and the last that changed the queue.
    """

    def __init__(
        self, protocol: Protocol, geometry: Geometry | None = None, focus: Violation | None = None
    ) -> None:
        super().__init__(protocol, geometry)
        self.focus = focus
        self.whole = focus is None or focus.move <= SHORT_RUN
        self.complete = focus is None or focus.move <= LONGEST_COMPLETE
        self.cast: list[dict[str, Any]] = []
        self.watched: list[Backend] = []
        self.kept: list[Move] = []
        self._sent: list[Entry] = []
        self._own: deque[tuple[int, Move]] = deque(maxlen=_SHOWN + 4)
        self._others: deque[tuple[int, Move]] = deque(maxlen=_SHOWN)
        delivered = self.monitor.delivered

        def deliver(backend: Backend, entry: Entry) -> None:
            self._sent.append(entry)
            delivered(backend, entry)

        self.monitor.delivered = deliver  # type: ignore[method-assign]

    def connect(self, name: str, database: str = DEFAULT_DATABASE) -> Backend:
        backend = super().connect(name, database)
        self.cast.append({"name": name, "database": database, "channels": []})
        few = self.whole and len(self.watched) < FEW_BACKENDS
        if self.focus is None or few or name == self.focus.backend:
            self.watched.append(backend)
        return backend

    def step(self, backend: Backend) -> int:
        move = moves.next_move(self, backend)
        assert move is not None
        if backend.socket_room != inf and move["step"] in (steps.READ_PAGE, steps.READ_ENTRY):
            move["socket_room"] = int(backend.socket_room)
        return self._record(backend, move, super().step)

    def fire(self, backend: Backend) -> int:
        return self._record(backend, moves.timer_move(self, backend), super().fire)

    def begin(self, backend: Backend) -> None:
        self._record(backend, {"step": steps.BEGIN}, super().begin)

    def end(self, backend: Backend) -> None:
        self._record(backend, {"step": steps.END}, super().end)

    def pre_commit(self, backend: Backend, txn: Transaction) -> None:
        lists = {
            "notify": [[each.channel, each.size] for each in txn.notify],
            "listen": sorted(txn.listen),
            "unlisten": sorted(txn.unlisten),
        }
        move = {"step": steps.PRE_COMMIT} | {key: value for key, value in lists.items() if value}
        self._record(backend, move, lambda b: Machine.pre_commit(self, b, txn))

    def queue_usage(self, backend: Backend) -> None:
        self._record(backend, {"step": steps.QUEUE_USAGE}, super().queue_usage)

    def disconnect(self, backend: Backend) -> None:
        self._record(backend, {"step": steps.DISCONNECT}, super().disconnect)

    def abort(self, backend: Backend, sqlstate: str = "40001") -> None:
        self._record(backend, {"step": steps.ABORT}, lambda b: Machine.abort(self, b, sqlstate))

    def read_error(self, backend: Backend) -> None:
        self._record(backend, {"step": steps.READ_ERROR}, super().read_error)

    def _record(self, b: Backend, move: Move, make: Callable[[Backend], T]) -> T:
        if self.focus and self.moves >= self.focus.move:
            raise _Enough
        move = {"backend": b.name, **move}
        if self.complete:
            self.kept.append(move)
        mine = self.whole or b in self.watched
        aimed = self.focus is not None and move.get("target") == self.focus.backend
        if not (mine or aimed or b.txn or b.pc is not steps.IDLE or b is self.helper):
            return make(b)  # another backend's Wake or client move
        if not mine and move["step"] in steps.MID_READ:
            return make(b)

        old, cursor = narrate.frame(self, self.watched), b.cursor
        self._sent.clear()
        result = make(b)
        new = narrate.frame(self, self.watched)
        last = self.focus is not None and self.moves == self.focus.move
        own = mine or aimed or last or old["slots"] != new["slots"]
        if own or move["step"] in _QUEUE_STEPS:
            told = move | {
                "source": steps.SOURCE[move["step"]],
                "note": narrate.note(self, b, move, old, cursor, self._sent),
                "changes": narrate.changes(self, b.name, old, new),
                "state": new,
            }
            if b.pc in steps.MID_READ:
                told["reading"] = [b.cursor, b.limit]
            if self._sent:
                told["sent"] = [entry.at for entry in self._sent]
            if self.whole:
                self.kept[-1] = told
            else:
                self._keep(self._own if own else self._others, told)
        return result

    def _keep(self, shown: deque[tuple[int, Move]], told: Move) -> None:
        # The last page of a long batch stands for all, which would crowd out everything else.
        if shown and told["step"] == steps.APPEND_PAGE:
            previous = shown[-1][1]
            if (previous["backend"], previous["step"]) == (told["backend"], told["step"]):
                shown.pop()
        shown.append((self.moves, told))

    def trace(self, name: str | None = None, **labels: Any) -> Trace:
        """The moves so far, as the counterexample to a property if one is named."""
        shown = sorted([*self._own, *self._others], key=lambda each: each[0])
        kept = list(self.kept)
        for number, told in shown:
            if self.complete:
                kept[number - 1] = told
            else:
                kept.append(told | {"number": number})
        violation = self.focus or self.monitor.violations.get(name or "")
        names = {step["backend"] for step in kept}
        return {
            "format": 1,
            "model": "notify",
            "protocol": self.protocol.spec,
            **labels,
            "property": name,
            "message": violation.message if violation else labels.get("message", ""),
            "complete": self.complete,
            "geometry": asdict(self.geometry),
            "backends": [each for each in self.cast if self.complete or each["name"] in names],
            "steps": kept,
        }


def start(
    protocol: Protocol, geometry: Geometry, backends: Sequence[Mapping[str, Any]]
) -> Recorder:
    """A recorder whose backends already listen on their first channels."""
    recorder = Recorder(protocol, geometry)
    moves.populate(recorder, backends)
    recorder.kept.clear()
    recorder.cast = [dict(each) for each in backends]
    return recorder


def record(recorder: Recorder, made: Iterable[Move]) -> bool:
    """Make the moves in turn. False if one was not enabled."""
    for move in made:
        if not moves.enabled(recorder, move):
            return False
        moves.make(recorder, move)
    return True


def explain(drive: Callable[[Machine], object], machine: Machine) -> list[dict[str, Any]]:
    """The violations that `drive(machine)` ran into, each with the steps that led to it."""
    found = []
    for violation in machine.monitor.violations.values():
        recorder = Recorder(machine.protocol, machine.geometry, focus=violation)
        with suppress(_Enough):
            drive(recorder)
        found.append(
            {
                "property": violation.property,
                "backend": violation.backend,
                "message": violation.message,
                "trace": recorder.trace(violation.property),
            }
        )
    return found
