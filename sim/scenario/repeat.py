"""The command that repeats one run of a result."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from sim.core.run import Inputs, Values
from sim.scenario.overrides import read_assignment


@dataclass(frozen=True)
class Invocation:
    scenario: str | None = None  # None for a dict
    overrides: Values = field(default_factory=dict)
    plugins: list[str] = field(default_factory=list)
    server: str | None = None

    @classmethod
    def from_json(cls, inputs: Mapping[str, Any]) -> Invocation:
        return cls(**{each.name: inputs[each.name] for each in fields(cls) if each.name in inputs})

    def as_json(self) -> Inputs:
        return Inputs(
            scenario=self.scenario,
            overrides=self.overrides,
            plugins=self.plugins,
            server=self.server,
        )

    def portable(self) -> Invocation:
        """For a file that others will read: with no absolute path."""
        return Invocation(
            portable(self.scenario),
            portable(self.overrides),
            portable(self.plugins),
            "BIN_DIR" if self.server else None,
        )

    def command(self, run: Mapping[str, Any], *more: Mapping[str, Any]) -> str:
        """For one run or several. It pins only the sweep's values that they all share."""
        runs = (run, *more)
        own = [each.get("parameters", {}) for each in runs]
        shared = {
            key: value for key, value in own[0].items() if all(e.get(key) == value for e in own)
        }
        swept = own[0].keys() - shared.keys()
        specs = (
            each.get("spec", each["protocol"]) for each in runs if each.get("source") != "server"
        )
        protocols = [] if "protocols" in swept else list(dict.fromkeys(specs)) or [run["protocol"]]
        changes = self.overrides | shared
        changes = {key: value for key, value in changes.items() if key not in ("seed", "protocols")}
        seed = None if "seed" in swept else run.get("seed", 1)
        if self.scenario is None:
            rest = f", overrides={changes!r}" if changes else ""
            return f"sim.run(scenario, protocols={protocols!r}, seed={seed}{rest})"
        file = f"./{self.scenario}" if self.scenario.startswith("-") else self.scenario
        words = ["python", "-m", "sim", file]
        words += [word for each in protocols for word in ("--protocol", each)]
        words += [] if seed is None else ["--seed", str(seed)]
        for plugin in self.plugins:
            words += ["--plugin", plugin]
        for key, value in changes.items():
            words += ["--set", f"{key}={spell(value)}"]
        if self.server and any(each.get("source") == "server" for each in runs):
            words += ["--server", self.server]
        return shlex.join(words)


def spell(value: Any) -> str:
    """A value as --set reads it back."""
    plain = isinstance(value, str) and value.isprintable() and value[:1] not in "[{'\""
    if plain and read_assignment(f"key={value}")[1] == value:
        return str(value)
    return json.dumps(value, ensure_ascii=False)


def portable(value: Any) -> Any:
    """Absolute paths made relative to the current directory, or else cut to the file's name."""
    if isinstance(value, dict):
        return {key: portable(each) for key, each in value.items()}
    if isinstance(value, list):
        return [portable(each) for each in value]
    if not isinstance(value, str) or value.startswith("/*") or not Path(value).is_absolute():
        return value
    path, here = Path(value), Path.cwd()
    inside = path.is_relative_to(here) and here != here.parent
    return path.relative_to(here).as_posix() if inside else path.name
