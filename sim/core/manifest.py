"""What `check` is known to find for the bundled protocols, as models/tlc records it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, NotRequired, TypedDict, cast

from sim.base.files import bundled, read_json
from sim.core import registry
from sim.core.check import Check
from sim.core.mechanism import Mechanism, Model
from sim.core.replay import replay
from sim.core.trace import Trace

FOLDER = bundled("models", "tlc")


class KnownFault(TypedDict):
    protocol: str
    situation: str
    fails: list[str]


class Manifest(TypedDict):
    format: int
    known_faults: list[KnownFault]
    subsets: dict[str, list[str]]  # of the rows, by their keys
    models: list[Check]
    variants: list[Check]


class Confirmation(TypedDict):
    """What came of driving a real build through a row's counterexample."""

    protocol: str
    situation: str
    changes: NotRequired[dict[str, int]]
    property: str
    build: str
    confirmed: bool
    note: str


@cache
def load() -> Manifest:
    return cast(Manifest, read_json(FOLDER / "manifest.json"))


@cache
def counterexamples() -> dict[str, Trace]:
    """As bare moves, each under its row's key and the property."""
    return dict(read_json(FOLDER / "counterexamples.json")["traces"])


@cache
def confirmations() -> list[Confirmation]:
    return list(read_json(FOLDER / "confirmed.json")["rows"])


def key(row: Mapping[str, Any]) -> str:
    changes = [f"{name}={value}" for name, value in row.get("changes", {}).items()]
    return "/".join([row["protocol"], row["situation"], *changes])


def model_of(row: Mapping[str, Any]) -> Model:
    protocol = registry.resolve(row["protocol"])
    return registry.owner(protocol).model(protocol, row["situation"], row.get("changes", {}))


def confirmed(row: Check) -> dict[str, str]:
    """By property, the real build on which the row's counterexample has been repeated."""
    return dict(_builds().get(key(row), {}))


@cache
def _builds() -> dict[str, dict[str, str]]:
    builds: dict[str, dict[str, str]] = {}
    for each in confirmations():
        if each["confirmed"]:
            builds.setdefault(key(each), {})[each["property"]] = each["build"]
    return builds


def known(mechanism: Mechanism) -> list[Check]:
    """A row, shaped like a check, for each of its protocols in each default situation."""
    rows = (row for row in load()["models"] if row["model"] == mechanism.name)
    return [row | {"confirmed": confirmed(row)} for row in rows]


def known_trace(row: Mapping[str, Any], name: str) -> Trace | None:
    """The row's counterexample to a property, narrated afresh."""
    moves = counterexamples().get(f"{key(row)}/{name}")
    return replay(moves).trace if moves else None
