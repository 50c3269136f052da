"""A protocol and a model as TLC's configuration."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path

from sim.base.errors import InputError
from sim.base.files import bundled, read_text
from sim.core.machine import Move
from sim.core.mechanism import Model, Spec
from sim.notify import moves
from sim.notify.machine import steps
from sim.notify.machine.state import Geometry
from sim.notify.protocols.protocol import Protocol
from sim.search.tla import camel, literal
from sim.search.tlc import State

_CHOICES = ("staging", "writer_lock", "reader", "on_read_error", "when_full", "on_abort")
#: For TLC without notifysim: every property by name, stopping at the first violation.
_PLAIN = (
    "SPECIFICATION FairSpec",
    "INVARIANTS TypeOK NoLost NoStranded NoDuplicate CommitOrder",
    "PROPERTIES NoTruncatedRead OnlyCommitted NoTailPin QueueRecovers",
    "  Refinement EventuallyDelivered TailCatchesUp",
)
_CAST = ("Backend", "ProcNumber", "Database", "FirstChannels")


@dataclass(frozen=True)
class Binding:
    """What makes the spec this protocol: constants, and a plugin's modules and their folders."""

    constants: list[str]
    modules: list[str]
    library: list[Path]

    def root(self, *extends: str, body: str = "") -> str:
        return f"---- MODULE Run ----\nEXTENDS {', '.join([*extends, *self.modules])}\n{body}====\n"


def overrides(module: Path) -> dict[str, str]:
    """The operators that a module replaces: `M_Op` in module M stands for `Op`."""
    defined = re.findall(rf"^{module.stem}_(\w+)(?:\(.*?\))?\s*==", read_text(module), re.M)
    return {name: f"{module.stem}_{name}" for name in defined}


def bind(protocol: Protocol) -> Binding:
    values = {camel(name): getattr(protocol, name) for name in _CHOICES}
    replaced: dict[str, str] = {}
    modules, library = [], []
    for name, part in protocol.parts().items():
        for cls in reversed(type(part).__mro__[:-1]):
            if cls.__module__.startswith("sim."):
                if name == "positions":
                    replaced |= overrides(bundled("specs", f"{cls.__name__}.tla"))
                else:
                    values[camel(name)] = vars(cls)["kind"]
            else:
                module = _module_beside(cls)
                replaced |= overrides(module)
                modules.append(module.stem)
                library.append(module.parent)
        # The spec has no clock, so durations have no constant in it.
        timeless = [each.name for each in fields(part) if "unit" not in each.metadata]
        values |= {camel(key): getattr(part, key) for key in timeless}
    constants = [f"{name} = {literal(value)}" for name, value in values.items()]
    constants += [f"{name} <- {other}" for name, other in replaced.items()]
    return Binding(constants, list(dict.fromkeys(modules)), library)


def _module_beside(cls: type) -> Path:
    """A plugin's rule is checked only by a module of its own, never by its parent's."""
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    module = Path(file or ".").with_name(f"{cls.__name__}.tla") if file else None
    if module is None or not module.is_file():
        raise InputError(
            f"`check` needs the rule of class {cls.__name__} in TLA+ too: put "
            f"{cls.__name__}.tla beside the plugin (see docs/guides/own-design.md)",
            file,
        )
    return module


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
        *bind(model.protocol).constants,
        *cast_constants("MC"),
    ]


def config(constants: Sequence[str], *lines: str) -> str:
    return "\n".join(["CONSTANTS", *(f"  {each}" for each in constants), *lines, ""])


def spec(model: Model) -> Spec:
    binding = bind(model.protocol)
    return Spec(
        extends=("Survey", *binding.modules),
        constants=model_constants(model),
        library=binding.library,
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
