"""What the search has seen of each build, and what it cannot vouch for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from sim.base.text import some
from sim.notify.machine import steps
from sim.server.review.result import BASE, PATCHED, SIDES, Side, StepReached
from sim.server.stepping import reach
from sim.server.stepping.points import EXCLUSIVE, EXTRA, SHARED, Reached

#: A sound design may do without these.
_OPTIONAL = (steps.STAGE_LISTEN, steps.APPEND_PAGE, steps.APPEND_COMMITTED, EXTRA)


def compared(reached: Mapping[Side, Reached]) -> list[StepReached]:
    rows = []
    for step in reach.names(Counter({**reached[BASE], **reached[PATCHED]})):
        own = {side: {m: n for (s, m), n in reached[side].items() if s == step} for side in SIDES}
        locks = {side: sorted(filter(None, own[side])) for side in SIDES}
        change: Literal["vanished", "appeared", "lock mode"] | None = None
        if not (own[BASE] and own[PATCHED]):
            change = "vanished" if own[BASE] else "appeared"
        elif locks[BASE] != locks[PATCHED]:
            change = "lock mode"
        base, patched = (sum(own[side].values()) for side in SIDES)
        rows.append(StepReached(step=step, base=base, patched=patched, locks=locks, change=change))
    return rows


def unreached(reached: Mapping[Side, Reached], side: Side) -> list[str]:
    """The steps that this build must be taking somewhere, but at which it was never paused."""
    missed = reach.unreached(reached[side])
    gone = (each["step"] for each in compared(reached) if each["change"] == "vanished")
    return missed + [s for s in gone if side == PATCHED and s not in (*missed, *_OPTIONAL)]


def weakened(rows: Sequence[StepReached]) -> Iterator[str]:
    """A hold of a lock is one step, so two backends are never inside one together."""
    names = [
        each["step"]
        for each in rows
        if each["locks"][BASE] == [EXCLUSIVE] and SHARED in each["locks"][PATCHED]
        if each["step"] != EXTRA
    ]
    if names:
        yield (
            f"The patched build takes a shared lock in {some(names)}, where the base takes an "
            "exclusive one. Races between two holders of that lock cannot be searched."
        )
