"""The notify queue behind the interface that all mechanisms share, with clients that are free."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from sim.core import machine as core
from sim.core.machine import Frame, Move
from sim.core.mechanism import Model
from sim.core.saved import Exact
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Entry, Geometry
from sim.notify.traces import moves, narrate
from sim.notify.traces.moves import Lists

Size = Annotated[int, Field(ge=1, le=2**31)]
_QUEUE_STEPS = frozenset({
    steps.APPEND_PAGE, steps.APPEND_COMMITTED, steps.ABORT, steps.ADVANCE_TAIL, steps.TRUNCATE,
    steps.PUBLISH_TAIL,
})  # fmt: skip


@dataclass(frozen=True)
class Cast:
    """In place of bounds, for a run or a saved trace: the queue's sizes and who is connected."""

    geometry: Geometry
    #: Each with a `name`, a `database` and its first `channels`.
    backends: Sequence[Mapping[str, Any]] = ()
    bounds: Mapping[str, int] = field(default_factory=dict)

    def stated(self) -> dict[str, int]:
        return dict(self.bounds)


class _Arguments(Exact):
    target: str = ""
    notify: list[Annotated[tuple[str, Size], Field(strict=False)]] = Field(default_factory=list)
    listen: list[str] = Field(default_factory=list)
    unlisten: list[str] = Field(default_factory=list)
    actions: list[Annotated[tuple[str, str], Field(strict=False)]] = Field(default_factory=list)
    socket_room: int | None = None


class Stage(core.Machine):
    """Moves by name on the queue's own machine, `queue`, and their narration."""

    SOURCE = steps.SOURCE
    INTERNAL = frozenset(SOURCE) - moves.CHOSEN
    STARTS = frozenset({steps.PRE_COMMIT, steps.WAKE, steps.BEGIN})
    REVISION = 2  # in 1, Abort was one step, and any read could fail

    def __init__(self, model: Model, cast: Cast | None = None) -> None:
        self.model = model
        cast = cast or model.bounds
        self.first = [dict(each) for each in cast.backends]
        self.adopt(Machine(model.protocol, cast.geometry))
        moves.populate(self.queue, self.first)

    def adopt(self, queue: Machine) -> None:
        self.queue = queue
        self.violations = queue.monitor.violations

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
        return next(iter(Stage.enabled(self)), None) or next(filter(self.allows, ends), None)

    def state(self) -> dict[str, Any]:
        raise NotImplementedError("only a World keeps the history that the spec's variables need")

    def lighter(self, move: Move) -> Iterator[Move]:
        if move.step == steps.PRE_COMMIT and not move.arg.actions:
            lists: Lists = move.arg
            for name, items in lists._asdict().items():
                for i in range(len(items) if sum(map(len, lists)) > 1 else 0):
                    yield move._replace(arg=lists._replace(**{name: items[:i] + items[i + 1 :]}))

    def _watched(self, watched: Collection[str] | None) -> list[Backend]:
        return [b for b in self.queue.backends.values() if watched is None or b.name in watched]

    def frame(self, watched: Collection[str] | None = None) -> Frame:
        return narrate.frame(self.queue, self._watched(watched))

    def narrate(
        self, move: Move, make: Callable[[], Any], watched: Collection[str] | None
    ) -> tuple[Any, dict[str, Any]]:
        queue, b = self.queue, moves.backend_of(self.queue, move)
        assert b is not None
        shown, sent, deliver = self._watched(watched), [], queue.on_deliver

        def delivered(backend: Backend, entry: Entry) -> None:
            sent.append(entry)
            deliver(backend, entry)

        old, cursor = narrate.frame(queue, shown), b.cursor
        queue.on_deliver = delivered
        outcome = make()
        queue.on_deliver = deliver
        new = narrate.frame(queue, shown)
        step = {"backend": b.name, "step": move.step, **self.encode(move)}
        return outcome, {
            "note": narrate.note(queue, b, step, old, cursor, sent),
            "changes": narrate.changes(queue, b.name, old, new),
            "state": new,
            **({"reading": [b.cursor, b.limit]} if b.pc in steps.MID_READ else {}),
            **({"sent": [entry.at for entry in sent]} if sent else {}),
        }

    def header(self, acted: Sequence[str], complete: bool) -> dict[str, Any]:
        cast = [each for each in self.first if complete or each["name"] in acted]
        return {"geometry": asdict(self.queue.geometry), "backends": cast}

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
    def encode(move: Move) -> dict[str, Any]:
        if isinstance(lists := move.arg, Lists):
            return {
                name: [each if isinstance(each, str) else list(each) for each in items]
                for name, items in lists._asdict().items()
                if items
            }
        if isinstance(move.arg, moves.Room):
            return move.arg._asdict()
        return {"target": move.arg} if move.arg else {}

    def decode(self, step: Mapping[str, Any]) -> Move:
        given = _Arguments.model_validate(step)
        if any(size > self.queue.page_size for _, size in given.notify):
            raise ValueError("a notification is larger than a page")
        arg: Any = given.target or 0
        if step["step"] == steps.PRE_COMMIT:
            arg = Lists(*(tuple(getattr(given, name)) for name in Lists._fields))
        elif given.socket_room is not None:
            arg = moves.Room(given.socket_room)
        return Move(step["backend"], step["step"], arg)
