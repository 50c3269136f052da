"""The `unknowns` key: facts that a scenario's source did not settle.

    unknowns:
      listeners:
        fact: how many sessions listen
        range: [40, 70]
        settle: watch for longer, with --for 5min
        light: {sessions.idle.count: 40}
        heavy: {sessions.idle.count: 70}

The scenario as written is the best guess. `light` and `heavy` are overrides, as for --set, that
give the readings which cost the server least and most. One that is left out is the scenario as
written, except that a range with no upper bound and no `heavy` has no heaviest reading.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from sim.core.findings import Ranges
from sim.core.run import Stated
from sim.scenario.document import plain
from sim.scenario.fields import At, Name, Strict

MAX_UNKNOWNS = 32
End = Literal["light", "heavy"]
#: Values by dotted path, as for --set.
Overrides = dict[str, JsonValue]
_Overrides = Annotated[Overrides, BeforeValidator(plain)]
_FIXED = ("model", "protocols", "sweep", "unknowns")


class Unknown(Strict):
    fact: str  # to follow "It is not known": "how many sessions listen"
    range: tuple[int | float, int | float | None]
    unit: str = ""  # of the range, if it is no count
    settle: str  # the one setting or step, as an imperative: "log with %x in log_line_prefix"
    light: _Overrides = Field(default_factory=dict)
    heavy: _Overrides = Field(default_factory=dict)
    settled_by: str = ""  # a dotted key; a scenario that gives it has settled the fact

    @model_validator(mode="after")
    def _check(self) -> Self:
        low, high = self.range
        if high is not None and high < low:
            raise At("a range is [least, most], or [least, null] if there is no most", "range")
        for end in ("light", "heavy"):
            for key in getattr(self, end):
                if key.partition(".")[0] in _FIXED:
                    raise At(f"a reading cannot change {key}", end, key)
        return self

    @property
    def unbounded(self) -> bool:
        return self.range[1] is None and not self.heavy


Unknowns = Annotated[dict[Name, Unknown | None], Field(max_length=MAX_UNKNOWNS)]


def _gives(document: object, key: str) -> bool:
    for part in key.split("."):
        document = document.get(part) if isinstance(document, Mapping) else None
    return document is not None


def still_open(
    given: Mapping[str, Unknown | None], pinned: Collection[str], document: object = None
) -> dict[str, Unknown]:
    """Less what --set or a sweep has settled, by giving a key that the readings change."""
    found = {}
    for name, each in given.items():
        if each is None or _gives(document, each.settled_by):
            continue
        light, heavy = (
            {key: value for key, value in end.items() if key not in pinned}
            for end in (each.light, each.heavy)
        )
        if light or heavy or not (each.light or each.heavy):
            found[name] = each.model_copy(update={"light": light, "heavy": heavy})
    return found


def overrides(unknowns: Iterable[Unknown], end: End) -> Overrides:
    """The lightest or the heaviest reading of them all. Of two that set one key, the later wins."""
    return {key: value for each in unknowns for key, value in getattr(each, end).items()}


def merged(of_points: Iterable[Mapping[str, Unknown]]) -> dict[str, Unknown]:
    """Of a whole sweep, with ranges that span those of its points."""
    found: dict[str, Unknown] = {}
    for name, each in (pair for unknowns in of_points for pair in unknowns.items()):
        first = found.setdefault(name, each)
        (low, high), (other_low, other_high) = first.range, each.range
        most = None if high is None or other_high is None else max(high, other_high)
        found[name] = first.model_copy(update={"range": (min(low, other_low), most)})
    return found


def stated(unknowns: Mapping[str, Unknown]) -> list[Stated]:
    return [
        Stated(name=name, fact=e.fact, range=[*e.range], unit=e.unit, settle=e.settle)
        for name, e in unknowns.items()
    ]


def ranges(unknowns: Mapping[str, Unknown]) -> Ranges:
    return {name: [*each.range] for name, each in unknowns.items()}


def as_yaml(unknowns: Mapping[str, Unknown]) -> str:
    """The key, for a program that writes a scenario. It is empty if all is known."""
    import yaml

    if not unknowns:
        return ""
    data = {name: e.model_dump(mode="json", exclude_defaults=True) for name, e in unknowns.items()}
    return (
        "# What is not known. Once you know one, write it in above and delete its entry.\n"
        + yaml.safe_dump({"unknowns": data}, sort_keys=False, default_flow_style=None, width=100)
    )
