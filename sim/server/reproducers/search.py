"""The one search for a reproducer that needs no debugger: whole statements, a few of them held.

A transaction that has written waits for a synchronous standby just before others can see its
commit. With a standby that does not exist, that is a pause point which SQL alone can set and
release. We look for a run with no other pause that, on the model, fails in the same way.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, islice, product, starmap
from math import inf
from typing import NamedTuple, cast

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.core.trace import Backend, Step, Symptom, Trace
from sim.notify.checking.bounded import BoundedModel
from sim.notify.checking.situations import SITUATIONS, backends
from sim.notify.machine import steps
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.catalog import PG18
from sim.notify.protocols.protocol import Protocol
from sim.search.shrink import descend
from sim.server.reproducers import shell
from sim.server.stepping import sql
from sim.server.stepping.reference import Reference, symptom_under
from sim.server.stepping.saved import is_from_server
from sim.server.stepping.schedule import PAGE, REAL, SMALLEST_QUEUE, Schedule, bare

_MOST_TRIES, _MOST_STATEMENTS = 60, 16  # of the ways to coarsen a trace, and in that trace
_MOST_SCRIPTS, _MOST_FOUND = 2000, 40  # to try in a situation, and to scale up


class Act(NamedTuple):
    """A statement, which runs to its end or is held; or the release of one that is."""

    move: Step
    #: The step before which the model holds it.
    held_at: str | None = None
    release: bool = False


class Race(NamedTuple):
    schedule: Schedule
    acts: list[Act]
    symptom: Symptom
    #: After each act, the other sessions that read the queue.
    readers: list[list[str]]

    @property
    def held(self) -> list[Step]:
        return [each.move for each in self.acts if each.held_at and not each.release]


Candidate = tuple[Schedule, list[Act]]


def find(protocol: Protocol, trace: Trace, schedule: Schedule) -> Race | None:
    """`schedule` is the trace's, at real sizes. A race that holds no commit is preferred."""
    name = trace["property"] or ""
    in_releases = bool(symptom_under(PG18, schedule, name))

    def attempt(schedule: Schedule, acts: list[Act]) -> Race | None:
        race = _play(protocol, schedule, acts, name, readers_first=False)
        # It must not hang on who is quicker after a signal, nor be some other fault.
        if race and _play(protocol, schedule, acts, name, readers_first=True):
            return race if bool(_play(PG18, schedule, acts, name, False)) == in_releases else None
        return None

    def first(candidates: Iterable[Candidate]) -> Race | None:
        return next(filter(None, starmap(attempt, candidates)), None)

    race = first(_from_trace(schedule))
    # Those known faults that whole statements show at all, their own traces show in that way.
    if (not race or race.held) and not (trace.get("fault") or is_from_server(trace)):
        race = first(_from_situation(protocol, trace.get("situation", ""), name)) or race
    return race and descend(race, _simpler, lambda _, each: attempt(*each), _size)


def _size(race: Race) -> tuple[int, int]:
    return len(race.acts), len(race.schedule.backends)


def _simpler(race: Race) -> Iterator[Candidate]:
    for act in race.acts:
        yield race.schedule, [each for each in race.acts if each.move is not act.move]
    active = {each.move["backend"] for each in race.acts}
    for gone in (each for each in race.schedule.backends if each["name"] not in active):
        rest = [each for each in race.schedule.backends if each is not gone]
        yield replace(race.schedule, backends=rest), race.acts


def _from_trace(schedule: Schedule) -> Iterator[Candidate]:
    statements = sum(each["step"] in steps.STATEMENTS for each in schedule.moves)
    if statements > _MOST_STATEMENTS or any(each.get("injected") for each in schedule.moves):
        return
    schedule, _ = shell.renamed(schedule)
    taken = {each["name"] for each in schedule.backends}
    helper = next(name for n in count() if (name := f"m{n or ''}") not in taken)
    helped = [*schedule.backends, Backend(name=helper, database="", channels=[])]
    small = replace(schedule, backends=helped, start=0, moves=[_small(m) for m in schedule.moves])
    for each in (small, replace(schedule, backends=helped)):
        yield from ((each, acts) for acts in islice(_coarse(each.moves, helper), _MOST_TRIES))


