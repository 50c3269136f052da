"""What the kill() calls of SignalBackends cost, and whom they wake."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from sim.notify.machine.steps import SEND_SIGNAL

if TYPE_CHECKING:
    from sim.notify.machine.state import Backend
    from sim.notify.timed.server import Server

#: With more targets than this, the moment of a single signal hardly matters.
MANY_TARGETS = 64
#: Now and then a sender is interrupted in kill(), for so many hand-offs. Senders that the writer
#: lock spaces evenly then pile up behind it, and the pile can sustain itself.
_HICCUP_CHANCE, _HICCUP = 1 / 200, 100
#: A shortcut: while their targets have to queue for a core, so many signals go in one event.
_AHEAD = 8


def send_signals(simulation: Server[Any, Any], b: Backend, *, many: bool, singly: bool) -> int:
    """As many of the sender's signals as can share an event. Returns their cost."""
    m, kernel, costs = simulation.machine, simulation.kernel, simulation.costs
    backends, flagged, send = simulation.backends, simulation.flagged, simulation.send_signal
    core, targets, noise, wake = kernel.core, b.targets, simulation.noise, kernel.wake
    now, pace, crowding = simulation.clock.now, core.pace, simulation.crowding()
    turn, kill = simulation.fixed_cost[SEND_SIGNAL], round(costs.signal) + crowding
    handler, handoff = simulation.handler + crowding, costs.signal_handoff
    usual = costs.signal + crowding
    hiccup = usual + _HICCUP * handoff
    alone, hiccups = many and simulation.uncontended, simulation.writer_lock.waiting
    unobserved = 0 if singly or kernel.idle else core.unobserved()
    crowded = len(kernel.rested) + len(kernel.ready) > 2 * kernel.hardware.cores
    ahead = _AHEAD if many and simulation.broadcasts and crowded and not singly else 0
    cost = 0
    while True:
        target = backends.get(targets[-1])
        cost += turn
        if (sent := send(b)) and target is not None:
            process = target.process
            if alone:
                cost += kill
            else:
                hold = hiccup if hiccups and noise() < _HICCUP_CHANCE else usual
                # The target needs the same lock to take the signal, unless it merges with another.
                taking = 0 if process.debt else handler
                own = target.signal_lock.pass_through(now + cost, hold, handoff, taking, pace)
                cost += own if pace == 1 else int(own / pace)
            if process.asleep:
                cost += wake(process, cost)
            else:
                process.debt, process.woken = process.debt or handler, True
            if others := process.weight - 1:  # each of which is asleep, and will read once
                cost += others * (turn + kill + kernel.hardware.wake_call)
                m.signals_sent += others
                m.wakeups_by_cause[target.backend.cause] += others
                target.client.counts["wakeups"] += others
                ahead -= others
        if flagged:
            if target and flagged[-1] is target.backend and sent:  # it has just been woken
                del flagged[-1]
            simulation.wake_flagged()
        ahead -= 1
        if (ahead <= 0 and cost >= unobserved) or core.turn_ends < 0 or b.pc is not SEND_SIGNAL:
            return cost
