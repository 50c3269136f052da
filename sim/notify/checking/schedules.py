"""Schedules with few preemptions and long stalls.

Picking each step at random almost never holds one backend still while another takes ten steps,
which is what these races need. So every backend runs on as far as it can, unless a turn has set
it a trap: it then stalls just before that step until a later turn lets it go. Each schedule also
draws its own odds, since a fault may need much of one kind of move and none of another.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify.checking.bounded import World
from sim.notify.machine import steps
from sim.notify.machine.state import Backend
from sim.notify.traces import moves
from sim.notify.traces.moves import Lists
from sim.search.walk import Played, Walk

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# The windows that matter most appear twice.
_COMMIT_TRAPS = (
    steps.CHOOSE_TARGETS, steps.CHOOSE_TARGETS, steps.COMMIT, steps.COMMIT, steps.APPEND_PAGE,
    steps.SEND_SIGNAL, steps.ADVANCE_TAIL, steps.TRUNCATE,
)  # fmt: skip
_LISTEN_TRAPS = (
    steps.APPLY_LISTENS, steps.APPLY_LISTENS, steps.COMMIT, steps.STAGE_LISTEN, steps.BEGIN_READ,
    steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.END_READ,
)  # fmt: skip
_READ_TRAPS = (
    steps.TAKE_SNAPSHOT, steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.WAKE, steps.WAKE,
    steps.END_READ, steps.END_READ, steps.BEGIN_READ,
)  # fmt: skip
_USUAL = frozenset({*_COMMIT_TRAPS, *_LISTEN_TRAPS, *_READ_TRAPS})
#: Any other step, such as those that only some protocols take.
_RARE_TRAPS = tuple(each for each in steps.SOURCE if each not in _USUAL | moves.CHOSEN)
#: For each kind of turn, the weights that a schedule may give it.
_WEIGHTS = {
    "notify": (4, 4, 8),
    "change": (0, 0, 2, 6),
    "toggle": (0, 3, 8),
    "statement": (0, 2, 4),
    "end": (1, 3),
    "fault": (0, 3, 12),
    "release": (1, 2, 4),
    "timer": (1, 4),
    "drain": (0, 0, 1),
}


class Schedule(NamedTuple):
    turns: int
    seed: int
    small: bool = False  # the smallest cast in which races are still possible


class Stalls(Walk):
    def schedules(self) -> SearchStrategy[Schedule]:
        from hypothesis import strategies as st

        # Two draws in all: Hypothesis spends longer on a draw than the machine does on a turn.
        bounds = self.model.bounds
        turns = st.sampled_from(range(3, 4 + bounds.entries + bounds.commands))
        return st.builds(Schedule, turns, st.binary(min_size=8, max_size=8).map(int.from_bytes))

    def short_schedules(self, random: Random) -> Iterator[Schedule]:
        """Deleting from a long run seldom gives the shortest, as page numbers then shift."""
        return (Schedule(random.randint(1, 7), random.getrandbits(64), True) for _ in range(1000))

    def play(self, schedule: Schedule) -> Played:
        """Take the turns, then stop the traffic and drain."""
        random = Random(schedule.seed)
        run = _Run(_drawn(self.model, random, small=schedule.small), random)
        for _ in range(schedule.turns):
            run.turn()
        run.drain()
        while move := run.world.next_move():
            run.make(move)
        return Played(run.world.model, run.world, run.made)


def _drawn(model: Model, random: Random, *, small: bool) -> Model:
    """The model with fewer sessions, perhaps, and whatever else its situation varies."""
    bounds, situation = model.bounds, model.situation
    drawn = {name: random.randint(1, getattr(bounds, name)) for name in situation.vary}
    for name in sorted(situation.counts):
        most = getattr(bounds, name)
        least = min(most, 2 if name == "notifiers" else max(1, situation.bounds.get(name, 1)))
        drawn[name] = least if small else random.randint(least, most)
    return replace(
        model, bounds=situation.recounted(replace(bounds, **drawn).under(model.protocol))
    )


class _Run:
    def __init__(self, model: Model, random: Random) -> None:
        self.world, self.random = World(model), random
        self.queue = self.world.queue
        self.made: list[Move] = []
        self.traps: dict[Backend, str | None] = {}
        self.weights = [random.choice(each) for each in _WEIGHTS.values()]
        self.stalls = random.choice((0.2, 0.6, 0.9)), random.choice((0.1, 0.4, 0.8))

    def make(self, move: Move) -> None:
        self.made.append(move)
        self.world.take(move)

    def turn(self) -> None:
        random, cast = self.random, self.world.cast
        backends = [*random.sample(cast, len(cast)), self.queue.helper]
        if self.queue.listeners:
            reader = random.choice(self.queue.listeners)
            if reader.pc is steps.IDLE and not reader.interrupt:
                self._trap(reader, _READ_TRAPS, self.stalls[1])
        for kind in random.choices(list(_WEIGHTS), self.weights, k=6):
            if kind == "drain":
                self.drain()
                return
            for b in backends:
                if move := self._move(kind, b):
                    self.make(move)
                    if b.txn is None:
                        self._trap(b, _READ_TRAPS, self.stalls[1])
                    else:
                        listens = b.txn.listen and not (b.txn.notify and random.random() < 0.5)
                        self._trap(b, _LISTEN_TRAPS if listens else _COMMIT_TRAPS, self.stalls[0])
                    self._run(b)
                    return

    def _trap(self, b: Backend, usual: tuple[str, ...], odds: float) -> None:
        random = self.random
        traps = _RARE_TRAPS if random.random() < 0.1 else usual
        self.traps[b] = random.choice(traps) if random.random() < odds else None

    def _move(self, kind: str, b: Backend) -> Move | None:
        world, choice = self.world, self.random.choice
        if kind == "timer" or b not in world.roles:
            armed = kind == "timer" and b in self.queue.timers
            return moves.timer_move(self.queue, b) if armed else None
        if kind == "release":
            return self._next(b)
        if b.pc is not steps.IDLE:
            return next(iter(world.faults(b)), None) if kind == "fault" else None
        if not world.has_room():
            return None
        if kind == "end" and b.in_transaction:
            return Move(b.name, steps.END)
        if kind == "statement" and (found := list(world.commands_of(b))):
            # With even odds, most runs would lose their sessions early.
            weights = [1 if each.step == steps.DISCONNECT else 6 for each in found]
            return self.random.choices(found, weights)[0]
        if kind == "toggle":  # the first LISTEN, or the last UNLISTEN
            whole = [
                (listen, unlisten)
                for listen, unlisten in world.changes(b)
                if (not listen and b.channels <= {*unlisten} if b.channels else not unlisten)
            ]
            return Move(b.name, steps.PRE_COMMIT, Lists((), *choice(whole))) if whole else None
        if kind == "notify" and (batch := self._batch(b)):
            return Move(b.name, steps.PRE_COMMIT, Lists(batch))
        if kind == "change" and (changes := world.changes(b)):
            mixed = "mix" in world.roles[b].may and self.random.random() < 0.3
            return Move(b.name, steps.PRE_COMMIT, Lists(self._batch(b) * mixed, *choice(changes)))
        return None

    def _batch(self, b: Backend) -> tuple[tuple[str, int], ...]:
        """Short ones are few, but as likely as long ones."""
        longest = min(self.random.choice((1, 1, 2, self.world.entries)), self.world.entries)
        batches = self.world.roles[b].batches  # the shortest first
        count = bisect_right(batches, longest, key=len)
        return batches[self.random.randrange(count)] if count else ()

    def _next(self, b: Backend) -> Move | None:
        move = moves.next_move(self.queue, b)
        if move and move.step is steps.SEND_SIGNAL and len(b.targets) > 1:
            return move._replace(arg=self.random.choice(b.targets).name)
        return move if move and (move.step is not steps.WAKE or self.world.has_room()) else None

    def _run(self, first: Backend) -> None:
        next_step, traps, count = self.queue.next_step, self.traps, -1
        while count < len(self.made):
            count = len(self.made)
            for b in (first, *self.world.cast):
                while (step := next_step(b)) and step != traps.get(b) and (move := self._next(b)):
                    self.make(move)

    def drain(self) -> None:
        """Lift the traps one by one."""
        for b in self.random.sample(list(self.traps), len(self.traps)):
            del self.traps[b]
            self._run(b)