def _from_situation(protocol: Protocol, situation: str, name: str) -> Iterator[Candidate]:
    """The shortest trace may interleave steps even where other whole statements would do."""
    found = SITUATIONS.get(situation)
    if not (found and found.exhaustive):
        return
    # Whole statements may need a settled listener where interleaved steps do not.
    lonely = "listeners" in found.counts and found.bounds.get("listeners") == 0
    model = NOTIFY.model(protocol, situation, {"listeners": 1} if lonely else {})
    fills = name == "QueueRecovers"
    scales = [0, REAL.cleanup_delay // model.bounds.cleanup_delay or 1]
    scales = [SMALLEST_QUEUE // model.bounds.max_pages] if fills else scales
    for statements, pages in (
        (e, n) for e in islice(_violating(model, name), _MOST_FOUND) for n in scales
    ):
        made = [_scaled(each, pages) for each in statements]
        made[-1] = _small(made[-1]) if fills else made[-1]
        schedule = Schedule(backends(model), 0, made, SMALLEST_QUEUE if fills else REAL.max_pages)
        schedule, _ = shell.renamed(schedule)
        yield schedule, [*map(Act, schedule.moves)]


def _violating(model: Model, name: str) -> Iterator[list[Move]]:
    """Runs of whole statements on the small model, the shortest first."""
    frontier: deque[list[Move]] = deque([[]])
    for _ in range(_MOST_SCRIPTS):
        if not frontier:
            return
        statements, machine = frontier.popleft(), BoundedModel(model)
        for each in statements:
            machine.make(each)
            machine.queue.settle()
            machine.queue.monitor.check_quiet()
        if name in machine.queue.monitor.violations:
            yield statements
        else:
            options = (each for each in machine.enabled() if each.step in steps.STATEMENTS)
            frontier.extend([*statements, move] for move in options)


def _scaled(statement: Move, pages: int) -> Step:
    """Each of the model's notifications becomes that many whole pages, or one short one."""
    move = cast(
        Step,
        {"backend": statement.backend, "step": statement.step, **BoundedModel.encode(statement)},
    )
    halves = [[channel, PAGE // 2] for channel, _ in move.get("notify", ())]
    return (
        move | {"notify": [n for n in halves for _ in range(2 * pages)]} if pages else _small(move)
    )


def _small(move: Step) -> Step:
    return move | {"notify": [[c, sql.SMALL - 4] for c in dict(move.get("notify", ()))]}


def _coarse(moves: Sequence[Step], helper: str) -> Iterator[list[Act]]:
    """Each statement where its first shared step is, and held or not until a later one."""
    ways: list[list[list[tuple[float, Act]]]] = []
    usage = []
    for index, move in enumerate(moves):
        if index and move["state"]["tail"] != moves[index - 1]["state"]["tail"]:
            usage.append((index, Act({"backend": helper, "step": steps.QUEUE_USAGE})))
        if move["step"] not in steps.STATEMENTS:
            continue
        times: dict[str, float] = {}
        for later in (
            i for i in range(index + 1, len(moves)) if moves[i]["backend"] == move["backend"]
        ):
            if moves[later]["step"] in steps.STATEMENTS:
                break
            times.setdefault(moves[later]["step"], later)
        plain, shared = bare(move), (steps.REGISTER, steps.APPEND_PAGE, steps.APPLY_LISTENS)
        start = min((times[each] for each in shared if each in times), default=index)
        ways.append([[(start, Act(plain))]])
        if move["step"] == steps.PRE_COMMIT:
            if move.get("unlisten"):  # in an open transaction a signal waits, as in a slow commit
                begin = Act({"backend": move["backend"], "step": steps.BEGIN})
                ways[-1].append([(index, begin), (start, Act(plain))])
            # To the queue, a LISTEN that waits for the standby is as one before ApplyListens.
            for step in (steps.COMMIT, *[steps.APPLY_LISTENS] * (not move.get("notify"))):
                release = (times.get(step, inf), Act(plain, step, release=True))
                ways[-1].append([(start, Act(plain, step)), release])

    def unusual(way: tuple[list[tuple[float, Act]], ...]) -> tuple[int, int]:
        held = [each[0][1].held_at for each in way]
        return held.count(steps.APPLY_LISTENS), held.count(steps.COMMIT)

    for way in sorted(islice(product(*ways), 5000), key=unusual):
        for extra in ([], usage) if usage else ([],):
            timed = sorted([*(act for each in way for act in each), *extra], key=lambda t: t[0])
            yield [act for _, act in timed]


def _play(
    protocol: Protocol, schedule: Schedule, acts: list[Act], name: str, readers_first: bool
) -> Race | None:
    model, held, readers = Reference(protocol, schedule), dict[str, str | None](), []
    names = [each["name"] for each in schedule.backends]
    for move, held_at, release in acts:
        who = move["backend"]
        held[who] = None if release else held_at
        alone = move["step"] == steps.QUEUE_USAGE and not model.allows(move)
        for each in [] if release else [move | {"step": steps.BEGIN}] * alone + [move]:
            if not model.allows(each):
                return None
            model.make(each)
        order, moved = sorted(names, key=lambda each: (each == who) == readers_first), []
        while ready := [m for n in order if (m := model.next_move(n)) and m["step"] != held.get(n)]:
            model.make(ready[0])
            moved.append(ready[0]["backend"])
        if alone:
            model.make(move | {"step": steps.END})
        if model.where(who) not in ((held[who],) if held[who] else (steps.IDLE, steps.GONE)):
            return None
        readers.append([each for each in names if each in moved and each != who])
    symptom = model.symptom(name)
    return symptom and Race(schedule, acts, symptom, readers)
