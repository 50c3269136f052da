"""The result of `capacity`. Saved ones are checked against these definitions."""

from __future__ import annotations

from typing import Annotated, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from sim.core.findings import Range
from sim.core.run import Bottleneck, OfScenario, UsedProfile, Values


class Point(TypedDict):
    """One run of a search."""

    speed: float
    carried: bool
    steady: bool  # nothing fails or grows, whatever the latency
    reasons: list[str]  # why it is not carried
    offered_per_s: float
    transactions_per_s: float
    delivery_p99_ms: float | None
    transaction_p99_ms: float | None
    busiest: float
    bottleneck: Bottleneck
    duration_s: float


class ViolatedAt(TypedDict):
    property: str
    message: str | None
    speed: float


class Found(TypedDict):
    """What one search found."""

    speed: float
    transactions_per_s: float
    delivery_p99_ms: float | None
    fails_at: float | None
    reasons: list[str]
    bottleneck: Bottleneck
    #: Delivery's p99 as logged, if a listener's open transaction puts it over the limit.
    held_back_ms: float | None
    violations: list[ViolatedAt]
    curve: list[Point]


class Capacity(Found):
    protocol: str
    spec: str
    evidence: str
    seed: int
    parameters: Values
    own_speed: float
    profile: UsedProfile
    sentence: NotRequired[str]
    #: In transactions a second, and as speeds. The first releases had none.
    range: NotRequired[Range]
    speed_range: NotRequired[Range]
    # Of a remedy.
    remedy: NotRequired[str]
    label: NotRequired[str]
    overrides: NotRequired[Values]


class Capacities(OfScenario):
    p99_ms: float
    capacities: Annotated[list[Capacity], Field(min_length=1)]
    remedies: list[Capacity]
    assumed: list[str]
    notes: list[str]
    #: The name of the unknown that widens the first range most.
    widest: NotRequired[str]
    #: The factor either way that a range allows for the model's own error.
    model_error: NotRequired[float]
    require: NotRequired[float]
