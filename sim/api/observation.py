"""`import SCENARIO --server`: the same scenario, with `effects` as a real server shows them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from sim.api.folder import save_files
from sim.base.errors import InputError
from sim.base.text import plural, printable, some, wrap
from sim.scenario import Plan, Scenario, load, remarks
from sim.scenario.document import plain, read_yaml, scalar
from sim.scenario.effects import MAX_EFFECTS, EffectKeys
from sim.scenario.repeat import portable
from sim.server import Cluster
from sim.server.runs.effects import effects_of
from sim.server.runs.observe import Sample, samples_of
from sim.sql.reader import matches, normal

_MOST_VARIANTS = 20  # of a sweep's SQL


@dataclass(frozen=True)
class Observation:
    path: Path
    effects: Sequence[Mapping[str, object]]
    summary: str
    earlier: Path | None  # where a scenario that differed went


def observe(
    scenario: str | PathLike[str], *, server: str | PathLike[str], out: str | PathLike[str]
) -> Observation:
    """Run the scenario's statements on a throw-away server, and write `out`/scenario.yaml."""
    load(scenario, lenient=True)  # its own effects must be in order too, as some may be kept
    plan = load(scenario, overrides={"effects": []}, lenient=True)
    first, path = plan.points[0], Path(out, "scenario.yaml")
    if not first.programs:
        raise first.error("this scenario has no SQL whose effects could be observed")
    if first.schema is None:
        raise first.error(
            "to observe effects, the scenario needs a `schema` with the tables, functions and "
            "triggers that its statements use, such as `schema: {file: schema.sql}`, or "
            "`schema: ''` if it creates them itself"
        )
    if first.file and path.exists() and path.samefile(first.file):
        raise InputError("--out would overwrite the scenario; name another directory", first.file)

    samples: list[Sample] = []
    notes: list[str] = []
    named: set[str] = set()
    with Cluster(Path(server)) as cluster:
        for point in _variants(plan):
            more, channels, said = samples_of(point, cluster)
            named |= channels
            samples += more
            notes += said
        version = cluster.build.version
    effects = effects_of(samples, named)
    if len(effects) > MAX_EFFECTS:
        raise first.error(f"its statements need over the limit of {MAX_EFFECTS:,} effects")

    data = plain(read_yaml(plan.inputs["text"], first.file))
    old = data.get("effects") or []
    seen = [normal(key) for key in {key for each in samples for key in each.keys}]
    kept = [
        each
        for each in (old if isinstance(old, list) else [old])
        if not any(matches(normal(each["match"]).rstrip("; "), text) for text in seen)
    ]
    data = _relocated(data, plan.inputs["files"], first.folder, Path(out))
    heading = f"# `effects` is as observed on PostgreSQL {printable(version)}.\n"
    earlier = save_files(out, {path.name: heading + _as_yaml(data | {"effects": effects + kept})})

    result = load(path, lenient=True).points
    if never := list(dict.fromkeys(text for each in result for text in remarks.assumed(each))):
        notes.append(
            f"Never seen to run, and so still assumed: {some(map(_short, never), 3, '; ')}"
        )
    if any(payload is None for each in samples for _, payload, _ in each.sent):
        notes.append("A notification that was rolled back shows no payload, and may have bytes: 0.")
    if failures := [each for each in samples if each.error and each.step is None]:
        notes.append(
            f"{plural(len(failures), 'run')} failed, the first with {failures[0].error} in: "
            + _short(failures[0].keys[0])
        )
    lines = [f"Observed {plural(len(samples), 'run')} of statements on PostgreSQL {version}:"]
    lines += (line for each in effects for line in wrap(_sentence(each), "  ", "    "))
    lines += (line for note in dict.fromkeys(notes) for line in wrap(note))
    lines.append(f"Times are this machine's, with one client at a time. Wrote {printable(path)}")
    return Observation(path, effects, "\n".join(lines), earlier)


def _variants(plan: Plan) -> Iterator[Scenario]:
    """The points of a sweep that differ in their SQL."""
    seen: set[object] = set()
    for point in plan.points:
        counts = [each.count > 0 for each in getattr(point.workload, "sessions", {}).values()]
        key = (*(each.text for each in point.programs), point.schema, *counts)
        if key not in seen and len(seen) < _MOST_VARIANTS:
            seen.add(key)
            yield point


def _relocated(data: Any, files: dict[str, str], folder: Path, out: Path) -> Any:
    """With the SQL of its files in it, and a profile's path as seen from `out`."""

    def inlined(value: Any) -> Any:
        if isinstance(value, list):
            return [inlined(each) for each in value]
        if not isinstance(value, dict):
            return value
        if set(value) == {"file"} and portable(value["file"]) in files:
            return files[portable(value["file"])]
        return {key: inlined(each) for key, each in value.items()}

    def moved(profile: Any) -> Any:
        if isinstance(profile, list):
            return [moved(each) for each in profile]
        if isinstance(profile, str) and os.path.isfile(folder / profile):
            return Path(os.path.relpath(folder / profile, out)).as_posix()
        return profile

    data = inlined(data)
    for keys in (data, data.get("sweep") or {}):
        if "profile" in keys:
            keys["profile"] = moved(keys["profile"])
    return data


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None if isinstance(scalar(data), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def _as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)


def _short(sql: str) -> str:
    text = " ".join(sql.split())
    return text if len(text) <= 60 else text[:57] + "..."


def _sentence(written: Mapping[str, object]) -> str:
    effect = EffectKeys.model_validate(written)
    parts = [f"fails with {effect.error}"] if effect.error else []
    if effect.writes is not None:
        share = f"writes in {effect.writes:.0%} of runs"
        parts.append({0.0: "needs no flush", 1.0: "writes"}.get(effect.writes, share))
    parts += (
        f"notifies {each.channel} ({each.count:g} of {plural(each.declared().bytes, 'byte')})"
        for each in effect.notify
    )
    parts += ["notifies nothing"] * (written.get("notify") == [])
    actions = {"unlistens": effect.unlisten, "listens": effect.listen}
    for verb, channels in actions.items():
        spelt = [each if isinstance(each, str) else f"one of {some(each)}" for each in channels]
        parts += [f"{verb} {some(spelt)}"] * bool(spelt)
    parts.append(
        f"takes {written['time']}" + f" and waits {written.get('wait')}" * bool(effect.wait)
    )
    where = f" (statement {some(effect.steps)})" if effect.steps else ""
    return f"{_short(effect.match)}{where}: {', '.join(parts)}"
