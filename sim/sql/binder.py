"""What a statement turns out to be in one session: EXECUTE resolved, and effects spelt out."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from string import ascii_letters, punctuation

from sim.base.errors import InputError
from sim.sql import statement as kinds
from sim.sql.channels import resolved
from sim.sql.lexer import OverLimit, SqlError
from sim.sql.parser import unevaluated
from sim.sql.reader import refusal
from sim.sql.statement import (
    ANY_SESSION,
    OR,
    OWN_SESSION,
    Declared,
    Effect,
    Notification,
    Statement,
)

_NO_SUCH_STATEMENT, _DUPLICATE_STATEMENT, _WRONG_ARGUMENTS = "26000", "42P05", "42601"
_ALPHABET = punctuation.replace("?", "") + ascii_letters
_GOLDEN = 0.6180339887


class Binder:
    """A session's prepared statements, which no rollback undoes."""

    def __init__(
        self,
        number: int = 0,
        *,
        lenient: bool = False,
        listened: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`listened` gives the channels of its database that have a listener."""
        self._number, self._listened, self._turn = number, listened, number
        self.prepared: dict[str, Statement] = {}
        self._lenient = lenient
        self._serial = 0
        # A count of 0.25 sends one in four runs, and sessions do not all send in the same run.
        self._phase = (0.5 + number * _GOLDEN) % 1
        self._due: dict[Declared | Effect, float] = {}

    def bind(self, statement: Statement) -> Statement:
        if statement.kind == kinds.EXECUTE:
            statement = self._execute(statement)
        effect = statement.effect
        if effect is None:
            return statement
        own, writes = statement.notify, statement.writes
        if effect.writes is not None:
            writes = self._times(effect, effect.writes) > 0
        if statement.writes and own:  # the user knows better than we do how many rows it writes
            channels = {each.channel for each in effect.notify}
            own = tuple(each for each in own if each.channel not in channels)
        return statement._replace(
            effect=None,
            foreign=True,
            error=statement.error or effect.error,
            notify=(*own, *(n for each in effect.notify for n in self._make_up(each))),
            actions=(*statement.actions, *self._actions(effect)),
            writes=writes,
            work=effect.work,
            sleep=statement.sleep + effect.sleep,
        )

    def apply(self, statement: Statement) -> str | None:
        """PREPARE, DEALLOCATE or DISCARD ALL. Returns the SQLSTATE if it fails."""
        if statement.kind == kinds.PREPARE:
            if statement.name in self.prepared and not self._lenient:
                return _DUPLICATE_STATEMENT
            self.prepared[statement.name] = statement
        elif not statement.name:
            self.prepared.clear()
        elif self.prepared.pop(statement.name, None) is None:
            return _NO_SUCH_STATEMENT
        return None

    def _execute(self, call: Statement) -> Statement:
        prepared = self.prepared.get(call.name)
        failed = call._replace(kind=kinds.QUERY, name="execute", foreign=False)
        if prepared is None or prepared.body is None:
            if self._lenient:  # prepared before the log begins
                return self._unprepared(failed)
            return failed._replace(error=_NO_SUCH_STATEMENT, effect=None)
        body = prepared.body
        failed = failed._replace(foreign=body.foreign, effect=None)
        if prepared.arguments and len(prepared.arguments) != len(call.arguments):
            return failed._replace(error=_WRONG_ARGUMENTS)
        if call.error:
            return failed
        effect = call.effect or body.effect
        try:
            body = body.bound(call.arguments)
        except SqlError as error:
            body = unevaluated(body, error.cause)
            if isinstance(error, OverLimit) and not self._lenient:
                raise InputError(f"{call.text[:60]}: {error.cause}") from None
            if body.unread and not (effect or self._lenient):
                cause = f"cannot evaluate {call.text[:60]}: {error.cause}"
                raise InputError(refusal(cause).cause) from None
        if not body.opaque:  # we have seen for ourselves what these values do
            effect = call.effect
        try:
            effect = effect and resolved(effect, body.text, call.arguments)
        except SqlError as error:
            if not self._lenient:
                raise InputError(f"{call.text[:60]}: {error.cause}") from None
            body, effect = body._replace(unread=error.cause), None
        return body._replace(
            text=call.text, effect=effect, foreign=body.foreign or call.foreign,
            assumed="" if effect else prepared.assumed or call.assumed or body.assumed,
            unread="" if effect else body.unread,
            joined=call.joined, more=call.more, pipelined=call.pipelined,
        )  # fmt: skip

    @staticmethod
    def _unprepared(call: Statement) -> Statement:
        try:
            effect = call.effect and resolved(call.effect, call.text, call.arguments)
        except SqlError:
            effect = None
        assumed = "" if effect else call.text
        return call._replace(opaque=True, runs_code=True, effect=effect, assumed=assumed)

    def _actions(self, effect: Effect) -> Iterator[tuple[str, str]]:
        for kind, choice in effect.actions:
            names = choice.split(OR)
            if (name := names[self._number % len(names)]) or kind == kinds.UNLISTEN_ALL:
                yield kind, name.replace(OWN_SESSION, str(self._number))

    def _times(self, what: Declared | Effect, mean: float) -> int:
        """How often it happens in this run."""
        count, part = divmod(mean, 1)
        if part:
            more, self._due[what] = divmod(self._due.get(what, self._phase) + part, 1)
            count += more
        return int(count)

    def _channels(self, pattern: str, count: int) -> list[str]:
        if ANY_SESSION not in pattern:
            return [pattern.replace(OWN_SESSION, str(self._number))] * count
        form = re.compile(r"\d+".join(map(re.escape, pattern.split(ANY_SESSION))))
        names = list(filter(form.fullmatch, self._listened())) or [pattern]
        first, self._turn = self._turn, self._turn + count
        return [names[turn % len(names)] for turn in range(first, self._turn)]

    def _make_up(self, declared: Declared) -> list[Notification]:
        _, size, payload, times = declared
        channels = self._channels(declared.channel, self._times(declared, times))
        if payload is not None or not size:
            return [Notification.of(each, payload or "") for each in channels]
        first, self._serial = self._serial, self._serial + len(channels)
        return [Notification.of(each, _payload(n, size)) for n, each in enumerate(channels, first)]


def _payload(serial: int, size: int) -> str:
    """Of the right size, unlike the session's recent ones, and unlike what people write."""
    if len(digits := str(serial + 1)) < size:
        return digits.rjust(size, "?")
    base = len(_ALPHABET)
    return "".join(_ALPHABET[serial // base**place % base] for place in range(size))
