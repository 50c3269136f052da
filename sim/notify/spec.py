"""A protocol and a model as TLC's configuration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields

from sim.core.machine import Move
from sim.core.mechanism import Model, Spec
from sim.notify import moves
from sim.notify.binding import bind, bound
from sim.notify.machine import steps
from sim.notify.machine.state import Geometry
from sim.search.tla import camel, literal
from sim.search.tlc import State

#: For TLC without notifysim: every property by name, stopping at the first violation.
_PLAIN = (
    "SPECIFICATION FairSpec",
    "INVARIANTS TypeOK NoLost NoStranded NoDuplicate CommitOrder",
    "PROPERTIES NoTruncatedRead OnlyCommitted NoTailPin QueueRecovers",
    "  Refinement EventuallyDelivered TailCatchesUp",
)
_CAST = ("Backend", "ProcNumber", "Database", "FirstChannels")


def geometry_constants(geometry: Geometry) -> list[str]:
    return [f"{camel(each.name)} = {getattr(geometry, each.name)}" for each in fields(geometry)]


def cast_constants(prefix: str) -> list[str]:
    return [f"{name} <- {prefix}{name}" for name in _CAST]


def model_constants(model: Model) -> list[str]:
    sizes = ("notifiers", "listeners", "entries", "batch", "channels", "commands")
    return [
        f"Situation = {literal(model.situation.name)}",
        " ".join(f"{camel(name)} = {getattr(model.bounds, name)}" for name in sizes),
        f"Reduced = {literal(model.reduced)}",
        " ".join(geometry_constants(model.bounds.geometry())),
        *bound(model.protocol).constants,
        *cast_constants("MC"),
    ]


def config(constants: Sequence[str], *lines: str) -> str:
    return "\n".join(["CONSTANTS", *(f"  {each}" for each in constants), *lines, ""])


def spec(model: Model) -> Spec | None:
    if (binding := bind(model.protocol)) is None:
        return None
    return Spec(
        extends=("Survey", *binding.modules),
        constants=model_constants(model),
        library=binding.library,
        overrides=binding.overrides,
        move=_move_into,
        plain=("MC", _PLAIN),
    )


def _move_into(state: State) -> Move:
    last = state["last"]
    if last["step"] != steps.PRE_COMMIT:
        return Move(last["backend"], last["step"], last["target"] or 0)
    txn = state["proc"][last["backend"]]["txn"]
    notify = [(each["channel"], each["size"]) for each in txn["notify"]]
    return moves.pre_commit(last["backend"], notify, txn["listen"], txn["unlisten"])
