"""The numbers that keep a model finite."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Self

from sim.base.errors import InputError, unknown


def bound(default: int, least: int, most: int, text: str) -> Any:
    """A field of a mechanism's bounds, which is also a flag of `check` and `hunt`."""
    return field(default=default, metadata={"least": least, "most": most, "help": text})


@dataclass(frozen=True)
class Bounds:
    """A mechanism adds its own as fields made by `bound`."""

    def but(self, changes: Mapping[str, int], noun: str = "bound") -> Self:
        known = {each.name: each.metadata for each in fields(self)}
        for name, value in changes.items():
            if name not in known:
                raise InputError(unknown(noun, name, known))
            least, most = known[name]["least"], known[name]["most"]
            if type(value) is not int or not least <= value <= most:
                raise InputError(f"{name} must be from {least} to {most:,}, not {value!r}")
        return replace(self, **changes)

    def stated(self) -> dict[str, int]:
        """For a result: every bound that limits anything."""
        return asdict(self)
