"""Schedules with few preemptions and long stalls.

Picking each step at random almost never holds one backend still while another takes ten steps,
which is what these races need. So every backend runs on as far as it can, unless a turn has set
it a trap: it then stalls just before that step until a later turn lets it go.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, NamedTuple

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify import moves
from sim.notify.machine import steps
from sim.notify.machine.state import Backend
from sim.notify.world import World
from sim.search.walk import Played, Walk

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# None comes first so that traps shrink away. The windows that matter most appear twice.
_COMMIT_TRAPS = (
    None, None, steps.CHOOSE_TARGETS, steps.CHOOSE_TARGETS, steps.COMMIT, steps.COMMIT,
    steps.APPLY_LISTENS, steps.APPEND_PAGE, steps.SEND_SIGNAL, steps.ADVANCE_TAIL, steps.TRUNCATE,
)  # fmt: skip
_LISTEN_TRAPS = (
    None, None, steps.APPLY_LISTENS, steps.APPLY_LISTENS, steps.COMMIT, steps.STAGE_LISTEN,
    steps.BEGIN_READ, steps.READ_PAGE, steps.END_READ,
)  # fmt: skip
_READ_TRAPS = (
    None, None, None, steps.TAKE_SNAPSHOT, steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.WAKE,
    steps.END_READ, steps.BEGIN_READ, steps.REWIND_POS, steps.GO_IDLE,
)  # fmt: skip
_KINDS = ("notify", "notify", "notify", "other", "other", "other", "release")
_WEIGHTS = {steps.PRE_COMMIT: 12, steps.BEGIN: 8, steps.END: 2}


class Turn(NamedTuple):
    kind: str
    choice: int  # among the moves of that kind
    trap: int  # for the backend that moves
    reader: int
    reader_trap: str | None


class Schedule(NamedTuple):
    notifiers: int
    listeners: int
    turns: list[Turn]
    readers_first: bool  # when the last traps are lifted


class Stalls(Walk):
    def schedules(self) -> SearchStrategy[Schedule]:
        return schedules(self.model)

    def short_schedules(self, random: Random) -> Iterator[Schedule]:
        """Deleting from a long run seldom gives the shortest, as page numbers then shift."""
        return (small_schedule(self.model, random) for _ in range(1500))

    def play(self, schedule: Schedule) -> Played:
        return play(self.model, schedule)


class _Run(World):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.made: list[Move] = []

    def make(self, move: Move) -> None:
        self.made.append(move)
        self.take(move)


def _turn(drawn: bytes) -> Turn:
    kind, choice, trap, reader, reader_trap = drawn
    return Turn(
        _KINDS[kind % len(_KINDS)],
        choice,
        trap,
        reader,
        _READ_TRAPS[reader_trap % len(_READ_TRAPS)],
    )


def small_schedule(model: Model, random: Random) -> Schedule:
    """A few turns for the smallest cast in which races are still possible."""
    turns = [_turn(random.randbytes(5)) for _ in range(random.randint(2, 7))]
    bounds = model.bounds
    return Schedule(
        min(2, bounds.notifiers), min(1, bounds.listeners), turns, random.random() < 0.5
    )


def schedules(model: Model) -> SearchStrategy[Schedule]:
    from hypothesis import strategies as st

    bounds = model.bounds
    # One draw per turn: Hypothesis spends longer on a draw than the machine does on a step.
    turn = st.binary(min_size=5, max_size=5).map(_turn)
    return st.tuples(
        st.sampled_from(range(min(2, bounds.notifiers), bounds.notifiers + 1)),
        st.sampled_from(range(min(1, bounds.listeners), bounds.listeners + 1)),
        st.lists(turn, min_size=3, max_size=2 * bounds.entries),
        st.booleans(),
    ).map(lambda each: Schedule(*each))


def play(model: Model, schedule: Schedule) -> Played:
    """Run the schedule, then stop the traffic and drain."""
    cast = replace(model.bounds, notifiers=schedule.notifiers, listeners=schedule.listeners)
    world = _Run(replace(model, bounds=cast))
    readers = world.cast[len(world.notifiers) :]
    traps: dict[Backend, str | None] = {}
    for turn in schedule.turns:
        if readers:
            reader = readers[turn.reader % len(readers)]
            if not traps.get(reader):
                traps[reader] = turn.reader_trap
        _take(world, turn, traps)

    for backend in reversed(world.cast) if schedule.readers_first else world.cast:
        traps.pop(backend, None)
        _run(world, traps, backend)
    while ends := [m for m in world.statements() if m.step == steps.END] or _timers(world):
        world.make(ends[0])
        _run(world, traps, world.cast[0])
    return Played(world.model, world, world.made)


def _timers(world: World) -> list[Move]:
    return [moves.timer_move(world.queue, each) for each in world.queue.timers]


def _take(world: World, turn: Turn, traps: dict[Backend, str | None]) -> None:
    options: list[Move] = []
    if turn.kind == "other":
        # Uniform odds would have most runs lose their one changing listener early.
        weighted = (m for m in world.statements() for _ in range(_WEIGHTS.get(m.step, 1)))
        options = world.faults() or [*weighted, *_timers(world)]
    stalled = [b for b, step in traps.items() if step and world.queue.next_step(b) == step]
    if not options and (turn.kind != "release" or not stalled):
        options = list(world.notifications())
    if options:
        move = options[turn.choice % len(options)]
        actor = world.queue.backends.get(move.backend, world.cast[0])
        world.make(move)
    elif stalled:
        actor = stalled[turn.choice % len(stalled)]
        if step := moves.next_move(world.queue, actor):
            world.make(step)
    else:
        return
    points = _COMMIT_TRAPS if actor in world.notifiers else _LISTEN_TRAPS
    traps[actor] = points[turn.trap % len(points)] if actor.pc is not steps.IDLE else None
    _run(world, traps, actor)


def _run(world: World, traps: dict[Backend, str | None], first: Backend) -> None:
    moved = True
    while moved:
        moved = False
        for backend in (first, *world.cast):
            while move := moves.next_move(world.queue, backend):
                if move.step == traps.get(backend):
                    break
                world.make(move)
                moved = True
