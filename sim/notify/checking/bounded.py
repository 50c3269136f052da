"""The notify queue in a situation: what its clients may still do. Situations.tla says the same."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from sim.base.errors import InputError
from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify.checking.outside import outside_of
from sim.notify.checking.plugin_state import PluginState
from sim.notify.checking.sessions import BoundedSession, Change, in_order
from sim.notify.checking.situations import backends
from sim.notify.machine import steps
from sim.notify.machine.hooks import QUERIES
from sim.notify.machine.state import Backend
from sim.notify.protocols.plugins import own_hooks
from sim.notify.traces.adapter import Adapter, Setup
from sim.notify.traces.moves import Lists

COMMANDS = {"begin": steps.BEGIN, "queue-usage": steps.QUEUE_USAGE, "disconnect": steps.DISCONNECT}


class BoundedModel(Adapter):
    """A model's machine, with what remains of its bounds."""

    def __init__(self, model: Model) -> None:
        bounds = model.bounds
        sessions: tuple[BoundedSession, ...] = model.situation.sessions(bounds)
        super().__init__(model, Setup(bounds.geometry(), backends(model)))
        self.sessions = {self.queue.backends[each.name]: each for each in sessions}
        self.backends = list(self.sessions)
        self.queue.reads_fail = any("read-error" in each.may for each in sessions)
        self.entries: int = bounds.entries
        self.commands: int = bounds.commands
        self.errors: int = bounds.commands * self.queue.reads_fail
        self.plugin_state = PluginState(self.queue, self.backends)
        if hooks := self.queue.own_hooks:
            hooks.everyone = self.backends
            hooks.notifiers = frozenset(
                b for b, session in self.sessions.items() if not session.audible
            )
            hooks.around = self._checked
            hooks.seen.clear()  # nothing can have come between the moves so far
            parts = own_hooks(model.protocol)
            self._outside = outside_of(*(getattr(model.protocol, key) for key in parts))
            self._selves = [vars(getattr(self.queue.protocol, key)) for key in parts]

    def _checked(self, hook: str, call: Callable[[], Any]) -> Any:
        if hook not in QUERIES:
            return self._outside.call(hook, self._selves, call)
        before = self.plugin_state.frozen().key
        result = self._outside.call(hook, self._selves, call)
        if self.plugin_state.frozen().key != before:
            raise InputError(
                f"{hook} changes slot.extra or what is kept on m, but the checks call it too, so "
                "it may only read"
            )
        return result

    def apply(self, move: Move) -> None:
        step = move.step
        if step == steps.PRE_COMMIT:
            self.entries -= len(move.arg.notify)
            self.commands -= any(move.arg[1:])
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
        alike = set()
        for b, session in self.sessions.items():
            if b.pc is not steps.IDLE:
                found += self.faults(b) if session.may else ()
            elif room:
                found += [Move(b.name, steps.END)] * b.in_transaction
                # Of idle sessions that differ in name only, the first goes.
                key = session.kind, b.try_advance_tail, b.in_transaction
                if (self.entries or self.commands) and not (session.kind and key in alike):
                    alike.add(key)
                    found += (*self.commits(b), *self.commands_of(b))
        return found

    def changes(self, b: Backend) -> list[Change]:
        """It UNLISTENs only channels that it is on, and LISTENs on one again only in a mix."""
        session = self.sessions[b]
        if "any-order" in session.may and self.commands:
            return [in_order(each.actions, b.channels) for each in session.changes]
        return [
            each
            for each in (session.changes if self.commands else ())
            if b.channels.union(each.listen).issuperset(each.unlisten)
            and ("mix" in session.may or b.channels.isdisjoint(each.listen))
        ]

    def commits(self, b: Backend) -> Iterator[Move]:
        batches = [each for each in self.sessions[b].batches if len(each) <= self.entries]
        changes = self.changes(b)
        for batch in batches:
            yield Move(b.name, steps.PRE_COMMIT, Lists(batch))
        for batch in [(), *batches] if "mix" in self.sessions[b].may else [()]:
            yield from (Move(b.name, steps.PRE_COMMIT, Lists(batch, *each)) for each in changes)

    def commands_of(self, b: Backend) -> Iterator[Move]:
        may = self.sessions[b].may if self.commands else ()
        return filter(self.allows, (Move(b.name, COMMANDS[k]) for k in may if k in COMMANDS))

    def faults(self, b: Backend) -> list[Move]:
        may = self.sessions[b].may
        if "abort" in may and self.queue.can_abort(b):
            return [Move(b.name, steps.ABORT)]
        if "read-error" in may and self.errors and self.queue.can_fail_read(b):
            return [Move(b.name, steps.READ_ERROR)]
        return []
