"""The notify queue in a situation: what its clients may still do."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify import moves
from sim.notify.machine import steps
from sim.notify.machine.state import Backend, Entry
from sim.notify.projection import project
from sim.notify.situations import backends
from sim.notify.stage import Cast, Stage
from sim.search.tla import Record

#: The steps that count against the bound `commands`. Ending a transaction is always allowed.
_COMMANDS = (steps.BEGIN, steps.PRE_COMMIT, steps.QUEUE_USAGE, steps.DISCONNECT, steps.READ_ERROR)


class World(Stage):
    """A model's machine, with what its clients may still do."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, Cast(model.bounds.geometry(), backends(model)))
        self.cast = list(self.queue.backends.values())
        self.notifiers = self.cast[: model.bounds.notifiers]
        self.listeners = self.cast[model.bounds.notifiers :][: model.bounds.listeners]
        self.entries = model.bounds.entries
        self.commands = model.bounds.commands
        # What the machine forgets and the spec keeps: deleted entries and past deliveries.
        self.archive: dict[int, Entry] = {}
        self.inbox: dict[Backend, tuple[int, ...]] = dict.fromkeys(self.cast, ())
        self.queue.on_deliver = self._delivered

    def _delivered(self, backend: Backend, entry: Entry) -> None:
        self.inbox[backend] += (entry.at,)

    def apply(self, move: Move) -> None:
        if move.step == steps.PRE_COMMIT and move.arg.notify:
            self.entries -= len(move.arg.notify)
        elif move.step in _COMMANDS:
            self.commands -= 1
        head = self.queue.head
        super().apply(move)
        if self.queue.head != head:
            self.archive |= self.queue.entries

    def state(self) -> dict[str, Any]:
        left = Record(entries=self.entries, commands=self.commands)
        return project(self.queue, self.cast, self.archive.values(), self.inbox) | {"left": left}

    def enabled(self) -> list[Move]:
        return [*super().enabled(), *self.notifications(), *self.statements(), *self.faults()]

    def notifications(self) -> Iterator[Move]:
        """Of idle notifiers that differ in name only, the first goes."""
        idle: dict[object, Backend] = {}
        for b in self.notifiers:
            if b.pc is steps.IDLE:
                idle.setdefault((b.database, b.try_advance_tail), b)
        channels = "ab"[: self.model.bounds.channels]
        for size in range(1, min(self.model.bounds.batch, self.entries) + 1):
            batches = product(channels, repeat=size) if size <= 2 else [c * size for c in channels]
            for batch, b in product(batches, idle.values()):
                yield moves.pre_commit(b.name, [(channel, 1) for channel in batch])

    def statements(self) -> list[Move]:
        """What clients other than the notifiers may say."""
        name, extra = self.model.situation.name, self.cast[-1]
        found = []
        if self.commands and name == "joining":
            found = [moves.pre_commit(extra.name, listen=["b" if extra.channels else "a"])]
        elif self.commands and name == "relisten":
            toggle: dict[str, Any] = {"unlisten" if extra.channels else "listen": ["a"]}
            found = [
                moves.pre_commit(extra.name, **toggle),
                Move(extra.name, steps.BEGIN),
                Move(extra.name, steps.DISCONNECT),
            ]
        elif self.commands and name == "full":
            found = [
                Move(b.name, s) for b in self.listeners for s in (steps.BEGIN, steps.QUEUE_USAGE)
            ]
        found += [Move(b.name, steps.END) for b in self.cast if b.in_transaction]
        idle = {b.name for b in self.cast if b.pc is steps.IDLE}
        return [m for m in found if m.backend in idle and moves.enabled(self.queue, m)]

    def faults(self) -> list[Move]:
        name = self.model.situation.name
        if name == "aborts":
            return [Move(b.name, steps.ABORT) for b in self.notifiers if b.pc in steps.ABORTABLE]
        if name == "read-error" and self.commands:
            reading = [b for b in self.listeners if b.pc is steps.TAKE_SNAPSHOT]
            return [Move(b.name, steps.READ_ERROR) for b in reading]
        return []
