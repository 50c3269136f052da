"""`notifysim list`."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path

from sim.base.errors import InputError, unknown
from sim.base.files import bundled, read_text
from sim.base.text import wrap
from sim.cli import common
from sim.core import registry
from sim.core.mechanism import mechanisms, named

Entries = list[dict[str, str]]
_INDENT = 20


def _protocols() -> Entries:
    return [
        {"name": p.name, "model": name, "rule": p.rule, "source": p.source, "evidence": p.evidence}
        for name, each in mechanisms().items()
        for p in registry.protocols(each)
    ]


def _situations() -> Entries:
    return [
        {"name": name, "model": model, "description": situation.description}
        for model, each in mechanisms().items()
        for name, situation in each.situations.items()
    ]


def _statements(kind: str) -> Entries:
    return [
        {"name": name, "model": model, "description": text}
        for model, each in mechanisms().items()
        for name, text in getattr(each, kind).items()
    ]


def _files(folder: str) -> Entries:
    paths = sorted(bundled("models", folder).glob("*.yaml"), key=lambda path: path.stem)
    return [{"name": path.stem, "description": _description(path)} for path in paths]


def _description(path: Path) -> str:
    from sim.scenario.document import read_yaml

    return " ".join(read_yaml(read_text(path), str(path)).get("description", "").split())


_SECTIONS: dict[str, Callable[[], Entries]] = {
    "protocols": _protocols,
    "situations": _situations,
    "properties": lambda: _statements("properties"),
    "claims": lambda: _statements("temporal"),
    "scenarios": lambda: _files("scenarios"),
    "profiles": lambda: _files("profiles"),
}
_TITLES = {
    "protocols": "Protocols (matched: agrees with recordings of a real build)",
    "situations": "Situations, for check and hunt",
    "properties": "Properties",
    "claims": "Liveness and refinement properties, which only `check` decides",
    "scenarios": "Bundled scenarios; run one with `notifysim NAME`",
    "profiles": "Cost profiles",
}


def main(argv: list[str]) -> int:
    parser = common.parser("list", "Show what notifysim has by name.")
    parser.add_argument("sections", metavar="WHAT", nargs="*", help=", ".join(_SECTIONS))
    parser.add_argument("--json", action="store_true", help="print the lists as JSON")
    common.add_plugin(parser)
    args = parser.parse_args(argv)
    common.load_plugins(args)
    for name in args.sections:
        if name not in _SECTIONS:
            raise InputError(unknown("list", name, _SECTIONS))
    found = {name: _SECTIONS[name]() for name in args.sections or _SECTIONS}
    if args.json:
        print(json.dumps({"format": 1, **found}, indent=1))
    else:
        print("\n\n".join("\n".join(_lines(*section)) for section in found.items()))
    return 0


def _lines(section: str, entries: Entries) -> list[str]:
    lines = [_TITLES[section]]
    for entry in entries:
        if "rule" in entry:
            texts = [entry["rule"], f"[{entry['evidence']}] {entry['source']}"]
        else:
            texts = [entry["description"]]
        if entry.get("model") not in (None, named().name):
            texts[-1] += f" (model: {entry['model']})"
        name = f"  {entry['name']}  ".ljust(_INDENT)
        if len(name) > _INDENT or not texts[0]:
            lines.append(name.rstrip())
            name = ""
        for text in texts:
            lines += wrap(text, name.ljust(_INDENT))
            name = ""
    return lines
