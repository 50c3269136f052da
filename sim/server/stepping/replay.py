"""Driving a server through a trace, and telling how it went."""

from __future__ import annotations

from dataclasses import dataclass, replace

from sim.base.errors import InputError
from sim.core import saved
from sim.core.replay import replay as replay_on_model
from sim.core.trace import Frame, Symptom, Trace
from sim.notify.machine import steps
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.protocols.protocol import Protocol
from sim.server.replayed import Departure, Replayed, Row, is_visible, seen_in
from sim.server.stepping import follow, traces
from sim.server.stepping.reference import Lockstep, symptom_under
from sim.server.stepping.rescale import rescale
from sim.server.stepping.run import SteppedRun
from sim.server.stepping.saved import check_fit, is_from_server, schedule_of
from sim.server.stepping.schedule import PAGE, REAL, Schedule
from sim.server.stepping.sessions import TracedSession
from sim.server.stepping.stepper import Stepper


@dataclass(frozen=True)
class Plan:
    """A trace, and the schedule that stands for it on a server."""

    trace: Trace
    schedule: Schedule
    #: The model that the trace comes from. None for a server's own trace.
    protocol: Protocol | None = None
    #: None if there is no violation, or if at real sizes that model no longer shows it.
    symptom: Symptom | None = None


def plan(trace: Trace, file: str | None = None, protocol: str | Protocol | None = None) -> Plan:
    """`protocol` makes a model's trace that of another protocol first."""
    if is_from_server(trace):
        schedule = schedule_of(trace, file)
        moves = [move | {"origin": index} for index, move in enumerate(schedule.moves)]
        return Plan(trace, replace(schedule, moves=moves), None, trace.get("symptom"))
    if trace.get("model", "notify") != "notify":
        raise InputError("only the notify queue can be stepped on a server", file)
    # Run again, a trace from before a step was split has all of today's steps.
    opened = saved.open_trace(replay_on_model(file or trace, protocol=protocol).trace, file)
    found = rescale(opened)
    check_fit(found.schedule, file)
    return Plan(opened.data, found.schedule, opened.model.protocol, found.symptom)


def model_for(wanted: Plan) -> Protocol | None:
    """For a server's trace, the first bundled protocol that fails on it in the very same way."""
    if not (seen := wanted.symptom):
        return None
    for protocol in BUNDLED:
        shown = symptom_under(protocol, wanted.schedule, seen["property"])
        if shown and (shown["victim"], shown["missing"]) == (seen["victim"], seen["missing"]):
            return protocol
    return None


def drive(stepper: Stepper, wanted: Plan, lockstep: Protocol | None = None) -> Replayed:
    moves, trace = wanted.schedule.moves, wanted.trace
    run = follow.run_for(stepper, wanted.schedule)
    if wanted.protocol and trace.get("property") in ("NoTailPin", "TailCatchesUp"):
        run.pinned_at = wanted.protocol.cleanup_delay or REAL.cleanup_delay
    if lockstep:
        Lockstep(lockstep, run)
    rows: dict[int, Row] = {}
    with run.guarded():
        run.set_up()
        for index, move in enumerate(moves):
            if (origin := move["origin"]) is None:
                follow.follow(run, moves, index)
                continue
            row = rows.setdefault(origin, _row(trace, origin))
            row["expected"] = _positions(move["state"])
            why = follow.follow(run, moves, index)
            session = run.sessions.get(move["backend"])
            while session and move["next"] == steps.GONE and run.can_step(session) and not why:
                run.step(session)  # the model ends a session in the step that fails
            row["state"] = _positions(run.state())
            if why:
                row.setdefault("why", why)
        predicted = wanted.symptom if wanted.protocol else None
        if predicted and predicted["property"] == "NoTailPin":
            _look_for_pin(run, run.sessions[predicted["victim"]])
        run.judge()
        if predicted and predicted["property"] == "NoStranded":
            _look_for_stranded(run, predicted, moves[-1]["state"])
    departure = next((row for row in rows.values() if "why" in row), None)
    found = run.clients.violations
    shown = found.get(trace.get("property") or "") or next(iter(found.values()), None)
    total = len(trace["steps"])
    reached = total if len(rows) == len({m["origin"] for m in moves} - {None}) else len(rows)
    return {
        "version": stepper.cluster.build.version,
        "steps": total,
        "followed": departure["number"] - 1 if departure else reached,
        "departure": departure
        and Departure(
            number=departure["number"],
            backend=departure["backend"],
            step=departure["step"],
            why=departure["why"],
        ),
        "positions": list(rows.values()),
        "model_shows_it": bool(wanted.symptom) or not (wanted.protocol and is_visible(trace)),
        "violations": [seen_in(traces.trace_of(run, each)) for each in found.values()],
        "received": run.clients.received,
        "errors": [list(each) for each in run.errors],
        "trace": traces.trace_of(run, shown, trace.get("situation", "")),
    }


def _look_for_pin(run: SteppedRun, victim: TracedSession) -> None:
    """The trace ends as the last batch is announced. A notifier that it overtook may yet help."""
    appends = [each for each in run.steps if each["step"] == steps.APPEND_PAGE]
    last = run.steps[-1]
    if (
        last["step"] != steps.CHOOSE_TARGETS
        or not appends
        or appends[-1]["backend"] != last["backend"]
    ):
        return
    asleep, notifier = victim.where == steps.IDLE, run.sessions[last["backend"]]
    while run.can_step(notifier):
        run.step(notifier)
    state = run.state()
    behind = (
        state["head"] // PAGE
        - state["slots"].get(victim.name, {"pos": state["head"]})["pos"] // PAGE
    )
    untold = asleep and victim.where == steps.IDLE and not victim.progress.in_block
    # A signal may still be on its way, and the query for the usage needs NotifyQueueTailLock.
    busy = any(each.at in (steps.SEND_SIGNAL, steps.TRUNCATE) for each in run.sessions.values())
    if untold and not busy and behind >= run.pinned_at:
        run.check_usage(f"{victim.name} sleeps")


def _look_for_stranded(run: SteppedRun, symptom: Symptom, expected: Frame) -> None:
    """A sleeper may also pass over its notification once it is woken, which clients see as a loss.

    It was stranded first if it slept where the model has it, which is before the entry.
    """
    lost, victim = run.clients.violations.get("NoLost"), symptom["victim"]
    if not lost or (lost.backend, lost.number) != (victim, symptom["missing"]):
        return
    if run.steps[-1]["state"]["slots"].get(victim) == expected["slots"].get(victim):
        owed = run.clients.describe(lost.number)
        said = f"sleeps on, though it is owed {owed}, and passes over it when it is woken"
        run.clients.report("NoStranded", victim, said, lost.number)
        run.clients.conclude()


def _row(trace: Trace, index: int) -> Row:
    step = trace["steps"][index]
    return {"number": index + 1, "backend": step["backend"], "step": step["step"]}


def _positions(state: Frame) -> Frame:
    return {key: state[key] for key in ("head", "tail", "slots")}
