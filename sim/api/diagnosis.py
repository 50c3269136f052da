"""Watching a running server."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from math import ceil
from os import PathLike

from sim.api.importing import import_logs
from sim.api.result import Result
from sim.base.errors import InputError
from sim.base.progress import progress as progress_bar
from sim.base.units import parse_duration
from sim.core.findings import Finding, worst_first
from sim.live.channels import Logged
from sim.live.diagnosis import diagnosis
from sim.live.watch import watch
from sim.scenario import load
from sim.scenario.fields import MAX_CORES

StrPath = str | PathLike[str]
_SHORTEST, _LONGEST = 1, 3600  # seconds


def diagnose(
    conninfo: str,
    *,
    duration: str = "30s",
    logs: StrPath | Sequence[StrPath] = (),
    cores: int | None = None,
    out: StrPath | None = None,
    progress: bool = False,
) -> Result:
    """Watch the server at a libpq connection string, and say what is wrong with LISTEN/NOTIFY.

    `logs` of the same server add its channels, and `cores` is for a server on another host. With
    `out` the result is saved in that directory, beside a scenario.yaml for `capacity`. Raises
    InputError if it cannot connect, and NoVerdict if the connection is lost.
    """
    seconds = _seconds(duration)
    if cores is not None and not 1 <= cores <= MAX_CORES:
        raise InputError(f"expected from 1 to {MAX_CORES:,}", "--cores")
    logged, incidents = _read(logs) if logs else (None, [])
    with progress_bar(ceil(seconds), "seconds watched", shown=progress) as tick:
        samples = watch(conninfo, seconds, tick)
    data = diagnosis(samples, logged, cores)
    seen = {each["kind"] for each in data["findings"]}
    past: list[Finding] = [
        each | {"sentence": f"In the log: {each['sentence']}"}
        for each in incidents
        if each["kind"] not in seen
    ]
    data["findings"] = worst_first([*data["findings"], *past])
    result = Result(dict(data))
    if out is not None:
        result.save(out)
    return result


def _seconds(duration: str) -> float:
    try:
        seconds = parse_duration(duration) / 1e9
    except InputError as error:
        raise InputError(error.cause, "--for") from None
    if not _SHORTEST <= seconds <= _LONGEST:
        raise InputError("expected from 1s to 1h", "--for")
    return seconds


def _read(logs: StrPath | Sequence[StrPath]) -> tuple[Logged, list[Finding]]:
    with tempfile.TemporaryDirectory() as folder:
        imported = import_logs(logs, folder)
        incidents: list[Finding] = list(imported.data.get("findings", ()))
        traffic = load(imported.scenario).points[0].workload.traffic
        return Logged.of(traffic.file.events()), incidents
