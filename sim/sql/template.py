"""A statement with :variables in it."""

from __future__ import annotations

import re
from collections.abc import Container

from sim.sql.lexer import OverLimit, SqlError, masked
from sim.sql.pgbench import NAME, Variables, spell
from sim.sql.reader import Reader
from sim.sql.statement import QUERY, Notification, Statement, is_sendable
from sim.sql.tree import scan

#: As in pgbench: also inside quotes and comments, but not after a second colon.
VARIABLE = re.compile(rf"(?<!:):({NAME})")
_CACHE_BYTES = 4 << 20
_MARK = 987_650_124_000  # stands for a variable; too large to pass as the count of a repeat
_COPYING = ("select", "pg_catalog", ".", "pg_notify", "repeat", "(", ")", ",", "||", "::", "text")


class Template:
    """Fills in the variables that are set, leaves the rest as they stand, and reads the result."""

    def __init__(self, text: str, reader: Reader, unquoted_only: Container[str] = ()) -> None:
        self.text = text
        self._reader = reader.later(text) if ":" in text else reader
        found = list(VARIABLE.finditer(text))
        outside = masked(text) if found else ""
        bare = {each.start() for each in found if outside[each.start()] == ":"}
        found = [each for each in found if each.start() in bare or each[1] not in unquoted_only]
        self.names = [each[1] for each in found]
        self._starts = [each.start() for each in found]
        #: Variables outside strings, which must be set for the statement to make sense.
        self.needs = [each[1] for each in found if each.start() in bare]
        edges = [0, *(edge for each in found for edge in each.span()), len(text)]
        parts = (text[start:stop] for start, stop in zip(edges[::2], edges[1::2], strict=True))
        self._pattern = "%s".join(part.replace("%", "%%") for part in parts)
        self._cache: dict[str, Statement] = {}
        self._cached_bytes = 0
        self.sample_text = text
        self.sample = self._sample(reader)
        self._shape = self._find_shape() if self.names else None
        #: Whatever numbers the variables hold, only the text changes.
        self._inert: Statement | None = None
        if self.names and self.sample.inert:
            self._inert = Reader(lenient=True).read(self.sample_text, text)

    def _sample(self, reader: Reader) -> Statement:
        """Read it with made-up values, so that a syntax error shows before anything runs."""
        errors = []
        trials: list[Variables] = [dict.fromkeys(self.needs, "1")]
        if self.names:
            trials += [dict.fromkeys(self.names, value) for value in ("1", "7", "x", "'1'")]
        for variables in trials:
            self.sample_text = self.fill(variables)
            try:
                sample = reader.read(self.sample_text, self.text)
            except SqlError as error:
                errors.append(type(error)(error.cause, self._place(error.at, variables)))
                if isinstance(error, OverLimit):
                    break
            else:
                if not sample.estimate:
                    self._cache[self.sample_text] = sample
                return sample
        raise errors[0]

    def _place(self, at: int, variables: Variables) -> int:
        """From an offset in the filled text to one in the text as written."""
        for start, name in zip(self._starts, self.names, strict=True):
            if name in variables and start < at:
                at = max(start, at + 1 + len(name) - len(spell(variables[name])))
        return at

    def _find_shape(self) -> tuple[str, str] | None:
        """Patterns for the channel and payload, if whole numbers are only copied into them.

        A random id in each payload would otherwise have every statement parsed anew.
        """
        marks: Variables = {
            name: str(_MARK + index) for index, name in enumerate(dict.fromkeys(self.names))
        }
        text = self.fill(marks)
        if "\\" in text or str(_MARK)[:8] in self.text:
            return None
        try:
            tokens = list(scan(text))
        except SqlError:
            return None
        copies = tokens[0].value == "notify" or all(
            kind == "string" or value in _COPYING or re.fullmatch("[1-9][0-9]*", value)
            for kind, value, _, _ in tokens
        )
        if not copies or self.sample.opaque or sum(t.value == "pg_notify" for t in tokens) > 1:
            return None
        try:
            notify = self._reader.read(text).notify
        except SqlError:
            return None
        if len(notify) != 1 or len(notify[0].channel.encode()) > 59:
            return None
        if any(t.kind == "number" and len(t.value) > len(str(_MARK)) for t in tokens):
            return None
        channel, payload = (each.replace("%", "%%") for each in notify[0][:2])
        for name, mark in marks.items():
            channel, payload = (
                each.replace(str(mark), f"%({name})d") for each in (channel, payload)
            )
        return channel, payload

    def fill(self, variables: Variables) -> str:
        values = [spell(variables[n]) if n in variables else f":{n}" for n in self.names]
        return self._pattern % tuple(values)

    def read(self, variables: Variables) -> Statement:
        text = self.fill(variables)
        statement = self._cache.get(text)
        if statement is not None:
            return statement
        for name in self.needs:
            if name not in variables and "[" not in text:  # else it may be an array slice
                raise SqlError(f"unknown variable :{name}; set it with \\set {name} ...")
        if self._inert and not any(isinstance(variables.get(each), str) for each in self.needs):
            return self._reader.declared(self._inert._replace(text=text), self.text)
        statement = self._from_shape(text, variables) or self._reader.read(text, self.text)
        if self._cached_bytes < _CACHE_BYTES:
            self._cache[text] = statement
            self._cached_bytes += 300 + len(text) + sum(150 + n.size for n in statement.notify)
        return statement

    def _from_shape(self, text: str, variables: Variables) -> Statement | None:
        values = map(variables.get, self.names)
        if not self._shape or not all(type(each) is int and each >= 0 for each in values):
            return None
        channel, payload = self._shape
        notification = Notification.of(channel % variables, payload % variables)
        if not is_sendable(notification):
            return None
        return Statement(QUERY, text, self.sample.name, (notification,))
