"""Random statements for a situation's sessions, and a scheduler that interleaves them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from sim.core.trace import Arguments, Backend, Step
from sim.notify.checking.sessions import Permitted
from sim.notify.machine import steps
from sim.server.stepping.run import SteppedRun
from sim.server.stepping.schedule import PAGE, REAL, SEGMENT, SMALLEST_QUEUE, UNLISTEN_ALL, Schedule
from sim.server.stepping.sessions import TracedSession
from sim.server.stepping.situations import MONITOR, Situation
from sim.server.stepping.sql import LARGEST, SMALL

Picker = Callable[[Sequence[TracedSession]], TracedSession]


class _Planned(NamedTuple):
    move: Step
    #: The step in place of which an error is to strike.
    aborts_at: str | None = None


@dataclass
class RandomSchedule:
    schedule: Schedule
    programs: dict[str, list[_Planned]]
    random: Random
    reads_fail: set[str]
    monitored: bool
    #: It ends with a segment's worth of notifications, which shows whoever pins the tail.
    floods: bool


def workload(situation: Situation, random: Random) -> RandomSchedule:
    """Each one has weights of its own: a rare combination is then common in some of them."""
    sessions = situation.draw(random)
    writer = _Writer(random, situation.fills)
    programs = {name: writer.program(name, each, len(sessions)) for name, each in sessions.items()}
    # Mostly so near a segment's end that the first batches advance the tail and delete pages.
    room = random.choice((SMALL, SMALL, SMALL, 2 * SMALL, 2 * SMALL, 4 * SMALL, PAGE // 2, 0, 0))
    start = SEGMENT - (room or PAGE // 2 * random.randint(2, 12))
    backends: list[Backend] = [
        {"name": name, "database": each.database, "channels": [*each.listening]}
        for name, each in sessions.items()
    ]
    schedule = Schedule(backends, start, (), SMALLEST_QUEUE if situation.fills else REAL.max_pages)
    reads_fail = {name for name, each in sessions.items() if "read-error" in each.may}
    monitored = MONITOR in sessions and not situation.choices
    aborted_listen = any(
        aborts and "listen" in move for planned in programs.values() for move, aborts in planned
    )
    floods = not situation.fills and random.random() < (0.3 if aborted_listen else 0.02)
    return RandomSchedule(schedule, programs, random, reads_fail, monitored, floods)


class _Writer:
    def __init__(self, random: Random, fills: bool) -> None:
        self.random = random
        self.fills = fills
        self.large = random.choice((0.0, 0.3, 0.7, 1.0))  # the share of notifications
        self.aborts = random.choice((0.0, 0.2, 0.5))
        self.most = random.choice((1, 2, 2, 3))

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def program(self, name: str, session: Permitted, count: int) -> list[_Planned]:
        random, channels = self.random, set(session.listening)
        changes = bool(session.listen or session.unlisten)
        weights = {
            "notify": 4 * bool(session.notify),
            "change": 4 * changes,
            "block": 2 * ("begin" in session.may),
            "usage": 1 * ("queue-usage" in session.may),
            "disconnect": 0.5 * ("disconnect" in session.may),
        }
        made: list[_Planned] = []

        def add(step: str, undone: Arguments | None = None) -> None:
            made.append(
                _Planned(Step(backend=name, step=step) | ({"undone": undone} if undone else {}))
            )

        length = random.randint(1, min(self.most + changes + self.fills, max(1, 12 // count)))
        for _ in range(length if any(weights.values()) else 0):
            (kind,) = random.choices([*weights], [*weights.values()])
            if kind == "disconnect":
                add(steps.DISCONNECT)
                break
            if kind in ("notify", "change"):
                made.append(self.transaction(name, session, channels, kind))
                continue
            add(steps.BEGIN)
            if kind == "usage":
                add(steps.QUEUE_USAGE)
                add(steps.END)
            elif (session.notify or changes) and self.chance(0.5):
                made.append(
                    self.transaction(
                        name, session, channels, "notify" if session.notify else "change"
                    )
                )
            else:
                add(steps.END, self.undone(session))
        if made and "unlisten" in made[-1].move and self.chance(0.7):
            made.pop()  # nothing is owed to a session that has left
        return made

    def transaction(self, name: str, session: Permitted, channels: set[str], kind: str) -> _Planned:
        move: Step = {"backend": name, "step": steps.PRE_COMMIT}
        mixed = "mix" in session.may and self.chance(0.3)
        if session.notify and (kind == "notify" or mixed):
            move["notify"] = self.batch(session.notify)
        for _ in range((kind == "change") + mixed):
            new = [("listen", each) for each in session.listen if each not in channels]
            old = [("unlisten", each) for each in session.unlisten if each in channels]
            any_ = [(v, c) for v in ("listen", "unlisten") for c in getattr(session, v)]
            options = self.random.choice([each for each in (new, old) if each] or [any_])
            if options := any_ if self.chance(0.1) else options:
                verb, channel = self.random.choice(options)
                if verb == "listen":
                    move["listen"] = sorted({*move.get("listen", ()), channel})
                    channels.add(channel)
                else:
                    move["unlisten"] = sorted({*move.get("unlisten", ()), channel})
                    channels.discard(channel)
        if "unlisten" in move and "listen" not in move and not channels and self.chance(0.4):
            move["actions"] = UNLISTEN_ALL
        aborts_at = None
        if "abort" in session.may and self.chance(self.aborts):
            aborts_at = self.random.choice((*sorted(steps.ABORTABLE), steps.COMMIT))
        if undone := self.undone(session):
            move["undone"] = undone
        return _Planned(move, aborts_at)

    def undone(self, session: Permitted) -> Arguments | None:
        """Statements that a ROLLBACK, or a rollback to a savepoint, takes back."""
        options = [Arguments(notify=[[each, SMALL]]) for each in session.notify]
        options += [Arguments(listen=[each]) for each in session.listen]
        options += [Arguments(unlisten=[each]) for each in session.unlisten]
        wanted = options and "abort" in session.may and self.chance(self.aborts)
        return self.random.choice(options) if wanted else None

    def batch(self, channels: Sequence[str]) -> list[list[object]]:
        random = self.random
        one = [random.choice(channels)]
        if self.chance(0.5 if self.fills else 0.004):
            pages = random.choice(
                (REAL.segment_pages + 1, SMALLEST_QUEUE + 1 if self.fills else 40)
            )
            return [[one[0], PAGE // 2 + 4] for _ in range(pages)]
        length = random.choice((1, 1, 1, 1, 1, 2, 2, 3, REAL.cleanup_delay + 1))
        among = one if self.chance(0.6) else channels
        return [[random.choice(among), self.size()] for _ in range(length)]

    def size(self) -> int:
        if not self.chance(self.large):
            return SMALL
        return self.random.choice((LARGEST, LARGEST, PAGE // 2, self.random.randrange(24, 8000, 4)))


def _stalling(random: Random) -> Picker:
    """Each session's each pause point has a priority, so that it waits long at the low ones."""
    priority: dict[tuple[str, str], float] = defaultdict(random.random)
    return lambda ready: max(ready, key=lambda each: priority[each.name, each.where])


