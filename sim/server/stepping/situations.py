"""Which sessions take part in a schedule on a server, and what each may do."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from sim.base.errors import InputError
from sim.notify.checking.sessions import COUNTS, ROOMY, Bounds, Permitted
from sim.notify.checking.situations import situation

#: The default situation. Each of its schedules has sessions of its own, drawn at random.
EVERYTHING = "anything"
#: In that situation, a session that keeps asking for the queue's usage, which advances the tail.
MONITOR = "m"
_FREEDOMS = ("begin", "abort", "mix", "disconnect")


class _Weights(NamedTuple):
    """What to draw the sessions from. A race needs few sessions, but of just the right kinds."""

    weight: int
    notifiers: tuple[int, ...] = (1, 2, 2, 2, 3)
    listeners: tuple[int, ...] = (0, 1, 1, 1, 2)
    newcomers: tuple[int, ...] = (0, 0, 1)
    channels: tuple[int, ...] = (1, 2, 2, 2, 3)
    #: The chance of each freedom beyond a session's own job.
    versatile: tuple[float, ...] = (0, 0.2, 0.5)
    abroad: bool = False
    monitored: float = 0.6


_WEIGHTS = (
    _Weights(8),
    _Weights(2, abroad=True),
    # A first LISTEN with nobody else to hold the tail.
    _Weights(2, notifiers=(1, 1, 2), listeners=(0,), channels=(1,), versatile=(0,), monitored=1),
    # Sessions that come, go and abort.
    _Weights(
        3, notifiers=(1, 1, 2), listeners=(0, 1, 2, 3), newcomers=(1, 1, 2), versatile=(0.5, 0.9)
    ),
)


@dataclass(frozen=True)
class Situation:
    """Who takes part in a situation's schedules."""

    name: str
    #: For each schedule one of these, which say by name what each session may do.
    choices: Sequence[Mapping[str, Permitted]] = ()
    #: The numbers of notifiers and listeners, where the user has chosen them.
    counts: Mapping[str, int] = field(default_factory=dict)
    #: The queue is as small as it can be, and batches are large enough to fill it.
    fills: bool = False

    @classmethod
    def of(cls, name: str, counts: Mapping[str, int]) -> Situation:
        if other := next((each for each in counts if each not in COUNTS), None):
            flag = f"--{other.replace('_', '-')}"
            raise InputError(f"{flag} bounds a model; on a server use --notifiers and --listeners")
        if name.lower() == EVERYTHING:
            Bounds().but(counts)
            return cls(EVERYTHING, counts=counts)
        found = situation(name)
        both = found.within(counts), found.within(counts, wide=True)  # as `check` and `hunt` have
        choices = [dict(m for group in found.groups for m in group.members(b)) for b in both]
        return cls(found.name, choices, counts, both[0].max_pages < ROOMY)

    def draw(self, random: Random) -> Mapping[str, Permitted]:
        return random.choice(self.choices) if self.choices else self._anybody(random)

    def _anybody(self, random: Random) -> dict[str, Permitted]:
        (odds,) = random.choices(_WEIGHTS, [each.weight for each in _WEIGHTS])
        channels = tuple("abc"[: random.choice(odds.channels)])
        versatile = random.choice(odds.versatile)

        def some() -> tuple[str, ...]:
            return tuple(sorted({*random.choices(channels, k=random.choice((1, 1, 2)))}))

        def session(database: str, **own: tuple[str, ...]) -> Permitted:
            may = [e for e in _FREEDOMS if random.random() < versatile]
            more = {"notify": channels} if random.random() < versatile else {}
            if own.get("listening") and random.random() < max(0.3, versatile):
                more |= {"listen": channels, "unlisten": channels}
            lists = (more | own).get
            return Permitted(
                database, listening=lists("listening", ()), notify=lists("notify", ()),
                listen=lists("listen", ()), unlisten=lists("unlisten", ()), may=tuple(may),
            )  # fmt: skip

        def group(letter: str, count: int, databases: Sequence[str]) -> list[tuple[str, str]]:
            turns = databases if odds.abroad else ["db1"]
            return [(f"{letter}{i + 1}", turns[i % len(turns)]) for i in range(count)]

        notifiers = self.counts.get("notifiers", random.choice(odds.notifiers))
        listeners = self.counts.get("listeners", random.choice(odds.listeners))
        newcomers = max(random.choice(odds.newcomers), not listeners)
        here, there = ("db1", "db2"), random.choice((("db2", "db1"),) * 3 + (("db1", "db2"),))
        return {
            **{n: session(db, notify=channels) for n, db in group("n", notifiers, here)},
            **{n: session(db, listening=some()) for n, db in group("l", listeners, there)},
            **{
                name: session(db, listen=channels, unlisten=channels)
                for name, db in group("j", newcomers, here)
            },
            **({MONITOR: Permitted()} if random.random() < odds.monitored else {}),
        }
