"""Adjusting a scenario's costs until a simulation spends its time as the busy server would."""

from __future__ import annotations

from sim.live.scenario import LISTENERS, NOTIFIERS, SLOWEST, Fitted, Workload
from sim.notify.timed.run import run_workload
from sim.scenario import load

_ROUNDS = 3
_COMMITS, _LEAST_COMMITS, _WAKEUPS = 400, 60, 15_000  # of each simulation
_CORE_SECONDS = 4  # likewise, as other work may fill them
_MOST_CHANGE = 3  # in one round, as a factor
_WAKEUP_FACTORS = 0.2, 10


def fit(seen: Workload) -> Fitted:
    """All is compared for each commit, so that a run's chance number of them does not matter."""
    fitted, work = seen.first_guess(), seen.work
    if seen.held or not seen.loaded:
        return fitted
    commits = max(_LEAST_COMMITS, min(_COMMITS, _WAKEUPS / (1 + seen.listeners.count)))
    waiting = len(seen.listeners.waiting) - seen.listeners.elsewhere
    seconds = min(commits / seen.rate, max(_CORE_SECONDS / seen.cores.best, 20 / seen.rate))
    duration = {"duration": f"{round(seconds * 1e6) + 1}us"}
    for _ in range(_ROUNDS):
        [scenario] = load(seen.document(fitted) | duration).points
        run = run_workload(scenario, scenario.protocols[0], traces=False)
        if not (rate := run["totals"]["transactions_per_s"]):
            break
        busy, cores = run["utilization"], seen.cores.best
        listening = [name for name in (LISTENERS, SLOWEST) if name in run["sessions"]]
        count = sum(scenario.workload.sessions[name].count for name in listening)
        each = sum(busy["cpu_backends"][name] for name in listening) * cores / rate / max(1, count)
        wakeup = fitted.wakeup
        # From 19 on, a listener's cost also depends on what it is sent, which is only a guess.
        if work.wakeups and waiting > 0 and each and seen.samples.server.major < 19:
            wakeup *= _bounded(work.when_busy * work.wakeups / seen.rate / waiting / each)
            wakeup = min(max(wakeup, _WAKEUP_FACTORS[0]), _WAKEUP_FACTORS[1])
        # Sending the signals is the notifiers' work, and will change with the wakeups' cost.
        signalling = busy["cpu_signalling"] * (wakeup / fitted.wakeup - 1)
        spent = (busy["cpu_backends"][NOTIFIERS] + signalling) * cores / rate
        held = busy["writer_lock"] / rate * 1e9
        fitted = Fitted(
            statement=max(
                0, fitted.statement + (work.when_busy * work.notifying / seen.rate - spent) * 1e9
            ),
            flush=fitted.flush * _bounded(seen.hold_when_busy.best / max(1, held)),
            wakeup=wakeup,
        )
    return fitted


def _bounded(factor: float) -> float:
    return min(max(factor, 1 / _MOST_CHANGE), _MOST_CHANGE)
