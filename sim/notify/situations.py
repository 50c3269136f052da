"""The seven situations, for the step machine. models/tlc/Situations.tla is their twin."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from itertools import product
from typing import Any

from sim.base.errors import InputError, unknown
from sim.core.trace import Move
from sim.notify import moves, record
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Geometry
from sim.notify.protocols.protocol import Protocol

ROOMY = 1000  # pages: more than any search can fill
#: The steps that count against the bound `commands`. Ending a transaction is always allowed.
_COMMANDS = (steps.BEGIN, steps.PRE_COMMIT, steps.QUEUE_USAGE, steps.DISCONNECT, steps.READ_ERROR)


def _bound(default: int, least: int, most: int, text: str) -> Any:
    return field(default=default, metadata={"least": least, "most": most, "help": text})


@dataclass(frozen=True)
class Bounds:
    notifiers: int = _bound(2, 1, 8, "backends that notify")
    listeners: int = _bound(1, 0, 8, "listeners registered from the start")
    entries: int = _bound(3, 1, 64, "notifications in all")
    batch: int = _bound(2, 1, 16, "notifications in one transaction")
    channels: int = _bound(2, 1, 2, "channels with traffic")
    commands: int = _bound(0, 0, 32, "disconnects, cancels and statements other than NOTIFY")
    page_size: int = _bound(1, 1, 16, "entries per page")
    cleanup_delay: int = _bound(2, 1, 16, "QUEUE_CLEANUP_DELAY, in pages")
    max_pages: int = _bound(ROOMY, 1, ROOMY, "max_notify_queue_pages")

    def but(self, changes: Mapping[str, int]) -> Bounds:
        known = {each.name: each.metadata for each in fields(self)}
        for name, value in changes.items():
            if name not in known:
                raise InputError(unknown("bound", name, known))
            least, most = known[name]["least"], known[name]["most"]
            if type(value) is not int or not least <= value <= most:
                raise InputError(f"{name} must be from {least} to {most}, not {value!r}")
        return replace(self, **changes)

    def under(self, protocol: Protocol) -> Bounds:
        """A protocol's own cleanup delay overrides the model's."""
        return replace(self, cleanup_delay=protocol.cleanup_delay or self.cleanup_delay)

    def geometry(self) -> Geometry:
        return Geometry(self.page_size, 1, 1, self.cleanup_delay, self.max_pages)

    def stated(self) -> dict[str, int]:
        """For a result: every bound that limits anything."""
        idle = {"commands": 0, "max_pages": ROOMY}
        return {name: value for name, value in asdict(self).items() if idle.get(name) != value}


@dataclass(frozen=True)
class Situation:
    name: str
    description: str
    bounds: Bounds = field(default_factory=Bounds)
    extra: str = ""  # the one backend that is neither a notifier nor a settled listener


SITUATIONS = {
    each.name: each
    for each in (
        Situation("steady", "Registered listeners; overlapping notifiers; wanted and unwanted."),
        Situation("aborts", "The same, and a notifier may abort at any point before Commit."),
        Situation(
            "joining",
            "A first LISTEN during traffic, beside a registered listener.",
            Bounds(entries=2, channels=1, commands=1),
            extra="j1",
        ),
        Situation(
            "relisten",
            "A listener begins transactions, UNLISTENs, LISTENs again or disconnects.",
            Bounds(notifiers=1, listeners=0, batch=1, channels=1, commands=3),
            extra="r1",
        ),
        Situation("databases", "Notifiers in two databases, with the same channel names."),
        Situation("read-error", "A query cancel strikes one read.", Bounds(commands=1)),
        Situation(
            "full",
            "A small queue, and a listener that may sit in a transaction.",
            Bounds(notifiers=1, entries=4, batch=3, commands=1, max_pages=2),
        ),
    )
}


def situation(name: str) -> Situation:
    if name.lower() not in SITUATIONS:
        raise InputError(unknown("situation", name, SITUATIONS))
    return SITUATIONS[name.lower()]


@dataclass(frozen=True)
class Model:
    """One protocol in one situation, within bounds."""

    protocol: Protocol
    situation: Situation
    bounds: Bounds
    #: TLC leaves out interleavings that cannot matter: Hurried, in Situations.tla.
    reduced: bool = True

    @classmethod
    def of(cls, protocol: Protocol, name: str, **changes: int) -> Model:
        found = situation(name)
        return cls(protocol, found, found.bounds.but(changes).under(protocol))

    def backends(self) -> list[dict[str, Any]]:
        def backend(name: str, number: int, channels: str) -> dict[str, Any]:
            second = self.situation.name == "databases" and number % 2 == 0
            return {"name": name, "database": "db2" if second else "db1", "channels": [*channels]}

        cast = [backend(f"n{i}", i, "") for i in range(1, self.bounds.notifiers + 1)]
        by_parity = "ab" if self.situation.name == "joining" else "ba"
        cast += [backend(f"l{i}", i, by_parity[i % 2]) for i in range(1, self.bounds.listeners + 1)]
        if extra := self.situation.extra:
            cast.append(backend(extra, 1, "a" if extra == "r1" else ""))
        return cast

    def labels(self) -> dict[str, Any]:
        return {"situation": self.situation.name, "bounds": self.bounds.stated()}

    def recorder(self) -> record.Recorder:
        return record.start(self.protocol, self.bounds.geometry(), self.backends())


class World:
    """A model's machine, with what its clients may still do."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.machine = Machine(model.protocol, model.bounds.geometry())
        moves.populate(self.machine, model.backends())
        self.cast = list(self.machine.backends.values())
        self.notifiers = self.cast[: model.bounds.notifiers]
        self.listeners = self.cast[model.bounds.notifiers :][: model.bounds.listeners]
        self.entries = model.bounds.entries
        self.commands = model.bounds.commands
        self.made: list[Move] = []

    def make(self, move: Move) -> None:
        if "notify" in move:
            self.entries -= len(move["notify"])
        elif move["step"] in _COMMANDS:
            self.commands -= 1
        moves.make(self.machine, move)
        self.made.append(move)

    def all_moves(self) -> list[Move]:
        return [*self.server_moves(), *self.notifications(), *self.statements(), *self.faults()]

    def server_moves(self) -> Iterator[Move]:
        for b in self.cast:
            if b.pc is steps.SEND_SIGNAL:
                yield from (_move(b, b.pc, target=each.name) for each in b.targets)
            elif step := self.machine.next_step(b):
                yield _move(b, step)
        yield from (moves.timer_move(self.machine, b) for b in self.machine.timers)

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
                yield _move(b, steps.PRE_COMMIT, notify=[[channel, 1] for channel in batch])

    def statements(self) -> list[Move]:
        """What clients other than the notifiers may say."""
        name, extra = self.model.situation.name, self.cast[-1]
        found = []
        if self.commands and name == "joining":
            found = [_move(extra, steps.PRE_COMMIT, listen=["b" if extra.channels else "a"])]
        elif self.commands and name == "relisten":
            toggle = {"unlisten" if extra.channels else "listen": ["a"]}
            found = [
                _move(extra, steps.PRE_COMMIT, **toggle),
                _move(extra, steps.BEGIN),
                _move(extra, steps.DISCONNECT),
            ]
        elif self.commands and name == "full":
            found = [_move(b, s) for b in self.listeners for s in (steps.BEGIN, steps.QUEUE_USAGE)]
        found += [_move(b, steps.END) for b in self.cast if b.in_transaction]
        idle = {b.name for b in self.cast if b.pc is steps.IDLE}
        return [m for m in found if m["backend"] in idle and moves.enabled(self.machine, m)]

    def faults(self) -> list[Move]:
        name = self.model.situation.name
        if name == "aborts":
            return [_move(b, steps.ABORT) for b in self.notifiers if b.pc in steps.ABORTABLE]
        if name == "read-error" and self.commands:
            reading = [b for b in self.listeners if b.pc is steps.TAKE_SNAPSHOT]
            return [_move(b, steps.READ_ERROR) for b in reading]
        return []


def _move(backend: Backend, step: str, **arguments: object) -> Move:
    return {"backend": backend.name, "step": step, **arguments}
