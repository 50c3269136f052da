"""From a file, a bundled name or a dict to one Scenario per point of its sweep."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError

from sim.base.errors import InputError, unknown
from sim.base.files import bundled, read_text
from sim.core import registry
from sim.core.mechanism import Mechanism, mechanisms, named
from sim.core.protocol import BaseProtocol
from sim.core.run import Inputs, Values
from sim.scenario import commit_delay
from sim.scenario.document import MAX_FILE, Table, line_of, plain, read_yaml
from sim.scenario.effects import Effects
from sim.scenario.fields import Count, Name, Strict, describe, dotted, explain
from sim.scenario.overrides import replaced
from sim.scenario.programs import Piece, Programs
from sim.scenario.repeat import portable
from sim.scenario.scenario import Scenario, Source
from sim.scenario.settings import Settings
from sim.scenario.steps import read_steps
from sim.scenario.unknowns import Overrides, Unknowns, still_open
from sim.sql import Reader
from sim.sql.statement import Effect

MAX_POINTS = 10_000
MAX_RUNS = 50_000
MAX_PROTOCOLS = 200
Schema = TypeVar("Schema", bound=BaseModel)


class _Common(Strict):
    description: str = ""
    format: Annotated[Count, Field(ge=1, le=1)] = 1
    model: str | None = None
    protocols: Any = None
    seed: Annotated[Count, Field(le=2**64 - 1)] = 1
    settings: Settings = Settings()
    databases: dict[Name, Name] = Field(default_factory=dict)
    script: Any = None
    sweep: Any = None
    effects: Effects = Field(default_factory=list)
    schema_: Any = Field(None, alias="schema")
    unknowns: Unknowns = Field(default_factory=dict)


_COMMON = tuple(field.alias or name for name, field in _Common.model_fields.items())


@dataclass(frozen=True)
class Plan:
    points: list[Scenario]
    #: What a result keeps of its input, with no path of this machine.
    inputs: Inputs
    overrides: Values


def bundled_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(bundled("models", "scenarios").glob("*.yaml"))}


def load(
    scenario: str | PathLike[str] | Mapping[str, Any],
    *,
    overrides: Mapping[str, Any] | None = None,
    protocols: Sequence[Any] | None = None,
    lenient: bool = False,
) -> Plan:
    """Read and check every point of the sweep, so that bad input shows before anything runs.

    `lenient` lets SQL pass whose notifications only a server can tell.
    """
    if isinstance(scenario, Mapping):
        listed = scenario.get("protocols")
        if isinstance(listed, list | tuple) and any(hasattr(each, "spec") for each in listed):
            protocols = protocols or listed  # a name may not lead back to such an object
            scenario = {**scenario, "protocols": [getattr(each, "spec", each) for each in listed]}
        path, data = None, plain(scenario)
        text = json.dumps(data, indent=2, ensure_ascii=False)  # which is YAML too
    elif isinstance(scenario, str | PathLike):
        path = _find(scenario)
        text = read_text(path, limit=MAX_FILE)
        data = read_yaml(text, str(path))
    else:
        raise InputError(f"expected a path, a bundled name or a dict, not {describe(scenario)}")
    source = Source(str(path) if path else None, data)
    if not isinstance(data, dict):
        found = "the file is empty" if data is None else f"expected keys, not {describe(data)}"
        raise source.error(f"{found}; a scenario needs `script` or `sessions`")

    overrides = plain(overrides or {})
    source = _override(source, overrides)
    programs = Programs(path.parent if path else Path(), source.file)
    name = path.stem if path else "scenario"
    sweep = list(_sweep(source, pinned=["protocols"] if protocols else []))
    points = []

    def read(point: Source, parameters: Values) -> Scenario:
        # First from a sample of each query's rows, so that too much is refused before any is made.
        for reader in (Reader(lenient=lenient, sampled=True), Reader(lenient=lenient)):
            made = _point(point, name, parameters, protocols, programs, reader)
            if not programs.weight.estimated:
                break
        return made

    for point, parameters in sweep:
        one = read(point, parameters)
        if doubt := commit_delay.may_include_delay(one):
            # Written into the source, so that it lasts when a remedy or a reading alters the flush.
            one = read(_changed(point, commit_delay.KEY, True, (point.file, None)), parameters)
            one = replace(one, unknowns=one.unknowns | doubt)
        points.append(one)
        if len(sweep) * len(points[-1].protocols) > MAX_RUNS:
            raise source.error(f"the sweep is over the limit of {MAX_RUNS:,} runs", "sweep")
    inputs: Inputs = {
        "name": name,
        "description": " ".join(str(source.data.get("description") or "").split()),
        "text": text,
        "files": {portable(key): value for key, value in programs.files.items()},
        "seed": points[0].seed,
    }
    return Plan(points, inputs, overrides)


def reading(point: Scenario, changes: Overrides) -> Scenario:
    """The same point with other values, which the `unknowns` key is blamed for."""
    source = point.source
    for key, value in changes.items():
        source = _changed(source, key, value, (source.file, line_of(source.data, ["unknowns"])))
    programs = Programs(point.folder, source.file)
    return _point(source, point.name, point.parameters, point.protocols, programs, Reader())


def _find(scenario: str | PathLike[str]) -> Path:
    path = Path(scenario)
    try:
        if len(path.parts) > 1 or (path.exists() and not path.is_dir()):
            return path
    except (OSError, ValueError):
        return path
    known = bundled_scenarios()
    name = path.name.lower().removesuffix(".yaml")
    if name in known:
        return known[name]
    if path.is_dir():
        return path
    nearby = [each.name for each in Path().glob("*.y*ml")]
    close = get_close_matches(path.name, [*nearby, *known], 1)
    hint = f"did you mean {close[0]!r}?" if close else "`notifysim list` shows the bundled ones"
    raise InputError(f"no such file or bundled scenario; {hint}", str(path))


def _changed(source: Source, key: str, value: Any, place: tuple[str | None, int | None]) -> Source:
    try:
        data, path = replaced(source.data, key, value)
    except InputError as error:
        raise InputError(error.cause, *place) from None
    return Source(source.file, data, source.changed | {path: place})


def _override(source: Source, overrides: Mapping[str, Any]) -> Source:
    for key, value in overrides.items():
        source = _changed(source, key, value, (f"--set {key}", None))
        sweep = source.data.get("sweep")
        if isinstance(sweep, dict) and key in sweep:  # the override pins the swept key
            source.data["sweep"] = sweep = Table(sweep)
            del sweep[key]
    return source


def _sweep(source: Source, pinned: list[str]) -> Iterator[tuple[Source, Values]]:
    sweep = source.data.get("sweep")
    sweep = {} if sweep is None else sweep
    if not isinstance(sweep, dict):
        raise source.error(f"sweep: expected KEY.PATH: [values], not {describe(sweep)}", "sweep")
    places = {}
    for key, values in sweep.items():
        if not isinstance(values, list) or not values:
            cause = f"sweep.{key}: expected a list of values, not {describe(values)}"
            raise source.error(cause, "sweep", key)
        if key.partition(".")[0] in ("sweep", "model"):
            raise source.error(f"{key} cannot be swept", "sweep", key)
        if key not in pinned:
            blame = source.error("", "sweep", key)
            places[key] = blame.file, blame.line
    if math.prod(len(sweep[key]) for key in places) > MAX_POINTS:
        raise source.error(f"the sweep is over the limit of {MAX_POINTS:,} points", "sweep")
    for values in product(*(sweep[key] for key in places)):
        point = source
        for key, value in zip(places, values, strict=True):
            point = _changed(point, key, value, places[key])
        yield point, dict(zip(places, map(plain, values), strict=True))


def _validate(
    schema: type[Schema], data: dict[str, Any], source: Source, programs: Programs
) -> Schema:
    context = {"folder": programs.folder, "programs": programs}
    try:
        return schema.model_validate(data, context=context)
    except ValidationError as failure:
        error, path = explain(failure, schema, _COMMON)
        raise (error if error.line else source.error(error.cause, *path)) from None


def _point(
    source: Source,
    name: str,
    parameters: Values,
    protocols: Sequence[Any] | None,
    programs: Programs,
    reader: Reader,
) -> Scenario:
    data = source.data
    shared = {k: v for k, v in data.items() if k in _COMMON and v is not None}
    own = {k: v for k, v in data.items() if k not in _COMMON}
    common = _validate(_Common, shared, source, programs)
    try:
        mechanism = named(common.model)
    except InputError as error:
        raise source.error(error.cause, "model") from None

    for key in ("settings", "effects", "schema"):
        if data.get(key) and not mechanism.speaks_sql:  # they must not pass for heeded
            raise source.error(f"model {mechanism.name} takes no `{key}`", key)
    programs.begin(replace(reader, effects=_effects(source, common)))
    script = workload = None
    if "script" in data:
        _refuse_beside_script(source, own, mechanism)
        script = read_steps(source, programs, common.seed)
        sessions = dict.fromkeys((step.session for step in script), 1)
    elif mechanism.speaks_sql and not own:
        raise source.error("a scenario needs `script` or `sessions`")
    else:
        if common.model is None:
            _refuse_other_model(source, own, mechanism)
        workload = _validate(mechanism.schema, own, source, programs)
        groups = getattr(workload, "sessions", {})
        sessions = {name: getattr(group, "backends", group.count) for name, group in groups.items()}
    _check_sessions(source, common, sessions)

    return Scenario(
        name=name,
        folder=programs.folder,
        model=mechanism.name,
        protocols=_protocols(source, mechanism, protocols),
        seed=common.seed,
        settings=common.settings,
        databases=common.databases,
        script=script,
        workload=workload,
        parameters=parameters,
        source=source,
        programs=tuple(programs.used),
        effects=programs.reader.effects,
        schema=_schema(source, common.schema_, programs),
        unknowns=still_open(common.unknowns, [*map(dotted, source.changed)], source.data),
    )


def _effects(source: Source, common: _Common) -> tuple[Effect, ...]:
    for index, each in enumerate(common.effects):
        if each.steps is not None and common.script is None:
            raise source.error("only a script has `steps`", "effects", index, "steps")
    return tuple(each.effect() for each in common.effects)


def _schema(source: Source, value: Any, programs: Programs) -> tuple[Piece, ...] | None:
    try:
        return None if value is None else tuple(programs.pieces(value))
    except InputError as error:
        raise (error if error.line else source.error(f"schema: {error}", "schema")) from None


def _refuse_beside_script(source: Source, own: dict[str, Any], mechanism: Mechanism) -> None:
    if not mechanism.speaks_sql:
        raise source.error(f"model {mechanism.name} takes no script", "script")
    if "sessions" in own:
        later = max("script", "sessions", key=lambda key: line_of(source.data, [key]) or 0)
        raise source.error("a scenario has either `script` or `sessions`, not both", later)
    for key in own:
        if key in mechanism.schema.model_fields:
            raise source.error(f"{key} belongs with `sessions`; a script has no clock", key)
        raise source.error(unknown("key", key, _COMMON), key)


def _refuse_other_model(source: Source, own: dict[str, Any], default: Mechanism) -> None:
    """With no `model`, the keys of another one would be taken for misspellings."""
    for key in (key for key in own if key not in default.schema.model_fields):
        for other in mechanisms().values():
            if own.keys() <= other.schema.model_fields.keys():
                raise source.error(f"`{key}` is a key of `model: {other.name}`; add that", key)


def _check_sessions(source: Source, common: _Common, sessions: dict[str, int]) -> None:
    for name in common.databases:
        if name not in sessions:
            raise source.error(unknown("session", name, sessions), "databases", name)
    allowed, needed = common.settings.max_connections, sum(sessions.values())
    if allowed is not None and needed > allowed:
        cause = f"max_connections is {allowed}, but the scenario has {needed} sessions"
        raise source.error(cause, "settings", "max_connections")


def _protocols(
    source: Source, mechanism: Mechanism, chosen: Sequence[Any] | None
) -> tuple[Any, ...]:
    """The file's protocols, or those chosen in their place, which may use the file's names."""
    listed = source.data.get("protocols")
    if listed is None:
        listed = list(mechanism.default_protocols)
    elif not isinstance(listed, list):
        listed = [listed]
    if not 0 < len(listed) <= MAX_PROTOCOLS and not chosen:
        raise source.error(f"protocols: list from 1 to {MAX_PROTOCOLS} of them", "protocols")

    def resolve(spec: Any) -> list[Any]:
        if isinstance(spec, str) and spec.lower() == "all":
            return registry.protocols(mechanism)
        return [
            registry.resolve(plain(spec) if isinstance(spec, str | dict) else spec, of=mechanism)
        ]

    found = []
    if chosen:
        own = {str(e.get("name")).lower(): e for e in listed if isinstance(e, dict)}
        for spec in chosen:
            found += resolve(own.get(spec.lower(), spec) if isinstance(spec, str) else spec)
    for index, spec in enumerate(() if chosen else listed):
        try:
            found += resolve(spec)
        except InputError as error:
            raise source.error(error.cause, "protocols", index) from None
    by_name: dict[str, BaseProtocol] = {}
    for each in found:
        if by_name.setdefault(each.name, each) != each:
            raise source.error(f"two different protocols are called {each.name!r}", "protocols")
    return tuple(by_name.values())
