"""What makes the spec one protocol: constants, and the operators that modules replace."""

from __future__ import annotations

import re
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, get_origin, get_type_hints

from sim.base.errors import InputError
from sim.base.files import bundled, read_text
from sim.notify.protocols.protocol import Protocol
from sim.search import sany
from sim.search.tla import constants

#: Choices that change costs alone.
_TIMED = ("channel_lookup",)


@dataclass(frozen=True)
class Binding:
    constants: list[str]
    #: A plugin's modules, their folders, and the operators that they replace.
    modules: list[str]
    library: list[Path]
    overrides: list[str]

    def root(self, *extends: str, body: str = "") -> str:
        return f"---- MODULE Run ----\nEXTENDS {', '.join([*extends, *self.modules])}\n{body}====\n"


def overrides(module: Path) -> dict[str, str]:
    """The operators that one of our own modules replaces. A test holds this to SANY's answer."""
    defined = re.findall(rf"^{module.stem}_(\w+)(?:\(.*?\))?\s*==", read_text(module), re.M)
    return {name: f"{module.stem}_{name}" for name in defined}


def bind(protocol: Protocol) -> Binding | None:
    """None if a plugin's rule is in Python alone: its parent's module never stands in for it."""
    classes = [cls for part in protocol.parts().values() for cls in type(part).__mro__[-2::-1]]
    own = {cls: _module_beside(cls) for cls in classes if not cls.__module__.startswith("sim.")}
    if any(not module.is_file() for module in own.values()):
        return None
    hints = get_type_hints(Protocol)
    values = {
        name: value
        for name, value in protocol.choices().items()
        if (get_origin(hints.get(name)) is Literal or type(value) is bool) and name not in _TIMED
    }
    library = list(dict.fromkeys(module.parent for module in own.values()))
    replaced: dict[str, str] = {}
    by_plugin: dict[str, str] = {}
    for name, part in protocol.parts().items():
        for cls in type(part).__mro__[-2::-1]:
            if cls in own:
                by_plugin |= sany.overrides(own[cls], "MC", library)
            elif name == "positions":
                replaced |= overrides(bundled("specs", f"{cls.__name__}.tla"))
            else:
                values[name] = vars(cls)["kind"]
        # The spec has no clock, so durations have no constant in it.
        values |= {f.name: getattr(part, f.name) for f in fields(part) if "unit" not in f.metadata}
    lines = [f"{name} <- {other}" for name, other in (replaced | by_plugin).items()]
    modules = list(dict.fromkeys(module.stem for module in own.values()))
    return Binding([*constants(values), *lines], modules, library, list(by_plugin))


def bound(protocol: Protocol) -> Binding:
    """For what cannot be done without TLA+."""
    if (binding := bind(protocol)) is None:
        raise InputError(f"the rules of {protocol.name} are not in TLA+")
    return binding


def _module_beside(cls: type) -> Path:
    file = getattr(sys.modules.get(cls.__module__), "__file__", None)
    return Path(file).with_name(f"{cls.__name__}.tla") if file else Path()
