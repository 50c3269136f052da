"""The notify queue behind the interface that all mechanisms share, with clients that are free."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import TypeAdapter

from sim.core import machine as core
from sim.core import trace
from sim.core.machine import Move, Variables, Violation
from sim.core.mechanism import Model
from sim.core.trace import Arguments, Frame, Narration, Setting, Step
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Entry, Geometry
from sim.notify.traces import causes, moves, narrate
from sim.notify.traces.moves import Lists
from sim.search.shrink import without_each

_LISTS = TypeAdapter(Lists)
_QUEUE_STEPS = frozenset({
    steps.APPEND_PAGE, steps.APPEND_COMMITTED, steps.ABORT, steps.ADVANCE_TAIL, steps.TRUNCATE,
    steps.PUBLISH_TAIL,
})  # fmt: skip


@dataclass(frozen=True)
class Setup:
    """In place of bounds, for a run or a saved trace: the queue's sizes and who is connected."""

    geometry: Geometry
    backends: Sequence[trace.Backend] = ()
    bounds: Mapping[str, int] = field(default_factory=dict)

    def stated(self) -> dict[str, int]:
        return dict(self.bounds)


class Adapter(core.Machine):
    """Moves by name on the queue's own machine, `queue`, and their narration."""

    SOURCE = steps.SOURCE
    INTERNAL = frozenset(SOURCE) - moves.CHOSEN
    STARTS = frozenset({steps.PRE_COMMIT, steps.WAKE, steps.BEGIN})
    REVISION = 2  # in 1, Abort was one step, and any read could fail

    def __init__(self, model: Model, setup: Setup | None = None) -> None:
        self.model = model
        setup = setup or model.bounds
        self.first = [each.copy() for each in setup.backends]
        self.adopt(Machine(model.protocol, setup.geometry))
        moves.populate(self.queue, self.first)

    def adopt(self, queue: Machine) -> None:
        self.queue = queue
        self._seen: list[causes.NarratedStep] = []
        self.violations = queue.monitor.violations
        queue.monitor.excused = self.model.excused

    def enabled(self) -> list[Move]:
        """The server's moves. What clients say is for a situation or a driver to choose."""
        queue, found = self.queue, []
        for b in queue.backends.values():
            if b.pc is steps.SEND_SIGNAL:
                found += [Move(b.name, b.pc, each.name) for each in b.targets]
            elif step := queue.next_step(b):
                found.append(Move(b.name, step))
        return found + [moves.timer_move(queue, b) for b in queue.timers]

    def allows(self, move: Move) -> bool:
        return moves.enabled(self.queue, move)

    def apply(self, move: Move) -> None:
        moves.make(self.queue, move)

    def next_move(self, backend: str | None = None) -> Move | None:
        """With no backend named, open transactions end once the server has nothing else to do."""
        queue = self.queue
        if backend is not None:
            b = queue.backends.get(backend)
            return moves.next_move(queue, b) if b else None
        ends = (Move(b.name, steps.END) for b in queue.backends.values() if b.in_transaction)
        return next(iter(Adapter.enabled(self)), None) or next(filter(self.allows, ends), None)

    def state(self) -> Variables:
        raise NotImplementedError(
            "only a BoundedModel keeps the history that the spec's variables need"
        )

    def lighter(self, move: Move) -> Iterator[Move]:
        if move.step == steps.PRE_COMMIT and not move.arg.actions:
            lists: Lists = move.arg
            for name, items in lists._asdict().items():
                for fewer in without_each(items) if sum(map(len, lists)) > 1 else ():
                    yield move._replace(arg=lists._replace(**{name: tuple(fewer)}))

    def _watched(self, watched: Collection[str] | None) -> list[Backend]:
        return [b for b in self.queue.backends.values() if watched is None or b.name in watched]

    def frame(self, watched: Collection[str] | None = None) -> Frame:
        return narrate.frame(self.queue, self._watched(watched))

    def narrate(
        self, move: Move, make: Callable[[], Any], watched: Collection[str] | None
    ) -> tuple[Any, Narration]:
        queue, b = self.queue, moves.backend_of(self.queue, move)
        assert b is not None
        shown, sent, deliver = self._watched(watched), [], queue.on_deliver

        def delivered(backend: Backend, entry: Entry) -> None:
            sent.append(entry)
            deliver(backend, entry)

        old, cursor = narrate.frame(queue, shown), b.cursor
        txn, before = b.txn, causes.look(queue, shown)
        queue.on_deliver = delivered
        outcome = make()
        queue.on_deliver = deliver
        new = narrate.frame(queue, shown)
        after = causes.look(queue, shown)
        self._seen.append(causes.NarratedStep(queue.moves, move, txn, sent, before, after))
        step = self.as_step(move)
        told: Narration = {
            "note": narrate.note(queue, b, step, old, cursor, sent),
            "changes": narrate.changes(queue, b.name, old, new),
            "state": new,
        }
        if b.pc in steps.MID_READ:
            told["reading"] = [b.cursor, b.limit]
        if sent:
            told["sent"] = [entry.at for entry in sent]
        return outcome, told

    def cause(self, violation: Violation) -> causes.Cause | None:
        return causes.cause_of(self.queue, self._seen, violation)

    def header(self, acted: Sequence[str], complete: bool) -> Setting:
        setup = [each for each in self.first if complete or each["name"] in acted]
        return {"geometry": self.queue.geometry.as_json(), "backends": setup}

    def concerns(self, move: Move, victim: str) -> Literal["victim", "all"] | None:
        if victim in (move.backend, move.arg):
            return "victim"
        return "all" if move.step in _QUEUE_STEPS else None

    def glimpse(self, victim: str) -> object:
        b = self.queue.backends.get(victim)
        return b and (b.pos, b.wakeup_pending, b.is_advancing, self.queue.positions.fields(b))

    def visible(self, told: str) -> object:
        """What every protocol has, and what decides safety."""
        queue = self.queue
        backends = [
            (b.pos, b.deliveries, b.interrupt, b.cursor, sorted(each.name for each in b.targets))
            for b in queue.backends.values()
        ]
        return queue.head, queue.tail, queue.stop_page, backends

    def split_off(self, move: Move, revision: int) -> Move | None:
        rest = self.next_move(move.backend) if move.step == steps.ABORT else None
        return (
            rest if rest and rest.step in (steps.MARK_ABORTED, steps.RELEASE_WRITER_LOCK) else None
        )

    @staticmethod
    def encode(move: Move) -> Arguments:
        if isinstance(move.arg, moves.Room):
            return {"socket_room": int(move.arg.socket_room)}
        if not isinstance(lists := move.arg, Lists):
            return {"target": move.arg} if move.arg else {}
        given: Arguments = {}
        if lists.notify:
            given["notify"] = [list(each) for each in lists.notify]
        if lists.listen:
            given["listen"] = list(lists.listen)
        if lists.unlisten:
            given["unlisten"] = list(lists.unlisten)
        if lists.actions:
            given["actions"] = [list(each) for each in lists.actions]
        return given

    def decode(self, step: Step) -> Move:
        arg: Any = step.get("target") or 0
        if step["step"] == steps.PRE_COMMIT:
            arg = _LISTS.validate_python([step.get(name, ()) for name in Lists._fields])
            if not all(0 < size <= self.queue.page_size for _, size in arg.notify):
                raise ValueError("a notification is empty, or larger than a page")
        elif "socket_room" in step:
            arg = moves.Room(step["socket_room"])
        return Move(step["backend"], step["step"], arg)
