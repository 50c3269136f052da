"""Driving a server through a trace, and telling how it went."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sim.base.errors import InputError
from sim.base.text import grid, plural, printable, some
from sim.core import saved, trace_text
from sim.core.replay import replay as replay_on_model
from sim.core.trace import Trace
from sim.notify.machine import steps
from sim.notify.machine.monitor import PROPERTIES
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.protocols.protocol import Protocol
from sim.server.stepping import follow, traces
from sim.server.stepping.reference import Lockstep, differences, symptom_under
from sim.server.stepping.rescale import rescale
from sim.server.stepping.run import Run
from sim.server.stepping.schedule import PAGE, REAL, Move, Schedule, Symptom, place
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
    if traces.is_from_server(trace):
        schedule = traces.schedule_of(trace, file)
        moves = [move | {"origin": index} for index, move in enumerate(schedule.moves)]
        symptom = Symptom(**trace["symptom"]) if trace.get("symptom") else None
        return Plan(trace, replace(schedule, moves=moves), None, symptom)
    if trace.get("model", "notify") != "notify":
        raise InputError("only the notify queue can be stepped on a server", file)
    # Run again, a trace from before a step was split has all of today's steps.
    opened = saved.open_trace(replay_on_model(file or trace, protocol=protocol).trace, file)
    found = rescale(opened)
    traces.check_fit(found.schedule, file)
    return Plan(opened.data, found.schedule, opened.model.protocol, found.symptom)


def model_for(wanted: Plan) -> Protocol | None:
    """For a server's trace, the first bundled protocol that fails on it in the very same way."""
    if not (seen := wanted.symptom):
        return None
    for protocol in BUNDLED:
        shown = symptom_under(protocol, wanted.schedule, seen.property)
        if shown and (shown.victim, shown.missing) == (seen.victim, seen.missing):
            return protocol
    return None


def drive(stepper: Stepper, wanted: Plan, lockstep: Protocol | None = None) -> dict[str, Any]:
    """A replay's `server`. docs/reference/stepping.md lists its fields."""
    moves, trace = wanted.schedule.moves, wanted.trace
    run = follow.run_for(stepper, wanted.schedule)
    if wanted.protocol and trace.get("property") in ("NoTailPin", "TailCatchesUp"):
        run.pinned_at = wanted.protocol.cleanup_delay or REAL.cleanup_delay
    if lockstep:
        Lockstep(lockstep, run)
    rows: dict[int, dict[str, Any]] = {}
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
        if predicted and predicted.property == "NoTailPin":
            _look_for_pin(run, run.sessions[predicted.victim])
        run.judge()
        if predicted and predicted.property == "NoStranded":
            _look_for_stranded(run, predicted, moves[-1]["state"])
    departure = next((row for row in rows.values() if "why" in row), None)
    total = len(trace["steps"])
    reached = total if len(rows) == len({m["origin"] for m in moves} - {None}) else len(rows)
    return {
        "version": stepper.cluster.build.version,
        "steps": total,
        "followed": departure["number"] - 1 if departure else reached,
        "departure": departure and {k: departure[k] for k in ("number", "backend", "step", "why")},
        "positions": list(rows.values()),
        "model_shows_it": bool(wanted.symptom) or not (wanted.protocol and _is_visible(trace)),
        **_outcome(run, trace),
    }


def _look_for_pin(run: Run, victim: TracedSession) -> None:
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


def _look_for_stranded(run: Run, symptom: Symptom, expected: Move) -> None:
    """A sleeper may also pass over its notification once it is woken, which clients see as a loss.

    It was stranded first if it slept where the model has it, which is before the entry.
    """
    lost, victim = run.clients.violations.get("NoLost"), symptom.victim
    if not lost or (lost.backend, lost.number) != (victim, symptom.missing):
        return
    if run.steps[-1]["state"]["slots"].get(victim) == expected["slots"].get(victim):
        owed = run.clients.describe(lost.number)
        said = f"sleeps on, though it is owed {owed}, and passes over it when it is woken"
        run.clients.report("NoStranded", victim, said, lost.number)
        run.clients.conclude()


def _is_visible(trace: Trace) -> bool:
    """Clients cannot see a claim fail, or a plugin's invariant."""
    name = trace.get("property")
    return name in PROPERTIES or bool(name and traces.is_from_server(trace))


