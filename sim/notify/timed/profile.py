"""Profiles: a machine's cores and costs, as files in models/profiles or of the user's own."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from sim.base.errors import InputError, unknown
from sim.base.files import bundled, read_text
from sim.base.units import parse_duration
from sim.engine.kernel import Hardware
from sim.notify.timed.costs import NAMES, Costs
from sim.notify.timed.sockets import Buffer
from sim.scenario.document import MAX_FILE, line_of, read_yaml
from sim.scenario.fields import At, Cores, Count, Size, Strict, explain

DEFAULT = "linux-2core"

_MACOS_BUFFER = 8192
#: Linux's `Hardware.protected_from_peers`, from the fitted half of results/overlap.md.
_RUN_TO_PARITY = 0.88
_LONGEST = 60 * 10**9
#: Time has to pass in these, or a closed loop would never end.
_LEAST = {"client": 1, "statement": 1, "timeslice": 10_000}


class Error(Strict):
    """Of the model with one profile, over measured figures that it was not fitted to."""

    figures: Annotated[Count, Field(ge=1)]
    median: Annotated[float, Field(ge=0)]  # of |simulated / measured - 1|
    worst: Annotated[float, Field(ge=1)]  # as a factor, either way

    @classmethod
    def of(cls, errors: Sequence[float]) -> Error:
        worst = max(max(1 + each, 1 / (1 + each)) for each in errors if each > -1)
        typical = median(map(abs, errors))
        return cls(figures=len(errors), median=round(typical, 2), worst=round(worst, 1))


@dataclass(frozen=True)
class Profile:
    name: str
    cores: int
    slow_cores: int = 0
    socket_buffer: int = 212_992
    #: What a loopback TCP connection holds, in both its buffers once they have grown.
    tcp_buffer: int = 4_100_000
    costs: Costs = field(default_factory=Costs)
    description: str = ""
    #: The costs that come from measurements. The others are assumed.
    fitted: tuple[str, ...] = ()
    error: Error | None = None

    @property
    def macos(self) -> bool:
        """It is known by its small socket buffer."""
        return self.socket_buffer == _MACOS_BUFFER

    def buffer(self, connection: str) -> Buffer:
        """Linux pads each send on a Unix socket. macOS does not."""
        if connection == "tcp":
            return Buffer(self.tcp_buffer, low_water=2 / 3)
        if self.macos:
            return Buffer(self.socket_buffer)
        return Buffer(self.socket_buffer, low_water=1 / 4, padded=True)

    def hardware(self) -> Hardware:
        costs = self.costs
        return Hardware(
            cores=self.cores,
            slow_cores=self.slow_cores,
            context_switch=round(costs.context_switch),
            cache_refill=round(costs.cache_refill),
            memory_refill=round(costs.memory_refill),
            wake_call=round(costs.wake_call),
            switch_lock=round(costs.switch_lock),
            idle_exit=round(costs.idle_exit),
            deep_idle_exit=round(costs.deep_idle_exit),
            timeslice=round(costs.timeslice),
            protected_from_peers=Hardware.protected if self.macos else _RUN_TO_PARITY,
        )

    def text(self) -> str:
        """As a profile file."""
        lines = [
            "format: 1",
            f"description: {json.dumps(self.description)}",
            f"cores: {self.cores}",
            f"slow_cores: {self.slow_cores}",
            f"socket_buffer: {self.socket_buffer}B",
            f"tcp_buffer: {self.tcp_buffer}B",
        ]
        if error := self.error:
            lines.append(f"error: {{{', '.join(f'{key}: {value}' for key, value in error)}}}")
        costs = self.costs.flat()
        for key, fitted in (("fitted", True), ("assumed", False)):
            names = [name for name in costs if (name in self.fitted) == fitted]
            if names:
                lines += [f"{key}:", *(f"  {name}: {spell(costs[name])}" for name in names)]
        return "\n".join(lines) + "\n"


def spell(ns: float) -> str:
    unit, size = ("ms", 1e6) if ns >= 1e6 else ("us", 1e3) if ns >= 1e3 else ("ns", 1)
    return f"{float(f'{ns / size:.3g}'):f}".rstrip("0").rstrip(".") + unit


def _read_costs(given: Any) -> dict[str, float]:
    if not isinstance(given, dict):
        raise ValueError("expected costs by name, such as {wal_flush: 2ms}")
    costs = {}
    for name, value in given.items():
        if name not in NAMES:
            raise At(unknown("cost", str(name), NAMES), name)
        try:
            costs[name] = parse_duration(value) * 1.0
        except InputError as error:
            raise At(error.cause, name) from None
        if match := re.fullmatch(r"([0-9.]+)\s*ns", str(value).strip().lower()):
            costs[name] = float(match[1])  # a cost per byte is a fraction of a nanosecond
        if not _LEAST.get(name, 0) <= costs[name] <= _LONGEST:
            raise At(f"{name} must be from {spell(_LEAST.get(name, 0))} to 60s", name)
    return costs


CostTable = Annotated[dict[str, float], BeforeValidator(_read_costs)]


class _File(Strict):
    format: Literal[1] = 1
    description: str = ""
    cores: Cores
    slow_cores: Count = 0
    socket_buffer: Annotated[Size, Field(ge=1)] = Profile.socket_buffer
    tcp_buffer: Annotated[Size, Field(ge=1)] = Profile.tcp_buffer
    error: Error | None = None
    fitted: CostTable = Field(default_factory=dict)
    assumed: CostTable = Field(default_factory=dict)


def profile_names() -> list[str]:
    return sorted(file.stem for file in bundled("models", "profiles").glob("*.yaml"))


def load_profile(name: str | Path, folder: str | Path | None = None) -> Profile:
    """A bundled profile, or a file: beside the scenario, or else in the current directory."""
    if str(name).lower() in profile_names():
        return _bundled(str(name).lower())
    for path in (Path(folder or ".", name), Path(name)):
        if path.suffix and _exists(path):
            return _read(path)
    if Path(name).suffix:
        raise InputError(f"there is no profile file {str(name)!r}")
    raise InputError(unknown("profile", str(name), profile_names()))


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:
        return False


@cache
def _bundled(name: str) -> Profile:
    return _read(bundled("models", "profiles", f"{name}.yaml"))


def _read(path: Path) -> Profile:
    data = read_yaml(read_text(path, limit=MAX_FILE), str(path))
    try:
        file = _File.model_validate(data)
    except ValidationError as failure:
        error, keys = explain(failure, _File)
        raise InputError(error.cause, str(path), line_of(data, keys) or 1) from None
    if file.slow_cores >= file.cores:
        cause = "slow_cores must be less than cores, which counts them too"
        raise InputError(cause, str(path), line_of(data, ["slow_cores"]))
    return Profile(
        name=path.stem,
        cores=file.cores,
        slow_cores=file.slow_cores,
        socket_buffer=file.socket_buffer,
        tcp_buffer=file.tcp_buffer,
        costs=Costs().changed(file.assumed | file.fitted),
        description=file.description,
        fitted=tuple(file.fitted),
        error=file.error,
    )
