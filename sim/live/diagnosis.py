"""From the samples to the result."""

from __future__ import annotations

from sim.base.version import __version__
from sim.core.findings import Ranges, worst_first
from sim.core.result import FORMAT
from sim.live.channels import Logged, audience
from sim.live.findings import ALERTS, findings, held, unseen, waiters
from sim.live.fit import fit
from sim.live.listeners import listeners
from sim.live.rates import Estimate, rates
from sim.live.result import Diagnosis, QueueState
from sim.live.samples import PAGE, Samples
from sim.live.scenario import Workload
from sim.live.work import work
from sim.scenario.unknowns import stated

_CHANNELS_SHOWN = 10
_TICK = 0.02  # seconds by which a client's CPU time may be short


def diagnosis(
    samples: Samples, logged: Logged | None = None, cores: int | None = None
) -> Diagnosis:
    measured = rates(samples)
    listening = listeners(samples, measured)
    spent, tail = work(samples, measured, listening), held(samples, measured, listening)
    found = worst_first(list(findings(samples, measured, listening, spent)))
    each = round(logged.notifications.total() / logged.commits) if logged and logged.commits else 1
    receiving = None
    if spent.listeners_clients is not None and measured.commits.best:
        receiving = (spent.listeners_clients + _TICK / samples.seconds) / measured.commits.best
    seen = Workload(
        samples, measured, listening, spent, audience(samples, listening, logged, receiving),
        notifications=max(1, each), given_cores=cores, held=tail is not None,
    )  # fmt: skip
    fitted = fit(seen)
    figures = {"notifying_commits_per_s": measured.commits, "writer_lock.held": measured.held}
    if measured.commits.best:
        figures["bytes_per_commit"] = measured.bytes
    ranges = _ranges(figures)
    if listening.low != listening.high:
        ranges["listeners"] = [listening.low, listening.high]
    queue: QueueState | None = None
    if samples.queue:
        before, after = samples.queue
        queue = {
            "bytes": after * PAGE,
            "usage": after / samples.server.max_pages,
            "growth_bytes_per_s": _tidy((after - before) * PAGE / samples.seconds),
            "holder": tail and tail.pid,
        }
    result = Diagnosis(
        format=FORMAT,
        kind="diagnosis",
        version=__version__,
        findings=found,
        ranges=ranges,
        server_version=samples.server.version,
        database=samples.server.database,
        seconds=round(samples.seconds, 1),
        samples=sum(each.before.lock_samples for each in samples.snapshots),
        settings=samples.server.settings,
        delivery=samples.echo.outcome,
        notifying_commits_per_s=_tidy(measured.commits.best),
        bytes_per_commit=_tidy(measured.bytes.best) if measured.commits.best else None,
        transactions_per_s=_tidy(measured.transactions),
        listeners=listening.count,
        writer_lock={
            "held": _tidy(measured.held.best),
            "waiters": _tidy(measured.waiters),
            "waiting": waiters(samples, measured),
        },
        queue=queue,
        cores={
            "count": cores or (samples.host.cores if samples.host else None),
            "notifying": _tidy(spent.notifying),
            "wakeups": None if spent.wakeups is None else _tidy(spent.wakeups),
            "set_off": _tidy(spent.set_off.best + spent.polls),
            "other": _tidy(max(0, spent.other)),
        },
        sources=samples.sources or [],
        unseen=list(unseen(samples, listening, spent)),
        alerts=ALERTS,
        unknowns=stated(seen.unknowns(fitted)),
        scenario=seen.text(fitted),
    )
    if logged:
        result["channels"] = dict(logged.notifications.most_common(_CHANNELS_SHOWN))
    return result


def _ranges(figures: dict[str, Estimate]) -> Ranges:
    return {name: [_tidy(e.low), _tidy(e.high)] for name, e in figures.items() if e.low < e.high}


def _tidy(value: float) -> float:
    return float(f"{value:.3g}")
