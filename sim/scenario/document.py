"""YAML as plain data that remembers its lines, within limits.

It is built from the parser's events, so that a limit stops the reading at once, no tag can
construct anything, and a key is always text: a session may be called `n`, `on` or `1`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike, fspath
from typing import Any

from sim.base.errors import InputError
from sim.base.files import MIB

MAX_FILE = 4 * MIB
MAX_DEPTH = 32
MAX_VALUES = 500_000  # with aliases written out
MAX_CHARACTERS = 64 * MIB  # likewise

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?[0-9][0-9_]{0,30}(?<!_)")
_FLOAT = re.compile(r"[-+]?(?:[0-9]{1,30}\.?[0-9]{0,30}|\.[0-9]{1,30})(?:[eE][-+]?[0-9]{1,2})?")
_QUOTE_IT = "put SQL that holds ': ' or ' #' in a block: `key: |`, then the SQL indented below"


class Text(str):
    """A string, with the line that it starts on."""

    line: int | None = None
    before_comment = False  # YAML took the rest of its line for a comment


class Table(dict[str, Any]):
    """A mapping, with the line of each key."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.lines: dict[Any, int] = dict(getattr(args[0], "lines", {})) if args else {}


class Items(list[Any]):
    """A sequence, with the line of each index."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.lines: dict[Any, int] = dict(getattr(args[0], "lines", {})) if args else {}


def line_of(data: Any, path: Iterable[str | int]) -> int | None:
    """The line of the deepest part of the path that the document has."""
    line = None
    for key in path:
        if key in getattr(data, "lines", ()):
            line, data = data.lines[key], data[key]
    return line


def scalar(text: str) -> Any:
    """What unquoted text stands for, as in YAML 1.2: `on` and `no` stay words."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text.replace("_", ""))
    return float(text) if _FLOAT.fullmatch(text) else Text(text)


