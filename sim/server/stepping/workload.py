"""Random statements for a situation's sessions, and a scheduler that interleaves them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from random import Random

from sim.base.errors import InputError
from sim.notify.cast import ROOMY, Part
from sim.notify.machine import steps
from sim.notify.situations import SITUATIONS, Situation, situation
from sim.server.stepping.run import Run
from sim.server.stepping.schedule import PAGE, REAL, SMALLEST_QUEUE, UNLISTEN_ALL, Move, Schedule
from sim.server.stepping.sessions import Session
from sim.server.stepping.sql import LARGEST, SMALL

Picker = Callable[[Sequence[Session]], Session]


#: The default situation. Each of its schedules has the sessions of some situation, or its own.
EVERYTHING = "anything"
_COUNTS = ("notifiers", "listeners")


@dataclass(frozen=True)
class Cast:
    #: By name, what each may do.
    sessions: Mapping[str, Part]
    #: The queue is as small as it can be, and batches are large enough to fill it.
    fills: bool = False


def casts(name: str, counts: Mapping[str, int]) -> tuple[str, list[Cast]]:
    """A situation's own name, and its sessions: as few as `check` has, and as many as `hunt`."""
    if other := next((each for each in counts if each not in _COUNTS), None):
        flag = f"--{other.replace('_', '-')}"
        raise InputError(f"{flag} bounds a model; on a server use --notifiers and --listeners")

    def both(each: Situation) -> Iterator[Cast]:
        for bounds in (each.within(counts), each.within(counts, wide=True)):
            members = (member for group in each.groups for member in group.members(bounds))
            yield Cast(dict(members), bounds.max_pages < ROOMY)

    found = situation(name)
    made = list(both(found))
    if name.lower() == EVERYTHING and not counts:
        # Not those that need a setting, or an error that no client can bring about.
        others = [cast for each in SITUATIONS.values() for cast in both(each) if not cast.fills]
        made += made + [
            c for c in others if all("read-error" not in p.may for p in c.sessions.values())
        ]
    return found.name, made


@dataclass
class Workload:
    schedule: Schedule
    programs: dict[str, list[Move]]
    random: Random
    reads_fail: set[str] = field(default_factory=set)


