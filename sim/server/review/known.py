"""For each known fault a test that shows it, so that chance does not decide who has it."""

from __future__ import annotations

from sim.core.trace import Backend, Step
from sim.notify import faults
from sim.notify.machine import steps
from sim.server.scripts.script import Line, Script
from sim.server.stepping.schedule import PAGE, REAL, SMALLEST_QUEUE, Schedule
from sim.server.stepping.sql import SMALL
from sim.server.trials import Test


def _schedule(*moves: Step | str, listener: str = "") -> Schedule:
    """A move with no argument is its backend and its step."""
    made = [
        Step(backend=each.split()[0], step=each.split()[1]) if isinstance(each, str) else each
        for each in moves
    ]
    backends = [
        Backend(name=name, database="db1", channels=["a"] * (name == listener))
        for name in sorted({each["backend"] for each in made})
    ]
    return Schedule(backends, 0, made)


def _notify(name: str, channel: str = "a", size: int = SMALL, count: int = 1) -> Step:
    return Step(backend=name, step=steps.PRE_COMMIT, notify=[[channel, size]] * count)


_LISTEN = Step(backend="l1", step=steps.PRE_COMMIT, listen=["a"])
_FAILED_READ = (_notify("l1"), "l1 Wake", "l1 ReadError")
_OVERFLOW = "SELECT pg_notify('a', repeat('x', 7990) || i) FROM generate_series(1, 66) i"

#: What the known faults violate, and the steps by which their causes are recognised.
PROPERTIES = ("NoLost", "NoStranded", "NoTailPin", "QueueRecovers")
STEPS = {steps.REGISTER, steps.APPEND_PAGE, steps.CHOOSE_TARGETS}

TESTS: dict[str, Test] = {
    faults.FIRST_LISTEN: _schedule(
        _notify("n1"),
        "n1 AppendPage",
        "m1 Begin",
        "m1 QueueUsage",
        "m1 AdvanceTail",
        _LISTEN,
        "l1 Commit",
    ),
    faults.STAGED_LISTEN: _schedule(_LISTEN, "l1 Commit", _notify("n1"), "n1 ChooseTargets"),
    faults.FAILED_READ: _schedule(*_FAILED_READ, listener="l1"),
    faults.STUCK_ADVANCING: _schedule(
        *_FAILED_READ, _notify("n1", "b", PAGE // 2 + 4, REAL.segment_pages + 2), listener="l1"
    ),
    faults.FULL_QUEUE: Script(
        (
            Line("l1", "LISTEN a"),
            Line("l1", "BEGIN"),
            Line("n1", _OVERFLOW),
            Line("l1", "COMMIT"),
            Line("n1", "NOTIFY a"),
        ),
        max_pages=SMALLEST_QUEUE,
    ),
}