def read_yaml(text: str, file: str | None) -> Any:
    """The one document in the text, or None if there is none."""
    import yaml

    def read(parser: Any) -> Any:
        return _Builder(iter(yaml.parse(text, parser)), text, file).document()

    # libyaml is many times faster. The parser in Python names the character that it trips on,
    # and takes JSON's surrogate pairs.
    if yaml.__with_libyaml__:
        with suppress(yaml.YAMLError, UnicodeError):
            return read(yaml.CBaseLoader)
    try:
        return read(yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or getattr(error, "reason", "cannot read it")
        if context := getattr(error, "context_mark", None):
            problem = f"{error.context} from line {context.line + 1}, {problem}"  # type: ignore[attr-defined]
        at = mark.index if mark else getattr(error, "position", 0)
        line = text.count("\n", 0, at) + 1
        if "\xa0" in "".join(text.split("\n")[max(0, line - 2) : line]):
            problem += "; replace the no-break spaces (U+00A0) here or just above with plain ones"
        elif "'`'" in problem:
            problem += "; remove the Markdown fence"
        elif "mapping values are not allowed" in problem:
            problem += f"; check the indentation, or {_QUOTE_IT}"
        elif "'\\t'" in problem:
            problem += "; indent with spaces, not tabs"
        elif "unknown escape character" in problem:
            problem += "; write a backslash in 'single quotes' or with no quotes"
        raise InputError(f"not valid YAML: {problem}", file, line) from None
    except InputError:
        raise
    except (ValueError, OverflowError):  # for "\UFFFFFFFF"
        raise InputError("not valid YAML: an escape is no character", file) from None


class _Builder:
    def __init__(self, events: Iterator[Any], text: str, file: str | None) -> None:
        self.events = events
        self.lines = re.split("[\n\x85\u2028\u2029]", text)
        self.file = file
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.values = self.characters = self.deepest = 0

    def error(self, cause: str, event: Any) -> InputError:
        return InputError(cause, self.file, event.start_mark.line + 1)

    def document(self) -> Any:
        found = None
        for event in self.events:
            if type(event).__name__ == "DocumentStartEvent":
                value = self.node(next(self.events), 0)
                if value is not None and found is not None:
                    raise self.error("a second YAML document; a file holds one", event)
                found = found if value is None else value
        return found

    def count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.deepest = max(self.deepest, depth)
        if depth > MAX_DEPTH:
            raise self.error(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS // MIB} MiB of text"
            raise self.error(f"over the limit of {limit}, with aliases written out", event)

    def node(self, event: Any, depth: int) -> Any:
        kind = type(event).__name__
        if kind == "AliasEvent":
            if event.anchor not in self.anchors:
                raise self.error(f"alias *{event.anchor} has no finished anchor above it", event)
            value, values, characters, height = self.anchors[event.anchor]
            self.count(event, values, characters, depth + height)
            return value
        tag = str(event.tag or "").removeprefix("tag:yaml.org,2002:")
        if tag not in ("", "str", "int", "float", "bool", "null", "map", "seq"):
            raise self.error(f"the YAML tag {tag!r} is not supported", event)
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = 0
        self.count(event, 1, len(getattr(event, "value", "")), depth)
        if kind == "ScalarEvent":
            value = self.scalar(event, tag)
        else:
            value = (self.table if kind == "MappingStartEvent" else self.items)(depth + 1)
        if event.anchor:
            size = self.values - values, self.characters - characters, self.deepest - depth
            self.anchors[event.anchor] = (value, *size)
        self.deepest = max(self.deepest, deepest)
        return value

    def string(self, event: Any) -> str:
        try:  # JSON writes a character beyond U+FFFF as two escapes
            return str(event.value.encode("utf-16", "surrogatepass").decode("utf-16"))
        except UnicodeError:
            raise self.error("an escape here is half of a character", event) from None

    def scalar(self, event: Any, tag: str) -> Any:
        text = self.string(event)
        value = Text(text) if event.style or tag == "str" else scalar(text)
        if isinstance(value, Text):
            value.line = event.start_mark.line + 1 + (event.style in ("|", ">"))
            line, column = event.end_mark.line, event.end_mark.column
            after = self.lines[line][column : column + 80] if line < len(self.lines) else ""
            value.before_comment = not event.style and after.lstrip(" \t").startswith("#")
        return value

    def items(self, depth: int) -> Items:
        items = Items()
        while type(event := next(self.events)).__name__ != "SequenceEndEvent":
            items.lines[len(items)] = event.start_mark.line + 1
            items.append(self.node(event, depth))
        return items

    def table(self, depth: int) -> Table:
        table = Table()
        own = set()
        while type(event := next(self.events)).__name__ != "MappingEndEvent":
            self.node(event, depth)
            if type(event).__name__ != "ScalarEvent":
                raise self.error("a key must be plain text", event)
            key, value = self.string(event), self.node(next(self.events), depth)
            if key == "<<" and not event.style:
                for other in value if isinstance(value, list) else [value]:
                    if not isinstance(other, Table):
                        raise self.error("<< takes a mapping or a list of them", event)
                    for name in (name for name in other if name not in table):
                        table[name], table.lines[name] = other[name], other.lines[name]
                continue
            if key in own:
                raise self.error(f"key {key!r} is already on line {table.lines[key]}", event)
            own.add(key)
            table[key], table.lines[key] = value, event.start_mark.line + 1
        return table


def plain(value: Any) -> Any:
    """A copy made of JSON's types, of a document or of what a Python caller passed as one."""
    count = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if depth > MAX_DEPTH or count > MAX_VALUES:
            raise InputError(f"over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")
        if isinstance(value, Mapping):
            return {str(key): copy(each, depth + 1) for key, each in value.items()}
        if isinstance(value, str | PathLike):
            return str(fspath(value))
        if hasattr(value, "tolist"):  # NumPy's arrays and numbers
            return copy(value.tolist(), depth + 1)
        if isinstance(value, list | tuple | range):
            return [copy(each, depth + 1) for each in value]
        if value is None or isinstance(value, int | float):
            return value
        raise InputError(f"a scenario cannot hold a {type(value).__name__}")

    return copy(value, 0)


def describe(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "nothing" if value is None else str(value).lower()
    if isinstance(value, dict | list):
        empty = "a" if value else "an empty"
        return f"{empty} {'mapping' if isinstance(value, dict) else 'list'}"
    return repr(value[:40] if isinstance(value, str) else value)