def workload(cast: Cast, random: Random) -> Workload:
    """Each one leans its own way: a rare combination is then common in some of them."""
    few = len(cast.sessions) < 5
    parts = {name: part for name, part in cast.sessions.items() if few or random.random() < 0.75}
    writer = _Writer(random, cast.fills)
    programs = {name: writer.program(name, part, len(parts)) for name, part in parts.items()}
    # Near the end of a segment, where the tail advances and pages are deleted.
    page = REAL.segment_pages - random.choice((1, 1, 1, 1, 2, 2, 3, 4, 5, 6))
    start = page * PAGE + random.choice((0, PAGE // 2, PAGE - 2 * SMALL, PAGE - SMALL))
    backends = [
        {"name": name, "database": part.database, "channels": [*part.listening]}
        for name, part in parts.items()
    ]
    schedule = Schedule(backends, start, (), SMALLEST_QUEUE if cast.fills else REAL.max_pages)
    return Workload(schedule, programs, random, {n for n in parts if "read-error" in parts[n].may})


class _Writer:
    def __init__(self, random: Random, fills: bool) -> None:
        self.random = random
        self.fills = fills
        self.large = random.choice((0.0, 0.3, 0.7, 1.0))  # the share of notifications
        self.aborts = random.choice((0.0, 0.2, 0.5))
        self.most = random.choice((1, 2, 2, 3))

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def program(self, name: str, role: Part, sessions: int) -> list[Move]:
        random, channels = self.random, set(role.listening)
        changes = bool(role.listen or role.unlisten)
        weights = {
            "notify": 4 * bool(role.notify),
            "change": 4 * changes,
            "block": 2 * ("begin" in role.may),
            "usage": 1 * ("queue-usage" in role.may),
            "disconnect": 0.5 * ("disconnect" in role.may),
        }
        made: list[Move] = []
        length = random.randint(sessions < 5, self.most + (changes and sessions < 5) + self.fills)
        for _ in range(length if any(weights.values()) else 0):
            (kind,) = random.choices([*weights], [*weights.values()])
            if kind == "disconnect":
                made.append({"step": steps.DISCONNECT})
                break
            if kind in ("notify", "change"):
                made.append(self.transaction(role, channels, kind))
                continue
            made.append({"step": steps.BEGIN})
            if kind == "usage":
                made += [{"step": steps.QUEUE_USAGE}, {"step": steps.END}]
            elif (role.notify or changes) and self.chance(0.5):
                made.append(self.transaction(role, channels, "notify" if role.notify else "change"))
            else:
                made.append({"step": steps.END} | self.undone(role))
        return [{"backend": name} | move for move in made]

    def transaction(self, role: Part, channels: set[str], kind: str) -> Move:
        move: Move = {"step": steps.PRE_COMMIT}
        mixed = "mix" in role.may and self.chance(0.3)
        if role.notify and (kind == "notify" or mixed):
            move["notify"] = self.batch(role.notify)
        for _ in range((kind == "change") + mixed):
            new = [("listen", each) for each in role.listen if each not in channels]
            old = [("unlisten", each) for each in role.unlisten if each in channels]
            any_ = [(v, c) for v in ("listen", "unlisten") for c in getattr(role, v)]
            options = self.random.choice([each for each in (new, old) if each] or [any_])
            if options := any_ if self.chance(0.1) else options:
                verb, channel = self.random.choice(options)
                move[verb] = sorted({*move.get(verb, ()), channel})
                (channels.add if verb == "listen" else channels.discard)(channel)
        if "unlisten" in move and "listen" not in move and not channels and self.chance(0.4):
            move["actions"] = UNLISTEN_ALL
        if "abort" in role.may and self.chance(self.aborts):
            move["aborts_at"] = self.random.choice((*sorted(steps.ABORTABLE), steps.COMMIT))
        return move | self.undone(role)

    def undone(self, role: Part) -> Move:
        """Statements that a ROLLBACK, or a rollback to a savepoint, takes back."""
        options: list[Move] = [{"notify": [[each, SMALL]]} for each in role.notify]
        options += [{v: [c]} for v in ("listen", "unlisten") for c in getattr(role, v)]
        wanted = options and "abort" in role.may and self.chance(self.aborts)
        return {"undone": self.random.choice(options)} if wanted else {}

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


def _napping(random: Random) -> Picker:
    """One runs on. Now and then it is put behind all others, for them to do all that they can."""
    priority: dict[str, float] = defaultdict(random.random)
    share = random.choice((0.08, 0.15, 0.3))

    def pick(ready: Sequence[Session]) -> Session:
        best = max(ready, key=lambda each: priority[each.name])
        if random.random() < (0.5 if best.where == steps.IDLE else share):
            priority[best.name] = random.uniform(-1, 1) + min(priority.values())
        return best

    return pick


def _uniform(random: Random) -> Picker:
    return random.choice


def explore(run: Run, work: Workload) -> Run:
    random, programs = work.random, work.programs
    pick = random.choices((_stalling, _napping, _uniform), (6, 3, 1))[0](random)
    aborts_at: dict[str, str | None] = {}

    def ready(session: Session) -> bool:
        return run.can_step(session) or (
            session.where == steps.IDLE and any(programs[session.name])
        )

    with run.guarded():
        run.set_up()
        while candidates := [each for each in run.cast.values() if ready(each)]:
            session = pick(candidates)
            name, course = session.name, session.course
            if not session.at:
                move = programs[name].pop(0)
                aborts_at[name] = move.get("aborts_at")
                run.send(move, doomed=bool(aborts_at[name]))
            elif name in work.reads_fail and run.can_fail_read(session):
                run.step(session, fail=random.random() < 0.5)
            else:
                struck = course.doomed and session.at in (aborts_at.get(name), steps.COMMIT)
                run.step(session, fail=struck and course.can_abort)
        run.judge()
    return run
