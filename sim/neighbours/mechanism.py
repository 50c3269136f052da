"""A mechanism's protocols, situations and bounds, and finding them by name."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, get_args, get_type_hints

from sim.base.errors import InputError, unknown
from sim.neighbours.machine import Machine

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,62}")


@dataclass(frozen=True, kw_only=True)
class Design:
    """A protocol. A mechanism adds its choices, each a Literal and a constant of its spec."""

    name: str
    rule: str = ""
    source: str = ""
    evidence: Literal["reconstructed", "model only"] = "model only"
    recipe: str = ""

    @property
    def spec(self) -> str:
        """What to write after --protocol to get this protocol."""
        return self.recipe or self.name

    def choices(self) -> dict[str, str]:
        labels = {each.name for each in fields(Design)}
        return {name: value for name, value in asdict(self).items() if name not in labels}


def bound(default: int, least: int, most: int, text: str) -> Any:
    """A field of a mechanism's bounds, which is also a flag of `check` and a TLA+ constant."""
    return field(default=default, metadata={"least": least, "most": most, "help": text})


class Situation(NamedTuple):
    description: str
    bounds: Mapping[str, int]


@dataclass(frozen=True, kw_only=True)
class Mechanism:
    name: str  # also of its folders in specs/ and models/tlc/
    module: str  # in models/tlc/NAME; it defines Spec, view, TypeOK and the properties
    designs: tuple[Design, ...]
    properties: Mapping[str, str]
    situations: Mapping[str, Situation]
    bounds: type
    #: For `hunt`: past TLC's reach.
    wider: Mapping[str, int]
    machine: Callable[[Any, Any, str], Machine]

    def has(self, spec: object) -> bool:
        if isinstance(spec, str):
            return spec.partition(":")[0].strip().lower() in self._by_name()
        return isinstance(spec, type(self.designs[0]))

    def resolve(self, spec: object) -> Design:
        """From a name, from `BASE:KEY=VALUE,...`, or from `{base: ..., KEY: VALUE}`."""
        if isinstance(spec, Design) and self.has(spec):
            return spec
        if isinstance(spec, Mapping):
            changes = {str(key): str(value) for key, value in spec.items()}
            if "base" not in changes:
                raise InputError("a derived protocol needs `base`, the protocol to start from")
            return self._derive(self.resolve(changes.pop("base")), changes)
        if not isinstance(spec, str):
            raise InputError(f"expected the name of a protocol of model {self.name}")
        name, colon, rest = (part.strip() for part in spec.partition(":"))
        if not self.has(name):
            raise InputError(unknown(f"{self.name} protocol", name, self._by_name()))
        pairs = [pair.partition("=") for pair in rest.split(",")] if colon else []
        if not all(equals for _, equals, _ in pairs):
            raise InputError(f"cannot read {spec!r}; write it like {name}:KEY=VALUE")
        changes = {key.strip(): value.strip() for key, _, value in pairs}
        return self._derive(self._by_name()[name.lower()], changes)

    def _by_name(self) -> dict[str, Design]:
        return {each.name: each for each in self.designs}

    def _derive(self, base: Design, given: Mapping[str, str]) -> Design:
        name = given.get("name")
        if name is not None and (not _NAME.fullmatch(name) or self.has(name)):
            raise InputError(f"protocol name {name!r} must be new, of letters, digits and _.+-")
        changes: dict[str, Any] = {k.lower(): v.lower() for k, v in given.items() if k != "name"}
        for key, value in changes.items():
            if key not in base.choices():
                raise InputError(unknown(f"choice of {base.name}", key, base.choices()))
            if value not in (allowed := get_args(get_type_hints(type(base))[key])):
                raise InputError(unknown(f"value of {key}", value, allowed))
        if not given:
            return base
        root, _, earlier = base.spec.partition(":")
        pairs = [pair for pair in earlier.split(",") if pair and not pair.startswith("name=")]
        pairs += [f"{key}={value}" for key, value in changes.items()]
        recipe = f"{root}:" + ",".join(pairs + ([f"name={name}"] if name else []))
        return replace(
            base,
            **changes,
            name=name or recipe,
            recipe=recipe,
            rule=f"{root} with {', '.join(pairs) or 'no change'}.",
            source=f"derived from {base.name}",
            evidence="model only",
        )

    def model(self, protocol: object, situation: str, changes: Mapping[str, int]) -> Model:
        name = situation.lower()
        if name not in self.situations:
            raise InputError(unknown(f"{self.name} situation", situation, self.situations))
        bounds = self.checked({**self.situations[name].bounds, **changes})
        return Model(self, self.resolve(protocol), bounds, name)

    def checked(self, values: Mapping[str, int]) -> Any:
        known = {each.name: each.metadata for each in fields(self.bounds)}
        for name, value in values.items():
            if name not in known:
                raise InputError(unknown(f"{self.name} bound", name, known))
            least, most = known[name]["least"], known[name]["most"]
            if type(value) is not int or not least <= value <= most:
                raise InputError(f"{name} must be from {least} to {most:,}, not {value!r}")
        return self.bounds(**values)


@dataclass(frozen=True)
class Model:
    """One protocol within bounds. With no situation, as in a timed run, any step may be taken."""

    mechanism: Mechanism
    protocol: Design
    bounds: Any
    situation: str = ""

    def machine(self) -> Machine:
        return self.mechanism.machine(self.protocol, self.bounds, self.situation)

    def labels(self) -> dict[str, Any]:
        return {
            "model": self.mechanism.name,
            "situation": self.situation,
            "bounds": asdict(self.bounds),
        }
