"""Making a trace's moves on a machine."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import inf
from typing import Any

from sim.core.trace import Move
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Transaction
from sim.sql.statement import Notification

CLIENT_STEPS = frozenset(
    {steps.BEGIN, steps.END, steps.PRE_COMMIT, steps.QUEUE_USAGE, steps.DISCONNECT}
)


def populate(machine: Machine, backends: Iterable[Mapping[str, Any]]) -> None:
    """Connect a trace's backends, and commit the LISTENs that precede its first step."""
    for each in backends:
        backend = machine.connect(each["name"], each["database"])
        if each["channels"]:
            machine.pre_commit(backend, Transaction(listen=each["channels"]))
            while machine.next_step(backend):
                machine.step(backend)
    machine.moves = 0


def backend_of(machine: Machine, move: Move) -> Backend | None:
    if move["step"] == steps.WAKE_LAGGARD:
        return machine.helper
    return machine.backends.get(move["backend"])


def enabled(machine: Machine, move: Move) -> bool:
    b = backend_of(machine, move)
    step = move["step"]
    if b is None:
        return False
    if step in (steps.TIMER_FIRES, steps.WAKE_LAGGARD):
        return b in machine.timers
    if step == steps.DISCONNECT:
        return b.pc is steps.IDLE or (b.txn is None and b.page_copy is not None)
    if step in CLIENT_STEPS:
        wanted = {steps.BEGIN: False, steps.PRE_COMMIT: b.in_transaction}.get(step, True)
        return b.pc is steps.IDLE and b.in_transaction == wanted
    if step == steps.READ_ERROR:
        return machine.can_fail_read(b)
    if step == steps.ABORT and machine.can_abort(b):
        return True
    if "target" in move and all(each.name != move["target"] for each in b.targets):
        return False
    return bool(machine.next_step(b) == step)


def make(machine: Machine, move: Move) -> None:
    """Make a move that is enabled, and let the monitor see whether all is now quiet."""
    b = backend_of(machine, move)
    assert b is not None
    step = move["step"]
    if step == steps.PRE_COMMIT:
        notify = [Notification(channel, "", size) for channel, size in move.get("notify", ())]
        lists = (move.get(key, ()) for key in ("listen", "unlisten", "actions"))
        machine.pre_commit(b, Transaction(notify, *lists))
    elif step in _PLAIN:
        getattr(machine, _PLAIN[step])(b)
    elif step == steps.ABORT and b.pc is not steps.ABORT:
        machine.abort(b)
    else:
        if "target" in move:
            b.targets.sort(key=lambda each: each.name == move["target"])
        b.socket_room = move.get("socket_room", inf)
        machine.step(b)
        b.socket_room = inf
    machine.monitor.check_quiet()


_PLAIN = {
    steps.BEGIN: "begin",
    steps.END: "end",
    steps.QUEUE_USAGE: "queue_usage",
    steps.DISCONNECT: "disconnect",
    steps.READ_ERROR: "read_error",
    steps.TIMER_FIRES: "fire",
    steps.WAKE_LAGGARD: "fire",
}


def next_move(machine: Machine, backend: Backend) -> Move | None:
    """The backend's next step, as a move."""
    step = machine.next_step(backend)
    if step is steps.SEND_SIGNAL:
        return {"backend": backend.name, "step": step, "target": backend.targets[-1].name}
    return {"backend": backend.name, "step": step} if step else None


def timer_move(machine: Machine, backend: Backend) -> Move:
    step = steps.WAKE_LAGGARD if backend is machine.helper else steps.TIMER_FIRES
    return {"backend": backend.name, "step": step}


def bare(step: Move) -> Move:
    """A trace's step without its narration."""
    keys = ("backend", "step", "target", "notify", "listen", "unlisten", "actions", "socket_room")
    return {key: step[key] for key in keys if key in step}
