"""Finding a protocol by name, deriving one from another, and loading plugins."""

from __future__ import annotations

import dataclasses
import re
import sys
import traceback
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

from sim.base.errors import InputError, unknown
from sim.base.files import read_text
from sim.notify.protocols.catalog import BUNDLED
from sim.notify.protocols.laggards import Laggards
from sim.notify.protocols.positions import Positions
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.signals import Signals
from sim.notify.protocols.targets import Targets

PARTS: dict[str, type] = {
    "targets": Targets,
    "positions": Positions,
    "laggards": Laggards,
    "signals": Signals,
}
_LABELS = ("name", "rule", "source", "evidence", "recipe")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,62}")
_LARGEST = 1_000_000

_protocols = {protocol.name: protocol for protocol in BUNDLED}
_plugins: dict[Path, list[Protocol]] = {}


def protocols() -> list[Protocol]:
    """The bundled protocols, then those of loaded plugins."""
    return list(_protocols.values())


def resolve(spec: str | Mapping[str, Any] | Protocol) -> Protocol:
    """A protocol from its name, from `BASE:KEY=VALUE,...`, or from `{base: ..., KEY: VALUE}`."""
    if isinstance(spec, Protocol):
        return spec
    if isinstance(spec, Mapping):
        changes = {str(key): value for key, value in spec.items()}
        if not isinstance(changes.get("base"), str):
            raise InputError("a derived protocol needs `base`, the protocol to start from")
        return derive(changes.pop("base"), **changes)
    if not isinstance(spec, str):
        raise InputError(f"expected a protocol's name, not {spec!r}")
    name, colon, rest = (part.strip() for part in spec.partition(":"))
    if name.lower() not in _protocols:
        raise InputError(unknown("protocol", name, _protocols))
    if not colon:
        return _protocols[name.lower()]
    pairs = [pair.partition("=") for pair in rest.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"cannot read {spec!r}; write it like pg19:cleanup_delay=8")
    return derive(name, **{key.strip(): value.strip() for key, _, value in pairs})


def derive(base: str | Protocol, /, **changes: Any) -> Protocol:
    """A protocol like `base` but for the choices and parameters given. It is a model only."""
    origin = protocol = resolve(base)
    changes = {key.lower().replace("-", "_"): value for key, value in changes.items()}
    name = changes.pop("name", None)
    if name is not None and not _NAME.fullmatch(str(name)):
        raise InputError(f"protocol name {name!r} may have only letters, digits and _.+-")
    if name is not None and str(name).lower() in _protocols:
        raise InputError(f"protocol name {name!r} is taken")
    # Parts first, so that a parameter can belong to a part chosen in the same breath.
    for key in sorted(changes, key=lambda key: key not in PARTS):
        protocol = _change(protocol, key, changes[key])
    _check(protocol)
    pairs = [f"{key}={str(value).lower()}" for key, value in changes.items()]
    if not pairs and name is None:
        return origin
    root, _, earlier = origin.spec.partition(":")
    kept = [pair for pair in earlier.split(",") if pair and not pair.startswith("name=")]
    recipe = f"{root}:" + ",".join(kept + pairs + ([f"name={name}"] if name is not None else []))
    return dataclasses.replace(
        protocol,
        name=recipe if name is None else str(name),
        recipe=recipe,
        rule=f"{origin.name} with {', '.join(pairs) or 'no change'}.",
        source=f"derived from {origin.name}",
        evidence="model only",
    )


def kinds(part: str) -> dict[str, type]:
    """The bundled alternatives for one of PARTS, by name."""
    found = [PARTS[part]]
    for each in found:
        found += each.__subclasses__()
    return {vars(each)["kind"]: each for each in found if each.__module__.startswith("sim.")}


