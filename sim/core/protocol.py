"""A protocol as a value, and changing its choices by name."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import Field, dataclass, fields, replace
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from sim.base.errors import InputError, unknown
from sim.base.units import parse_duration

PLAIN_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,62}")
_LARGEST = 1_000_000


@dataclass(frozen=True, kw_only=True)
class BaseProtocol:
    """A protocol. A mechanism adds its choices as fields.

    A choice is a Literal, a bool, a number, or a *part*: a dataclass with a `kind`, whose
    subclasses are the alternatives and whose fields are further parameters.
    """

    name: str
    rule: str = ""
    source: str = ""
    #: "matched" only if recordings of a real build agree with it. "built" is one of ours that
    #: has been written in C and has passed `review`.
    evidence: Literal["matched", "reconstructed", "built", "model only"] = "model only"
    #: The text that leads back to this protocol, where the name alone does not.
    recipe: str = ""

    @property
    def spec(self) -> str:
        """What to write after --protocol to get this protocol."""
        return self.recipe or self.name

    def choices(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in _choices(self)}

    def parts(self) -> dict[str, Any]:
        return {name: value for name, value in self.choices().items() if hasattr(value, "kind")}

    def validate(self) -> None:
        """Refuse a mix that cannot be given a meaning. Unsafe ones are for `check` to find."""


P = TypeVar("P", bound=BaseProtocol)


def _choices(protocol: BaseProtocol) -> tuple[Field[Any], ...]:
    return fields(protocol)[len(fields(BaseProtocol)) :]


def derived(origin: P, changes: Mapping[str, Any], name: str | None) -> P:
    """A protocol like `origin` but for the choices and parameters given. It is a model only."""
    protocol, parts = origin, origin.parts()
    # Parts first, so that a parameter can belong to a part chosen in the same breath.
    for key in sorted(changes, key=lambda key: key not in parts):
        protocol = _change(protocol, key, changes[key])
    protocol.validate()
    pairs = [f"{key}={str(value).lower()}" for key, value in changes.items()]
    if not pairs and name is None:
        return origin
    root, _, earlier = origin.spec.partition(":")
    kept = [
        pair
        for pair in earlier.split(",")
        if pair and pair.partition("=")[0] not in {"name", *changes.keys() - parts.keys()}
    ]
    recipe = f"{root}:" + ",".join(kept + pairs + ([f"name={name}"] if name is not None else []))
    return replace(
        protocol,
        name=name or recipe,
        recipe=recipe,
        rule=f"{origin.name} with {', '.join(pairs) or 'no change'}.",
        source=f"derived from {origin.name}",
        evidence="model only",
    )


def described(protocol: BaseProtocol, base: BaseProtocol) -> str:
    """How it differs from the protocol that it was made of, and what its own classes say."""
    changes, said = [], []
    for key, value in protocol.choices().items():
        kind = type(value)
        if value == base.choices().get(key):
            continue
        if not hasattr(value, "kind"):
            changes.append(f"{key}={str(value).lower()}")
            continue
        changes.append(f"{key}={kind.__name__}")
        # A dataclass with no docstring gets its signature as one.
        doc = vars(kind).get("__doc__") or ""
        if not (kind.__module__.startswith("sim.") or doc.startswith(f"{kind.__name__}(")):
            said.append(" ".join(doc.partition("\n\n")[0].split()))
    return " ".join([f"{base.name} with {', '.join(changes) or 'no change'}.", *said]).strip()


def refuse_unknown_values(protocol: BaseProtocol) -> None:
    """dataclasses.replace takes any value, and a step would take a misspelt one for another."""
    for owner in (protocol, *protocol.parts().values()):
        bundled = next((e for e in type(owner).__mro__ if e.__module__.startswith("sim.")), object)
        for name, hint in get_type_hints(bundled).items():
            if get_origin(hint) is Literal and (value := getattr(owner, name)) not in get_args(
                hint
            ):
                raise InputError(unknown(f"value of {name}", str(value), get_args(hint)))
    protocol.validate()


def kinds(part: object) -> dict[str, type]:
    """The bundled alternatives to a part, by name."""
    found = [[each for each in type(part).__mro__ if "kind" in vars(each)][-1]]
    for each in found:
        found += each.__subclasses__()
    bundled = (each for each in found if each.__module__.startswith("sim."))
    return {vars(each)["kind"]: each for each in bundled if "kind" in vars(each)}


def _change(protocol: P, key: str, value: Any) -> P:
    parts = protocol.parts()
    if key in parts:
        known = kinds(parts[key])
        if str(value).lower() not in known:
            raise InputError(unknown(f"choice of {key}", str(value), known))
        return replace(protocol, **{key: known[str(value).lower()]()})
    owners = {each.name: ("", each) for each in _choices(protocol)}
    for name, part in parts.items():
        owners |= {each.name: (name, each) for each in fields(part)}
    if key not in owners:
        raise InputError(_not_among(f"choice or parameter of {protocol.name}", key, owners))
    name, field = owners[key]
    owner = parts.get(name, protocol)
    change = {key: _parse(field, get_type_hints(type(owner))[key], value)}
    return replace(protocol, **({name: replace(owner, **change)} if name else change))


def _not_among(kind: str, name: str, choices: Collection[str]) -> str:
    """They are few, so a near miss has them listed too."""
    cause = unknown(kind, name, choices)
    return f"{cause} The choices are {', '.join(choices)}" if cause.endswith("?") else cause


def _parse(field: Field[Any], hint: Any, value: Any) -> Any:
    text = str(value).lower()
    if get_origin(hint) is Literal:
        if text not in get_args(hint):
            raise InputError(_not_among(f"value of {field.name}", text, get_args(hint)))
        return text
    if hint is bool:
        if text not in ("true", "false", "on", "off", "yes", "no"):
            raise InputError(f"{field.name} must be true or false, not {value!r}")
        return text in ("true", "on", "yes")
    if field.metadata.get("unit") == "ns":
        return parse_duration(text)
    least = field.metadata.get("least", 0)
    if not re.fullmatch(r"[0-9]{1,7}", text) or not least <= int(text) <= _LARGEST:
        raise InputError(
            f"{field.name} must be a whole number from {least} to {_LARGEST}, not {value!r}"
        )
    return int(text)
