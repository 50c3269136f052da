"""The notify queue in a situation: what its clients may still do. Situations.tla says the same."""

from __future__ import annotations

from collections.abc import Iterator

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify.checking.sessions import Change, Role
from sim.notify.checking.situations import backends
from sim.notify.machine import steps
from sim.notify.machine.state import Backend
from sim.notify.traces.adapter import Cast, Stage
from sim.notify.traces.moves import Lists

COMMANDS = {"begin": steps.BEGIN, "queue-usage": steps.QUEUE_USAGE, "disconnect": steps.DISCONNECT}


class World(Stage):
    """A model's machine, with what remains of its bounds."""

    def __init__(self, model: Model) -> None:
        bounds = model.bounds
        roles: tuple[Role, ...] = model.situation.cast(bounds)
        super().__init__(model, Cast(bounds.geometry(), backends(model)))
        self.roles = {self.queue.backends[each.name]: each for each in roles}
        self.cast = list(self.roles)
        self.queue.reads_fail = any("read-error" in each.may for each in roles)
        self.entries: int = bounds.entries
        self.commands: int = bounds.commands
        self.errors: int = bounds.commands * self.queue.reads_fail

    def apply(self, move: Move) -> None:
        step = move.step
        if step == steps.PRE_COMMIT:
            self.entries -= len(move.arg.notify)
            self.commands -= bool(move.arg.listen or move.arg.unlisten)
        elif step == steps.READ_ERROR:
            self.errors -= 1
        elif step in COMMANDS.values():
            self.commands -= 1
        super().apply(move)

    def has_room(self) -> bool:
        """May one more backend set to work?"""
        overlap: int = self.model.bounds.overlap
        backends = self.queue.backends.values()
        return overlap >= len(backends) or overlap > sum(b.pc is not steps.IDLE for b in backends)

    def enabled(self) -> list[Move]:
        found, room = super().enabled(), self.has_room()
        if not room:
            found = [each for each in found if each.step not in (steps.WAKE, steps.RESET_LATCH)]
        twins = set()
        for b, role in self.roles.items():
            if b.pc is not steps.IDLE:
                found += self.faults(b) if role.may else ()
            elif room:
                found += [Move(b.name, steps.END)] * b.in_transaction
                # Of idle sessions that differ in name only, the first goes.
                twin = role.kind, b.try_advance_tail, b.in_transaction
                if (self.entries or self.commands) and not (role.kind and twin in twins):
                    twins.add(twin)
                    found += (*self.commits(b), *self.commands_of(b))
        return found

    def changes(self, b: Backend) -> list[Change]:
        """It UNLISTENs only channels that it is on, and LISTENs on one again only in a mix."""
        role = self.roles[b]
        return [
            (listen, unlisten)
            for listen, unlisten in (role.changes if self.commands else ())
            if b.channels.union(listen).issuperset(unlisten)
            and ("mix" in role.may or b.channels.isdisjoint(listen))
        ]

    def commits(self, b: Backend) -> Iterator[Move]:
        batches = [each for each in self.roles[b].batches if len(each) <= self.entries]
        changes = self.changes(b)
        for batch in batches:
            yield Move(b.name, steps.PRE_COMMIT, Lists(batch))
        for batch in [(), *batches] if "mix" in self.roles[b].may else [()]:
            yield from (Move(b.name, steps.PRE_COMMIT, Lists(batch, *each)) for each in changes)

    def commands_of(self, b: Backend) -> Iterator[Move]:
        may = self.roles[b].may if self.commands else ()
        return filter(self.allows, (Move(b.name, COMMANDS[k]) for k in may if k in COMMANDS))

    def faults(self, b: Backend) -> list[Move]:
        may = self.roles[b].may
        if "abort" in may and self.queue.can_abort(b):
            return [Move(b.name, steps.ABORT)]
        if "read-error" in may and self.errors and self.queue.can_fail_read(b):
            return [Move(b.name, steps.READ_ERROR)]
        return []
