"""The finished tasks of a sweep, on disk, each under a digest of all that decides its result."""

from __future__ import annotations

import hashlib
import json
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from sim.base.errors import InputError
from sim.base.files import bundled, read_json, write_atomically


class Journal:
    """One JSON file per finished task. A damaged or foreign file counts as missing."""

    def __init__(self, folder: Path, context: object, tasks: Sequence[object]) -> None:
        shared = digest((code_digest(), context))
        self.files = [folder / f"{digest((shared, task))}.json" for task in tasks]

    def load(self) -> dict[int, Any]:
        found = {}
        for index, file in enumerate(self.files):
            try:
                entry = read_json(file)
            except InputError:
                continue
            if isinstance(entry, dict) and entry.get("check") == _check(file, entry.get("result")):
                found[index] = entry["result"]
        return found

    def save(self, index: int, result: object) -> None:
        """Keep the result, unless JSON would not give it back as it is."""
        file = self.files[index]
        try:
            if json.loads(json.dumps(result)) != result:
                return
        except (TypeError, ValueError):
            return
        entry = {"format": 1, "check": _check(file, result), "result": result}
        write_atomically(file, json.dumps(entry))


def _check(file: Path, result: object) -> str:
    return hashlib.sha256((file.name + json.dumps(result)).encode()).hexdigest()[:16]


@cache
def code_digest() -> str:
    """Changes with any change to notifysim's code, specs or profiles."""
    total = hashlib.sha256()
    for root, pattern in (
        (Path(__file__).parents[1], "*.py"),
        (bundled("specs"), "*.tla"),
        (bundled("models", "profiles"), "*.yaml"),
    ):
        for file in sorted(root.rglob(pattern)):
            if "_data" not in file.relative_to(root).parts:
                total.update(file.read_bytes())
    return total.hexdigest()


def digest(value: object) -> str:
    """A digest of the value's content. A pickle's would vary with hash seeds and sharing."""
    total = hashlib.sha256()
    for piece in _pieces(value):
        total.update(piece.encode(errors="backslashreplace") + b"\0")
    return total.hexdigest()[:32]


def _pieces(value: Any) -> Iterator[str]:
    yield type(value).__qualname__
    if value is None or isinstance(value, str | bytes | int | float | Path | range):
        yield repr(value)
    elif isinstance(value, type | types.BuiltinFunctionType):
        yield f"{value.__module__}.{value.__qualname__}"
    elif isinstance(value, types.FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        yield from _pieces((value.__module__, value.__code__, value.__defaults__, cells))
    elif isinstance(value, types.CodeType):
        yield from _pieces((value.co_qualname, value.co_code, value.co_names, value.co_consts))
    elif isinstance(value, partial):
        yield from _pieces((value.func, value.args, value.keywords))
    elif isinstance(value, re.Pattern):
        yield from _pieces((value.pattern, value.flags))
    elif isinstance(value, set | frozenset):
        yield from sorted(map(digest, value))
    elif isinstance(value, Mapping):
        yield from _pieces(list(value.items()))
    elif isinstance(value, list | tuple):
        yield str(len(value))
        for item in value:
            yield from _pieces(item)
    else:
        # What pickle would save: how to make the object, and its state.
        recipe = value.__reduce_ex__(4)
        yield from _pieces(recipe if isinstance(recipe, str) else recipe[1:3])
        for items in () if isinstance(recipe, str) else recipe[3:5]:
            yield from _pieces(list(items or ()))