def _row(trace: Trace, index: int) -> dict[str, Any]:
    step = trace["steps"][index]
    return {"number": index + 1, "backend": step["backend"], "step": step["step"]}


def _positions(state: Move) -> Move:
    return {key: state[key] for key in ("head", "tail", "slots")}


def _outcome(run: Run, trace: Trace) -> dict[str, Any]:
    found = run.clients.violations
    told = [traces.trace_of(run, each) for each in found.values()]
    shown = found.get(trace.get("property") or "") or next(iter(found.values()), None)
    keys = ("property", "message", "known")
    return {
        "violations": [{key: each[key] for key in keys if key in each} for each in told],
        "received": run.clients.received,
        "errors": [list(each) for each in run.errors],
        "trace": traces.trace_of(run, shown, situation=trace.get("situation", "")),
    }


def render(trace: Trace, server: dict[str, Any]) -> str:
    """The server's positions beside the trace's, and what its clients saw."""
    name = f"PostgreSQL {server['version']}"
    other = "recorded" if traces.is_from_server(trace) else "model"
    parts = [trace_text.render(trace)]
    opening = f"On {name}, at real sizes. Positions are page:offset, and * marks a difference."
    parts.append(trace_text.paragraph(opening))
    if server["positions"]:
        parts.append(_table(server["positions"], other))
    said = _following(name, server)
    seen = [
        f"{who} received notification{'s' * (len(numbers) > 1)} {some(numbers)}."
        for who, numbers in server["received"].items()
        if numbers
    ]
    seen += [f"{who} got {text}." for who, text in server["errors"]]
    verdict = [f"{each['property']}: {each['message']}." for each in server["violations"]]
    if trace.get("property") in (each["property"] for each in server["violations"]):
        verdict.insert(0, f"Confirmed on {name}.")
    elif _is_visible(trace):
        verdict.insert(0, f"Not confirmed: its clients see no violation of {trace['property']}.")
    paragraphs = (said, seen or ["No client received anything."], verdict or ["Nothing fails."])
    return "\n\n".join([*parts, *(trace_text.paragraph(" ".join(each)) for each in paragraphs)])


def _following(name: str, server: dict[str, Any]) -> list[str]:
    said = [f"{name} followed {server['followed']} of {plural(server['steps'], 'step')}."]
    if at := server["departure"]:
        said.append(
            f"It cannot take step {at['number']}, {at['backend']}'s {at['step']}: {at['why']}. "
            "It kept to the rest as far as it could."
        )
    rows = [row for row in server["positions"] if "state" in row]
    if row := next((each for each in rows if each["state"] != each["expected"]), None):
        first = differences(row["expected"], row["state"])[0]
        said.append(f"Positions first differ after step {row['number']}: {first}.")
    paused = {row["number"] for row in server["positions"]}
    if missing := sorted({*range(1, server["followed"] + 1)} - paused):
        said.append(f"Step {some(missing)} needs no pause at these sizes.")
    if not server["model_shows_it"]:
        said.append("No sizes were found at which the model itself still shows the violation.")
    return said


def _table(rows: Sequence[dict[str, Any]], other: str) -> str:
    states = [row[key] for row in rows for key in ("state", "expected") if key in row]
    listeners = list(dict.fromkeys(name for state in states for name in state["slots"]))

    def cells(state: Move | None) -> list[str]:
        if state is None:
            return ["?"] * (2 + len(listeners))
        slots = state["slots"]
        positions = (place(slots[name]["pos"]) if name in slots else "-" for name in listeners)
        return [place(state["head"]), place(state["tail"]), *positions]

    lines = []
    for row in rows:
        step = printable(f"{row['backend']} {row['step']}") + " (not taken)" * ("why" in row)
        lines.append([str(row["number"]), step, *cells(row.get("state")), *cells(row["expected"])])
        lines[-1].append("*" * (row.get("state") != row["expected"]))
    columns = ["head", "tail", *map(printable, listeners)]
    sides = [
        f"{side if not i else ''}\n{c}" for side in ("server", other) for i, c in enumerate(columns)
    ]
    return "\n".join(grid(["", "step", *sides, ""], lines, left={1}))
