"""A statement with :variables in it."""

from __future__ import annotations

import re

from sim.sql.lexer import SqlError, scan
from sim.sql.parser import read_statement
from sim.sql.pgbench import NAME, Variables, spell
from sim.sql.statement import QUERY, Notification, Statement, is_sendable

#: As in pgbench: also inside quotes and comments, but not after a second colon.
VARIABLE = re.compile(rf"(?<!:):({NAME})")
_CACHE_BYTES = 4 << 20
_MARK = 987_650_124_000  # stands for a variable; too large to pass as the count of a repeat
_COPYING = ("select", "pg_catalog", ".", "pg_notify", "repeat", "(", ")", ",", "||", "::", "text")


class Template:
    """Fills in the variables that are set, leaves the rest as they stand, and reads the result."""

    def __init__(self, text: str) -> None:
        self.text = text
        parts = VARIABLE.split(text)
        self.names = parts[1::2]
        self._pattern = "%s".join(part.replace("%", "%%") for part in parts[::2])
        self._cache: dict[str, Statement] = {}
        self._cached_bytes = 0
        #: Variables outside strings, which must be set for the statement to make sense.
        self.needs = [
            match[1]
            for token in (scan(text) if self.names else ())
            if token[:2] == ("symbol", ":") and (match := VARIABLE.match(text, token.at))
        ]
        self.sample_text = text
        self.sample = self._sample()
        self._shape = self._find_shape() if self.names else None

    def _sample(self) -> Statement:
        """Read it with made-up values, so that a syntax error shows before anything runs."""
        errors = []
        trials = [dict.fromkeys(self.needs, "1")]
        if self.names:
            trials += [dict.fromkeys(self.names, value) for value in ("1", "7", "x", "'1'")]
        for variables in trials:
            self.sample_text = self.fill(variables)
            try:
                sample = read_statement(self.sample_text)
            except SqlError as error:
                line = self.sample_text.count("\n", 0, error.at)
                before = self.text.split("\n")[:line]
                errors.append(SqlError(error.cause, sum(len(each) + 1 for each in before)))
            else:
                self._cache[self.sample_text] = sample
                return sample
        raise errors[0]

    def _find_shape(self) -> tuple[str, str] | None:
        """Patterns for the channel and payload, if whole numbers are only copied into them.

        A random id in each payload would otherwise have every statement parsed anew.
        """
        marks = {name: str(_MARK + index) for index, name in enumerate(dict.fromkeys(self.names))}
        text = self.fill(marks)
        if "\\" in text or str(_MARK)[:8] in self.text:
            return None
        try:
            tokens, notify = list(scan(text)), read_statement(text).notify
        except SqlError:
            return None
        copies = tokens[0].value == "notify" or all(
            kind == "string" or value in _COPYING or re.fullmatch("[1-9][0-9]*", value)
            for kind, value, _, _ in tokens
        )
        calls = sum(token.value == "pg_notify" for token in tokens)
        if not copies or calls > 1 or len(notify) != 1 or len(notify[0].channel.encode()) > 59:
            return None
        if any(t.kind == "number" and len(t.value) > len(str(_MARK)) for t in tokens):
            return None
        channel, payload = (each.replace("%", "%%") for each in notify[0][:2])
        for name, mark in marks.items():
            channel, payload = (each.replace(mark, f"%({name})d") for each in (channel, payload))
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
        if self.sample.opaque:
            return Statement(self.sample.kind, text, opaque=True, writes=self.sample.writes)
        statement = self._from_shape(text, variables) or read_statement(text)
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
        return Statement(QUERY, text, notify=(notification,)) if is_sendable(notification) else None