class _Holding:
    """A statement or read runs straight through, or is held long at one point."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.release = random.choice((0.1, 0.25))
        self.holds = random.choice((0.5, 0.8, 1))
        #: These keep their statements for a time when another is held.
        self.late: dict[str, bool] = defaultdict(lambda: random.random() < 0.5)
        #: By session, how many more kinds of step it takes before it is held.
        self.ahead: dict[str, int] = defaultdict(int)
        self.current: TracedSession | None = None
        self.taken = ""

    def __call__(self, ready: Sequence[TracedSession]) -> TracedSession:
        random, current = self.random, self.current
        if current and current.where != self.taken:
            self.ahead[current.name] -= 1
        working = [each for each in ready if each.at and each.at != steps.WAKE]
        held = [each for each in working if self.ahead[each.name] == 0]
        if not (current and current in working and current not in held):
            free = [e for e in ready if e not in held and (e.at or held or not self.late[e.name])]
            releases = held and (not free or random.random() < self.release)
            current = random.choice(held if releases else free or ready)
            if current not in working:
                point = random.randint(2, 6) + (not current.at)
                self.ahead[current.name] = point if random.random() < self.holds else -1
            elif releases:
                self.ahead[current.name] = random.choice((-1, -1, -1, 1, 2, 3))
        self.current, self.taken = current, current.where
        return current


def _uniform(random: Random) -> Picker:
    return random.choice


def _ask_usage(run: SteppedRun, monitor: TracedSession) -> None:
    if run.tail_can_move() and monitor.where == steps.IDLE:
        for step in [steps.BEGIN] * (not monitor.progress.in_block) + [steps.QUEUE_USAGE]:
            run.send({"backend": monitor.name, "step": step})
        while run.can_step(monitor):
            run.step(monitor)


def _flood(run: SteppedRun, random: Random) -> None:
    run.finish()
    if senders := [each.name for each in run.sessions.values() if each.where == steps.IDLE]:
        batch = [["unheard", PAGE // 2 + 4] for _ in range(REAL.segment_pages + 2)]
        run.send({"backend": random.choice(senders), "step": steps.PRE_COMMIT, "notify": batch})


def explore(run: SteppedRun, work: RandomSchedule) -> SteppedRun:
    random, programs = work.random, work.programs
    pick = random.choices((_stalling, _Holding, _uniform), (4, 5, 1))[0](random)
    aborts_at: dict[str, str | None] = {}
    session = None

    def ready(session: TracedSession) -> bool:
        return run.can_step(session) or (
            session.where == steps.IDLE and bool(programs[session.name])
        )

    with run.guarded():
        run.set_up()
        while candidates := [each for each in run.sessions.values() if ready(each)]:
            last, session = session, pick(candidates)
            name, progress = session.name, session.progress
            if work.monitored and session is not last and random.random() < 0.7:
                _ask_usage(run, run.sessions[MONITOR])
            if not ready(session):
                continue
            if not session.at:
                move, aborts_at[name] = programs[name].pop(0)
                run.send(move, doomed=bool(aborts_at[name]))
            elif name in work.reads_fail and run.can_fail_read(session):
                run.step(session, fail=random.random() < 0.5)
            else:
                struck = progress.doomed and session.at in (aborts_at.get(name), steps.COMMIT)
                run.step(session, fail=struck and progress.can_abort)
        if work.floods:
            _flood(run, random)
        run.judge()
    return run
