"""Schedules with few preemptions and long stalls.

Picking each step at random almost never holds one backend still while another takes ten steps,
which is what these races need. So every backend runs on as far as it can, unless a turn has set it
a breakpoint: it then stalls just before that step until a later turn lets it go. Each schedule also
draws its own odds, since a fault may need much of one kind of move and none of another.

A race that needs several stalls is still rare. So, as in coverage-guided fuzzing, most schedules
start as one of the corpus did, up to a turn that reached a rare feature, and only then differ.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace
from random import Random
from typing import NamedTuple

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.notify.checking.bounded import BoundedModel
from sim.notify.machine import steps
from sim.notify.machine.state import Backend
from sim.notify.traces import moves
from sim.notify.traces.moves import Lists
from sim.search.walk import Played, Walk

# The windows that matter most appear twice.
_COMMIT_BREAKPOINTS = (
    steps.CHOOSE_TARGETS, steps.CHOOSE_TARGETS, steps.COMMIT, steps.COMMIT, steps.APPEND_PAGE,
    steps.SEND_SIGNAL, steps.ADVANCE_TAIL, steps.TRUNCATE,
)  # fmt: skip
_LISTEN_BREAKPOINTS = (
    steps.APPLY_LISTENS, steps.APPLY_LISTENS, steps.COMMIT, steps.STAGE_LISTEN, steps.BEGIN_READ,
    steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.END_READ,
)  # fmt: skip
_READ_BREAKPOINTS = (
    steps.TAKE_SNAPSHOT, steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.WAKE, steps.WAKE,
    steps.END_READ, steps.END_READ, steps.BEGIN_READ,
)  # fmt: skip
_USUAL = frozenset({*_COMMIT_BREAKPOINTS, *_LISTEN_BREAKPOINTS, *_READ_BREAKPOINTS})
#: Any other step, such as those that only some protocols take.
_RARE_BREAKPOINTS = tuple(each for each in steps.SOURCE if each not in _USUAL | moves.CHOSEN)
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


#: The shares of schedules that follow an earlier one, of those that follow it into an open race,
#: and of the others that have few sessions. They were tuned on the known faults.
_FOLLOWING, _RACING, _SMALL = 0.7, 0.6, 0.6


class _Seeds(NamedTuple):
    """All that a schedule is drawn from."""

    seed: int  # for the sessions
    turns: tuple[tuple[int, bool], ...]  # for each, a seed and whether it draws new odds
    small: bool = False  # the fewest sessions with which races are still possible


class Stalls(Walk):
    def __init__(self, model: Model, *, short: bool = False) -> None:
        super().__init__(model)
        self._short = short
        #: For each feature, the shortest schedule that reaches it, and how many runs have.
        self._corpus: dict[Hashable, _Seeds] = {}
        self._features: list[Hashable] = []
        self._racing: list[Hashable] = []
        self._visits: Counter[Hashable] = Counter()

    def play(self, random: Random) -> Played:
        if self._features and random.random() < _FOLLOWING:
            some = self._racing if self._racing and random.random() < _RACING else self._features
            known = self._corpus[min(random.choices(some, k=8), key=self._staleness)]
            return self._played(known._replace(turns=known.turns + _turns(random, 1, 4)))
        if self._short:
            return self._played(_Seeds(random.getrandbits(64), _turns(random, 3, 9), small=True))
        bounds = self.model.bounds
        turns = _turns(random, 3, 3 + bounds.entries + bounds.commands)
        small = self.model.situation.exhaustive and random.random() < _SMALL
        return self._played(_Seeds(random.getrandbits(64), turns, small))

    def _staleness(self, feature: Hashable) -> int:
        """A short schedule leaves more of the bounds to spend."""
        return self._visits[feature] + 4 * len(self._corpus[feature].turns)

    def short_runs(self, random: Random) -> Iterator[Played]:
        """Deleting from a long run seldom gives the shortest, as page numbers then shift."""
        # With few notifications to spend, a run that fails is a short one.
        model, least = self.model, self.model.situation.bounds
        for more in range(1, 5):
            fewer = {
                name: min(getattr(model.bounds, name), least.get(name, 0) + more // 2)
                for name in ("entries", "commands")
            }
            walk = Stalls(replace(model, bounds=replace(model.bounds, **fewer)), short=True)
            yield from (walk.play(random) for _ in range(300))

    def _played(self, schedule: _Seeds) -> Played:
        """Take the turns, then stop the traffic and drain."""
        random = Random(schedule.seed)
        run = _Player(_drawn(self.model, random, small=schedule.small), random)
        seen: dict[Hashable, None] = {}
        for count, (seed, anew) in enumerate(schedule.turns, 1):
            random.seed(seed)
            if anew:
                run.draw_odds()
            run.turn()
            for feature, racing in _features(run.bounded):
                seen[feature] = None
                if (known := self._corpus.get(feature)) is None:
                    self._features.append(feature)
                    self._racing += [feature] * racing
                if known is None or count <= len(known.turns):
                    self._corpus[feature] = schedule._replace(turns=schedule.turns[:count])
        self._visits.update(seen.keys())
        run.drain()
        while move := run.bounded.next_move():
            run.make(move)
        return Played(run.bounded.model, run.bounded, run.made)


def _turns(random: Random, least: int, most: int) -> tuple[tuple[int, bool], ...]:
    return tuple((random.getrandbits(32), turn == 0) for turn in range(random.randint(least, most)))


def _features(bounded: BoundedModel) -> Iterator[tuple[Hashable, bool]]:
    """How each session stands, with no names or numbers, and whether a race is open there.

    One is open while shared memory says something of a listener that is not quite so, and a
    notifier has yet to act on it; or while nothing holds the tail back.
    """
    m = bounded.queue
    oldest = min((txn.before for txn in m.unannounced), default=m.head)
    shared = bool(m.running), oldest < m.head, oldest < m.tail
    for b, session in bounded.sessions.items():
        if session.audible:
            pos = m.positions.resume(m, b) if b.registered else m.tail
            reading = b.pc in (steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.READ_ENTRY)
            moved = reading and b.cursor < pos
            # A notifier that has nothing for it is about to find it where that one's entries begin.
            passed = reading and any(
                txn.before == pos and b.channels.isdisjoint(each.channel for each in txn.notify)
                for txn in m.unannounced
            )
            racing = (
                moved
                or passed
                or (b.is_advancing and b.pc is steps.IDLE)
                or (b.pc in (steps.COMMIT, steps.APPLY_LISTENS) and b.registered and pos < m.head)
                or (oldest < m.tail and not b.registered)
            )
            flags = b.registered, b.wakeup_pending, b.is_advancing, b.in_transaction, bool(b.owed)
            yield (shared, b.pc, flags, pos < oldest, pos < m.head, moved, passed), racing
        elif b.pc is not steps.IDLE:
            cleans = b.try_advance_tail or b.pc is steps.ADVANCE_TAIL
            yield (shared, b.pc, cleans, bool(m.listeners)), cleans and not m.listeners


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


class _Player:
    def __init__(self, model: Model, random: Random) -> None:
        self.bounded, self.random = BoundedModel(model), random
        self.queue = self.bounded.queue
        self.made: list[Move] = []
        self.breakpoints: dict[Backend, str | None] = {}

    def draw_odds(self) -> None:
        random = self.random
        self.weights = [random.choice(each) for each in _WEIGHTS.values()]
        self.read_errors = random.choice((0, 0.2, 0.6)) if self.bounded.errors else 0
        self.stalls = random.choice((0.2, 0.6, 0.9)), random.choice((0.1, 0.4, 0.8))

    def make(self, move: Move) -> None:
        self.made.append(move)
        self.bounded.take(move)

    def turn(self) -> None:
        random, backends = self.random, self.bounded.backends
        backends = [*random.sample(backends, len(backends)), self.queue.helper]
        if self.queue.listeners:
            reader = random.choice(self.queue.listeners)
            if reader.pc is steps.IDLE and not reader.interrupt:
                self._set_breakpoint(reader, _READ_BREAKPOINTS, self.stalls[1])
        for kind in random.choices(list(_WEIGHTS), self.weights, k=6):
            if kind == "drain":
                self.drain()
                return
            for b in backends:
                if move := self._move(kind, b):
                    self.make(move)
                    if b.txn is None:
                        self._set_breakpoint(b, _READ_BREAKPOINTS, self.stalls[1])
                    else:
                        listens = b.txn.listen and not (b.txn.notify and random.random() < 0.5)
                        usual = _LISTEN_BREAKPOINTS if listens else _COMMIT_BREAKPOINTS
                        self._set_breakpoint(b, usual, self.stalls[0])
                    self._run(b)
                    return

    def _set_breakpoint(self, b: Backend, usual: tuple[str, ...], odds: float) -> None:
        random = self.random
        breakpoints = _RARE_BREAKPOINTS if random.random() < 0.1 else usual
        self.breakpoints[b] = random.choice(breakpoints) if random.random() < odds else None

    def _move(self, kind: str, b: Backend) -> Move | None:
        bounded, choice = self.bounded, self.random.choice
        if kind == "timer" or b not in bounded.sessions:
            armed = kind == "timer" and b in self.queue.timers
            return moves.timer_move(self.queue, b) if armed else None
        if kind == "release":
            return self._next(b)
        if b.pc is not steps.IDLE:
            return next(iter(bounded.faults(b)), None) if kind == "fault" else None
        if not bounded.has_room():
            return None
        if kind == "end" and b.in_transaction:
            return Move(b.name, steps.END)
        if kind == "statement" and (found := list(bounded.commands_of(b))):
            # With even odds, most runs would lose their sessions early.
            weights = [1 if each.step == steps.DISCONNECT else 6 for each in found]
            return self.random.choices(found, weights)[0]
        if kind == "toggle":  # the first LISTEN, or the last UNLISTEN
            whole = [
                each
                for each in bounded.changes(b)
                if (
                    not each.listen and b.channels <= {*each.unlisten}
                    if b.channels
                    else not each.unlisten
                )
            ]
            return Move(b.name, steps.PRE_COMMIT, Lists((), *choice(whole))) if whole else None
        if kind == "notify" and (batch := self._batch(b)):
            return Move(b.name, steps.PRE_COMMIT, Lists(batch))
        if kind == "change" and (changes := bounded.changes(b)):
            mixed = "mix" in bounded.sessions[b].may and self.random.random() < 0.3
            return Move(b.name, steps.PRE_COMMIT, Lists(self._batch(b) * mixed, *choice(changes)))
        return None

    def _batch(self, b: Backend) -> tuple[tuple[str, int], ...]:
        """Short ones are few, but as likely as long ones."""
        longest = min(self.random.choice((1, 1, 2, self.bounded.entries)), self.bounded.entries)
        batches = self.bounded.sessions[b].batches  # the shortest first
        count = bisect_right(batches, longest, key=len)
        return batches[self.random.randrange(count)] if count else ()

    def _next(self, b: Backend) -> Move | None:
        if b.pc is steps.TAKE_SNAPSHOT and self.random.random() < self.read_errors:
            for fault in self.bounded.faults(b):
                return fault
        move = moves.next_move(self.queue, b)
        if move and move.step is steps.SEND_SIGNAL and len(b.targets) > 1:
            return move._replace(arg=self.random.choice(b.targets).name)
        return move if move and (move.step is not steps.WAKE or self.bounded.has_room()) else None

    def _run(self, first: Backend) -> None:
        next_step, breakpoints, count = self.queue.next_step, self.breakpoints, -1
        while count < len(self.made):
            count = len(self.made)
            for b in (first, *self.bounded.backends):
                while (
                    (step := next_step(b))
                    and step != breakpoints.get(b)
                    and (move := self._next(b))
                ):
                    self.make(move)

    def drain(self) -> None:
        """Lift the breakpoints one by one."""
        for b in self.random.sample(list(self.breakpoints), len(self.breakpoints)):
            del self.breakpoints[b]
            self._run(b)
