"""Taking a server through given moves, as far as it can go."""

from __future__ import annotations

from collections.abc import Sequence

from sim.core.trace import Step
from sim.notify.machine import steps
from sim.server.stepping import points
from sim.server.stepping.run import GRACE, SteppedRun
from sim.server.stepping.schedule import Schedule, doomed, on_the_way
from sim.server.stepping.sessions import TracedSession
from sim.server.stepping.stepper import Stepper


def run_for(stepper: Stepper, schedule: Schedule) -> SteppedRun:
    return SteppedRun(
        stepper, schedule, extras=any(m["step"] == points.EXTRA for m in schedule.moves)
    )


def play(run: SteppedRun) -> SteppedRun:
    """All of the run's own schedule, leaving out the moves that cannot be made."""
    with run.guarded():
        run.set_up()
        for index in range(len(run.schedule.moves)):
            follow(run, run.schedule.moves, index)
        run.judge()
    return run


def follow(run: SteppedRun, moves: Sequence[Step], index: int) -> str | None:
    """Make one move, or say why not. Its backend first takes any steps that come before it."""
    move = moves[index]
    step = move["step"]
    if step in steps.TIMERS:
        woken = any(each.at == steps.WAKE for each in run.sessions.values()) or run.wait(GRACE)
        return None if woken else "no timer wakes any backend"
    session = run.sessions[move["backend"]]
    while not _ready(run, session, move):
        at = session.at or ""
        if not (run.can_step(session) and on_the_way(at, step, session.progress.can_abort)):
            return _why_not(run, session, move)
        run.step(session)
    if step not in steps.STATEMENTS:
        run.step(session, fail=step in (steps.ABORT, steps.READ_ERROR) and step != session.at)
    elif step == steps.BEGIN and session.progress.in_block:
        return f"{session.name} is in a transaction already"
    elif step in (steps.END, steps.QUEUE_USAGE) and not session.progress.in_block:
        return f"{session.name} is in no transaction"
    else:
        run.send(move, doomed=doomed(moves, index))
    return None


def _ready(run: SteppedRun, session: TracedSession, move: Step) -> bool:
    step = move["step"]
    if step in steps.STATEMENTS:
        return session.where == steps.IDLE
    if step == steps.READ_ERROR:
        return run.can_fail_read(session)
    if step == steps.ABORT and session.at != step:
        in_time = session.at != steps.COMMIT or session.progress.doomed
        return session.at in steps.ABORTABLE and session.progress.can_abort and in_time
    same = session.at == points.point_of(step) and run.target(session) == move.get("target")
    return same and run.can_step(session)


def _why_not(run: SteppedRun, session: TracedSession, move: Step) -> str:
    name, where = session.name, session.where
    if where == steps.GONE:
        return f"{name} has lost its connection"
    if where == steps.IDLE:
        asleep = move["step"] == steps.WAKE
        return f"{name} has not been signalled" if asleep else f"{name} is idle by then"
    if not run.can_step(session):
        return f"{name} waits for a lock"
    if move["step"] == steps.SEND_SIGNAL:
        return f"{name} sends no signal to {move['target']}"
    return f"{name} leaves it out, and goes on to {where}"
