"""Whether a search can see into a build: which pause points fire there, and with which lock."""

from __future__ import annotations

from sim.core.trace import Backend, Step
from sim.notify.machine import steps
from sim.server.stepping.points import Reached
from sim.server.stepping.run import GRACE, SteppedRun
from sim.server.stepping.schedule import SEGMENT, Schedule
from sim.server.stepping.sql import SMALL

#: Every design takes these steps, so where one never fires the search has missed it.
_ESSENTIAL = (
    steps.REGISTER, steps.APPEND_PAGE, steps.COMMIT, steps.APPLY_LISTENS, steps.ABORT,
    steps.CHOOSE_TARGETS, steps.SEND_SIGNAL, steps.ADVANCE_TAIL, steps.TRUNCATE, steps.WAKE,
    steps.BEGIN_READ, steps.TAKE_SNAPSHOT, steps.READ_PAGE, steps.END_READ,
)  # fmt: skip
_BACKENDS: list[Backend] = [{"name": each, "database": "db1", "channels": []} for each in "ln"]
#: For `take_every_step`. Its first notification ends a segment.
EVERY_STEP = Schedule(_BACKENDS, SEGMENT - SMALL)


def take_every_step(run: SteppedRun) -> SteppedRun:
    """Statements that need each pause point, so that chance decides nothing about the reach."""
    notify: Step = {"backend": "n", "step": steps.PRE_COMMIT, "notify": [["a", SMALL]]}
    with run.guarded():
        run.set_up()
        run.send({"backend": "l", "step": steps.PRE_COMMIT, "listen": ["a"]})
        run.finish()
        run.send(notify)
        run.finish()
        if not run.clients.received["l"] and run.wait(GRACE):
            run.finish()
        run.send({"backend": "l", "step": steps.PRE_COMMIT, "unlisten": ["a"]})
        run.finish()
        for step in (steps.BEGIN, steps.QUEUE_USAGE):
            run.send({"backend": "l", "step": step})
        run.finish()
        run.send(notify, doomed=True)
        while run.can_step(notifier := run.sessions["n"]):
            run.step(notifier, fail=notifier.at == steps.COMMIT)
        run.judge()
    return run


def names(reached: Reached) -> list[str]:
    """In the order of a backend's work."""
    order = {step: index for index, step in enumerate(steps.SOURCE)}
    return sorted({step for step, _ in reached}, key=lambda step: order.get(step, len(order)))


def unreached(reached: Reached) -> list[str]:
    seen = set(names(reached))
    seen |= {steps.APPEND_PAGE} if steps.APPEND_COMMITTED in seen else set()
    return [step for step in _ESSENTIAL if step not in seen]
