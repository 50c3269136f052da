"""The mechanisms that a scenario's `model` key can choose."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from sim.base.errors import InputError, unknown

if TYPE_CHECKING:
    from pydantic import BaseModel

    from sim.scenario.scenario import Scenario

Run = dict[str, Any]
#: Each of these modules has a `MODEL`.
_MODULES = {"notify": "sim.notify.mechanism", "aio": "sim.aio", "csn": "sim.csn"}


class Column(NamedTuple):
    """One column of the comparison table. It is left out if no run has the value."""

    heading: str  # a newline breaks it in two
    path: str  # into a run, such as totals.wakeups
    unit: str = ""  # "s", "ms", "us" or "ns" for a time, "share" for a part of 1, or "bytes"
    hide_zeros: bool = False  # also leave it out if it is zero in every run


@dataclass(frozen=True, kw_only=True)
class Model:
    #: Checks the top-level keys that are not common to all models.
    schema: Callable[[], type[BaseModel]]
    #: All protocols. Each has a name, spec, rule, source and evidence.
    protocols: Callable[[], Sequence[Any]]
    resolve: Callable[[Any], Any]
    default_protocols: tuple[str, ...]
    run: Callable[[Scenario, Any], Run]
    #: One table each, with the verdict in the first.
    tables: tuple[tuple[Column, ...], ...]


def model_names() -> list[str]:
    return [name for name, module in _MODULES.items() if find_spec(module)]


def model(name: str) -> Model:
    if name not in _MODULES or not find_spec(_MODULES[name]):
        raise InputError(unknown("model", name, model_names()))
    found: Model = import_module(_MODULES[name]).MODEL
    return found
