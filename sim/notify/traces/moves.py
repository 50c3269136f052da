"""Making a trace's moves on a machine."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from sim.core import trace
from sim.core.machine import Move
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Transaction
from sim.sql.statement import Notification

#: The steps that a client, a fault or a clock brings about.
CHOSEN = steps.STATEMENTS | steps.TIMERS | {steps.ABORT, steps.READ_ERROR}


class Lists(NamedTuple):
    """PreCommit's argument. That of SendSignal is its target's name."""

    notify: tuple[tuple[str, int], ...] = ()  # channel and size
    listen: tuple[str, ...] = ()
    unlisten: tuple[str, ...] = ()
    actions: tuple[tuple[str, str], ...] = ()  # see Transaction


class Room(NamedTuple):
    """A read's argument, where the client's socket may fill."""

    socket_room: float


def pre_commit(
    backend: str,
    notify: Iterable[tuple[str, int]] = (),
    listen: Iterable[str] = (),
    unlisten: Iterable[str] = (),
    actions: Iterable[tuple[str, str]] = (),
) -> Move:
    lists = Lists(tuple(notify), tuple(sorted(listen)), tuple(sorted(unlisten)), tuple(actions))
    return Move(backend, steps.PRE_COMMIT, lists)


def populate(machine: Machine, backends: Iterable[trace.Backend]) -> None:
    """Connect a trace's backends, and commit the LISTENs that precede its first step."""
    for each in backends:
        backend = machine.connect(each["name"], each["database"])
        if each["channels"]:
            machine.pre_commit(backend, Transaction(listen=each["channels"]))
            while machine.next_step(backend):
                machine.step(backend)
    machine.moves = 0


def backend_of(machine: Machine, move: Move) -> Backend | None:
    if move.step == steps.WAKE_LAGGARD:
        return machine.helper
    return machine.backends.get(move.backend)


def enabled(machine: Machine, move: Move) -> bool:
    b = backend_of(machine, move)
    step = move.step
    if b is None:
        return False
    if step in steps.TIMERS:
        return b in machine.timers
    if step == steps.DISCONNECT:
        return b.pc is steps.IDLE or (b.txn is None and b.page_copy is not None)
    if step in steps.STATEMENTS:
        wanted = {steps.BEGIN: False, steps.PRE_COMMIT: b.in_transaction}.get(step, True)
        return b.pc is steps.IDLE and b.in_transaction == wanted
    if step == steps.READ_ERROR:
        return machine.can_fail_read(b)
    if step == steps.ABORT and machine.can_abort(b):
        return True
    if isinstance(move.arg, str) and all(each.name != move.arg for each in b.targets):
        return False
    return bool(machine.next_step(b) == step)


def make(machine: Machine, move: Move) -> None:
    """Make a move that is enabled, and let the monitor see whether all is now quiet."""
    b = backend_of(machine, move)
    assert b is not None
    step = move.step
    if step == steps.PRE_COMMIT:
        notify = [Notification(channel, "", size) for channel, size in move.arg.notify]
        machine.pre_commit(b, Transaction(notify, *move.arg[1:]))
    elif step in PLAIN:
        getattr(machine, PLAIN[step])(b)
    elif step == steps.ABORT and b.pc is not steps.ABORT:
        machine.abort(b)
    else:
        if isinstance(move.arg, str):
            b.targets.sort(key=lambda each: each.name == move.arg)
        b.socket_room = move.arg.socket_room if isinstance(move.arg, Room) else inf
        machine.step(b)
        b.socket_room = inf
    machine.monitor.check_rest()
    machine.monitor.check_quiet()


PLAIN = {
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
        return Move(backend.name, step, backend.targets[-1].name)
    return Move(backend.name, step) if step else None


def timer_move(machine: Machine, backend: Backend) -> Move:
    step = steps.WAKE_LAGGARD if backend is machine.helper else steps.TIMER_FIRES
    return Move(backend.name, step)
