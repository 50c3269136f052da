"""A protocol and a model as TLC's configuration."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields
from functools import partial

from sim.core.machine import Move
from sim.core.mechanism import Model, Spec
from sim.notify.checking import reduction
from sim.notify.checking.binding import bind
from sim.notify.checking.sessions import BoundedSession, plain
from sim.notify.machine import steps
from sim.notify.machine.state import Geometry
from sim.notify.traces import moves
from sim.search.tla import Record, camel, constants, literal
from sim.search.tlc import State

#: For TLC without notifysim: every property by name, stopping at the first violation.
_PLAIN = (
    "SPECIFICATION FairSpec",
    "INVARIANTS TypeOK NoLost NoStranded NoDuplicate CommitOrder OwnInvariants",
    "PROPERTIES NoTruncatedRead OnlyCommitted NoTailPin QueueRecovers",
    "  Refinement EventuallyDelivered TailCatchesUp",
)
_PER_BACKEND = ("Backend", "ProcNumber", "Database", "FirstChannels")


def geometry_constants(geometry: Geometry) -> list[str]:
    return [f"{camel(each.name)} = {getattr(geometry, each.name)}" for each in fields(geometry)]


def backend_constants(prefix: str) -> list[str]:
    return [f"{name} <- {prefix}{name}" for name in _PER_BACKEND]


def config(constants: Sequence[str], *lines: str) -> str:
    return "\n".join(["CONSTANTS", *(f"  {each}" for each in constants), *lines, ""])


def spec(model: Model) -> Spec | None:
    bounds, sessions = model.bounds, model.situation.sessions(model.bounds)
    # The spec keeps no order of a transaction's statements.
    if any("any-order" in each.may for each in sessions) or not (binding := bind(model.protocol)):
        return None
    reduced = reduction.reduced_sessions(model)
    listed = ",\n  ".join(literal(_record(each, each.name in reduced)) for each in sessions)
    sizes = {name: getattr(bounds, name) for name in ("entries", "commands", "overlap")}
    names = [name for each in sessions for name in (each.name, *each.named_channels)]
    return Spec(
        extends=("Verdicts", *binding.modules),
        definitions=f"Listed == <<\n  {listed}>>\nMCSessions == Listed\n",
        constants=[
            *constants(sizes | {"reads_fail": any("read-error" in each.may for each in sessions)}),
            *geometry_constants(bounds.geometry()),
            *binding.constants,
            *backend_constants("MC"),
            "Sessions <- MCSessions",
        ],
        library=binding.library,
        move=partial(_move_into, {plain(name): name for name in names}),
        plain=("MC", _PLAIN),
        overrides=binding.overrides,
    )


def _record(session: BoundedSession, reduced: bool) -> dict[str, object]:
    def channels(names: Sequence[str]) -> frozenset[str]:
        return frozenset(map(plain, names))

    return {
        "name": plain(session.name),
        "database": plain(session.database),
        "channels": channels(session.channels),
        "batches": {
            tuple(Record(channel=plain(channel), size=size) for channel, size in batch)
            for batch in session.batches
        },
        "changes": {tuple(map(channels, change[:2])) for change in session.changes},
        "may": set(session.may),
        "kind": session.kind,
        "reduced": reduced,
    }


def _move_into(names: Mapping[str, str], state: State) -> Move:
    last = state["last"]
    backend = names.get(last["backend"], last["backend"])
    if last["step"] != steps.PRE_COMMIT:
        return Move(backend, last["step"], names.get(last["target"], 0))
    txn = state["proc"][last["backend"]]["txn"]
    notify = [(names[each["channel"]], each["size"]) for each in txn["notify"]]
    listen, unlisten = ([names[each] for each in txn[key]] for key in ("listen", "unlisten"))
    return moves.pre_commit(backend, notify, listen, unlisten)
