"""Finding protocols by name, among the bundled ones and those of plugins."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from sim.base import plugins
from sim.base.errors import InputError, unknown
from sim.core.mechanism import Mechanism, mechanisms
from sim.core.protocol import PLAIN_NAME, BaseProtocol, derived, described, refuse_unknown_values


def owner(protocol: BaseProtocol) -> Mechanism:
    for each in mechanisms().values():
        if isinstance(protocol, type(each.protocols[0])):
            return each
    raise InputError(f"protocol {protocol.name!r} belongs to no model")


def protocols(of: Mechanism | None = None) -> list[Any]:
    """One mechanism's protocols or everyone's: the bundled ones, then those of plugins."""
    found = [protocol for each in mechanisms().values() for protocol in each.protocols]
    for module in plugins.loaded.values():
        found += _defined(module, frozenset(each.name.lower() for each in found))[0]
    return [each for each in found if of is None or isinstance(each, type(of.protocols[0]))]


def resolve(spec: str | Mapping[str, Any] | BaseProtocol, *, of: Mechanism | None = None) -> Any:
    """A protocol from its name, from `BASE:KEY=VALUE,...`, or from `{base: ..., KEY: VALUE}`."""
    if isinstance(spec, BaseProtocol) and of in (None, owner(spec)):
        return spec
    if isinstance(spec, Mapping):
        changes = {str(key): value for key, value in spec.items()}
        if not isinstance(changes.get("base"), str):
            raise InputError("a derived protocol needs `base`, the protocol to start from")
        return derive(resolve(changes.pop("base"), of=of), **changes)
    if not isinstance(spec, str):
        raise InputError(f"expected the name of a protocol of this model, not {spec!r}")
    name, colon, rest = (part.strip() for part in spec.partition(":"))
    known = {each.name.lower(): each for each in protocols(of)}
    if name.lower() not in known:
        raise InputError(unknown(of.own("protocol") if of else "protocol", name, known))
    if not colon:
        return known[name.lower()]
    pairs = [pair.partition("=") for pair in rest.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"cannot read {spec!r}; write it like {name}:KEY=VALUE,KEY=VALUE")
    return derive(known[name.lower()], **{key.strip(): value.strip() for key, _, value in pairs})


def derive(base: str | BaseProtocol, /, **changes: Any) -> Any:
    """A protocol like `base` but for the choices and parameters given. It is a model only."""
    changes = {key.lower().replace("-", "_"): value for key, value in changes.items()}
    name = changes.pop("name", None)
    if name is not None and not PLAIN_NAME.fullmatch(name := str(name)):
        raise InputError(f"protocol name {name!r} may have only letters, digits and _.+-")
    origin = resolve(base)
    # A scenario may well have called its own variant what a later release calls one of ours.
    real = (e for e in protocols(owner(origin)) if e.evidence in ("matched", "reconstructed"))
    if name is not None and any(each.name.lower() == name.lower() for each in real):
        raise InputError(f"protocol name {name!r} is taken")
    return derived(origin, changes, name)


def as_named(protocol: BaseProtocol) -> bool:
    """Does its `spec` lead back to it? One made by replace() may keep another's name and label."""
    try:
        return bool(resolve(protocol.spec) == protocol)
    except InputError:
        return False


def labelled(protocol: BaseProtocol) -> Any:
    """Without the name, the description and the evidence that it has only inherited."""
    if as_named(protocol):
        return protocol
    taken = any(
        protocol.spec.partition(":")[0].lower() == each.name.lower() for each in protocols()
    )
    return _own(
        replace(protocol, name=f"{protocol.name}+changed") if taken else protocol, protocol.source
    )


def _own(protocol: BaseProtocol, source: str) -> BaseProtocol:
    """replace(PG19, ...) would otherwise pass for PG19, and for matching a real build."""
    mechanism = owner(protocol)
    mechanism.refuse_mistakes(protocol)
    refuse_unknown_values(protocol)
    rule = protocol.rule
    inherited = (
        each
        for each in mechanism.protocols
        if each.rule == rule or (protocol.recipe and rule.startswith(f"{each.name} with "))
    )
    base = next(inherited, None)
    if base or not rule:
        rule = described(protocol, base or mechanism.protocols[0])
    return replace(protocol, evidence="model only", source=source, recipe="", rule=rule)


def load_plugin(path: str | Path) -> list[Any]:
    """Run a Python file and register each protocol among its globals that has a name of its own."""
    fresh = Path(path).resolve() not in plugins.loaded
    module = plugins.load(path)
    file = Path(path).resolve()
    try:
        taken = {
            protocol.name.lower() for each in mechanisms().values() for protocol in each.protocols
        }
        for other in list(plugins.loaded.values())[: list(plugins.loaded).index(file)]:
            taken |= {each.name.lower() for each in _defined(other, frozenset(taken))[0]}
        new, helpers = _defined(module, frozenset(taken))
        if not new and not any(isinstance(each, Mechanism) for each in vars(module).values()):
            cause = "the plugin defines no new Protocol at its top level"
            raise InputError(cause + ": each needs a plain name of its own" * bool(helpers))
    except InputError as error:
        del plugins.loaded[file]
        raise InputError(error.cause, error.file or str(path), error.line) from None
    for variable, each in helpers.items() if fresh else ():
        # Otherwise a forgotten name= would pass the bundled protocol off as the plugin's.
        if not variable.startswith("_") and not as_named(each):
            note = f"{variable} is left out, as it is still called {each.name!r}"
            print(f"{path}: {note}", file=sys.stderr)
    return new


@cache
def _defined(
    module: ModuleType, taken: frozenset[str]
) -> tuple[list[BaseProtocol], dict[str, BaseProtocol]]:
    """A plugin's protocols, and by variable those that only help to build them."""
    new: dict[str, BaseProtocol] = {}
    helpers = {}
    found = [pair for pair in vars(module).items() if isinstance(pair[1], BaseProtocol)]
    for variable, each in sorted(found, key=lambda pair: pair[0].startswith("_")):
        name = each.name.lower()
        if name in taken or not PLAIN_NAME.fullmatch(name):
            helpers[variable] = each
        elif new.setdefault(name, each) != each and not variable.startswith("_"):
            hint = "start a helper's variable with _"
            raise InputError(f"two protocols are called {each.name!r}; rename one, or {hint}")
    source = Path(str(module.__file__)).name
    return [_own(each, source) for each in new.values()], helpers