def _change(protocol: Protocol, key: str, value: Any) -> Protocol:
    change: dict[str, Any]
    if key in PARTS:
        known = kinds(key)
        if str(value).lower() not in known:
            raise InputError(unknown(f"choice of {key}", str(value), known))
        change = {key: known[str(value).lower()]()}
        return dataclasses.replace(protocol, **change)
    owners = {f.name: ("", f) for f in dataclasses.fields(protocol) if f.name not in _LABELS}
    for part in PARTS:
        owners |= {f.name: (part, f) for f in dataclasses.fields(getattr(protocol, part))}
    if key not in owners:
        raise InputError(unknown(f"choice or parameter of {protocol.name}", key, owners))
    part, field = owners[key]
    owner = getattr(protocol, part) if part else protocol
    change = {key: _parse(field, get_type_hints(type(owner))[key], value)}
    if part:
        change = {part: dataclasses.replace(owner, **change)}
    return dataclasses.replace(protocol, **change)


def _parse(field: dataclasses.Field[Any], hint: Any, value: Any) -> Any:
    text = str(value).lower()
    if get_origin(hint) is Literal:
        if text not in get_args(hint):
            raise InputError(unknown(f"value of {field.name}", text, get_args(hint)))
        return text
    if hint is bool:
        if text not in ("true", "false", "on", "off", "yes", "no"):
            raise InputError(f"{field.name} must be true or false, not {value!r}")
        return text in ("true", "on", "yes")
    if field.metadata.get("unit") == "ns":
        from sim.base.units import parse_duration

        return parse_duration(text)
    least = 1 if field.name == "cleanup_delay" else 0
    if not re.fullmatch(r"[0-9]{1,7}", text) or not least <= int(text) <= _LARGEST:
        raise InputError(
            f"{field.name} must be a whole number from {least} to {_LARGEST}, not {value!r}"
        )
    return int(text)


def _check(protocol: Protocol) -> None:
    """Refuse the two mixes that cannot be given a meaning. Unsafe ones are for `check` to find."""
    flag = protocol.signals.kind in ("wakeup-pending", "latency-target")
    if protocol.positions.kind == "watermark" and not flag:
        raise InputError("positions=watermark needs the flag of signals=wakeup-pending")
    if protocol.laggards.kind == "helper" and not flag:
        raise InputError("laggards=helper needs the flag of signals=wakeup-pending")


def load_plugin(path: str | Path) -> list[Protocol]:
    """Run a Python file and register each new Protocol among its globals."""
    file = Path(path).resolve()
    if file in _plugins:
        return _plugins[file]
    source = read_text(path)
    module = types.ModuleType(f"notifysim_plugin_{len(_plugins)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # dataclasses and pickle look classes up there
    try:
        exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        raise InputError(f"SyntaxError: {error.msg}", str(path), error.lineno) from None
    except Exception as error:
        raise plugin_error(error, file) or error from None
    found = [each for each in vars(module).values() if isinstance(each, Protocol)]
    new = [each for each in found if each not in _protocols.values()]
    if not new:
        raise InputError("the plugin defines no new Protocol at its top level", str(path))
    for each in new:
        if not _NAME.fullmatch(each.name) or each.name.lower() in _protocols:
            raise InputError(f"protocol {each.name!r} needs a plain name of its own", str(path))
    # replace(PG19, ...) would otherwise inherit the claim to match a real build.
    _plugins[file] = [
        dataclasses.replace(each, evidence="model only", source=file.name, recipe="")
        for each in new
    ]
    _protocols.update({each.name.lower(): each for each in _plugins[file]})
    return _plugins[file]


def forget_plugins() -> None:
    """For a long-lived worker whose plugin has changed."""
    for each in (protocol for found in _plugins.values() for protocol in found):
        del _protocols[each.name.lower()]
    _plugins.clear()


def loaded_plugins() -> list[Path]:
    """For a worker process to load, and for a command line that repeats a run."""
    return list(_plugins)


def plugin_error(error: BaseException, *more: Path) -> InputError | None:
    """The error as bad input at a plugin's line, if a plugin's code was running."""
    files = {str(file) for file in (*_plugins, *more)}
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    if not frames:
        return None
    return InputError(f"{type(error).__name__}: {error}", frames[-1].filename, frames[-1].lineno)
