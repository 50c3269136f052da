"""Statements under a scenario's `effects`, and the messages in a server's log."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from sim.sql import statement as kinds
from sim.sql.channels import resolved
from sim.sql.functions import SETS
from sim.sql.lexer import SqlError, masked, pieces, quoted
from sim.sql.parser import HIDDEN, LONG, read_statement, unevaluated
from sim.sql.statement import Effect, Evaluation, Notification, Statement, is_sendable

_STRING = re.compile(r"'((?:[^']++|'')*+)'")
_NUMBER = re.compile(r"(?<![\w$])[0-9]+\b")
_PARAMETER = re.compile(r" \$([0-9]+)(?: |$)")  # as _plan writes one
_NOTIFY = re.compile(r"(notify\b.*),\s*\$([0-9]+)", re.IGNORECASE | re.DOTALL)
_SETS = re.compile("|".join(SETS), re.IGNORECASE)
_PG_NOTIFY = re.compile(
    r"select\s+pg_notify\s*\(\s*\$([1-9])(?:::text)?\s*,\s*\$([1-9])(?:::text)?\s*\)\s*",
    re.IGNORECASE,
)
_CACHE_BYTES = 8 << 20
_REMEDY = (
    "Say what the statement does under `effects`, or give the scenario a `schema` and let "
    "`notifysim import SCENARIO --server BIN_DIR --out DIR` observe it"
)


def normal(text: str) -> str:
    """As an effect's `match` is compared."""
    return " ".join(text.lower().replace('"', "").split())


@lru_cache(maxsize=1024)
def _whole_words(match: str) -> re.Pattern[str]:
    start = r"(?<![\w$])" * bool(re.match(r"\w", match))
    return re.compile(start + re.escape(match) + r"(?![\w$])" * bool(re.match(r"\w", match[-1])))


def matches(match: str, text: str) -> bool:
    """Both are `normal`. A name is not found within a longer one, as `jobs` in `jobs_log`."""
    return match in text and bool(_whole_words(match).search(text))


def refusal(cause: str) -> SqlError:
    return SqlError(f"{cause}. {_REMEDY}")


@dataclass(frozen=True)
class Reader:
    effects: tuple[Effect, ...] = ()
    lenient: bool = False  # lets a statement pass that is `unread`
    sampled: bool = False  # runs only a sample of a query's rows
    #: The effects that have applied so far.
    matched: set[str] = field(default_factory=set, compare=False, repr=False)
    _plans: _Cache = field(default_factory=lambda: _Cache(), compare=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Reader, (self.effects, self.lenient, self.sampled)

    def later(self, text: str) -> Reader:
        """For when the statement's variables have values. It samples only what could be large."""
        return self if _SETS.search(text) else replace(self, sampled=False)

    def read(self, text: str, written: str = "") -> Statement:
        """One statement of a scenario, `written` before its variables were filled in."""
        sampled = self.sampled and bool(_SETS.search(text))
        statement = self.declared(read_statement(text, sampled=sampled), written)
        if statement.bind:
            cause = "$1, $2 ... get values only through PREPARE and EXECUTE; or write :variables"
            statement = self.declared(unevaluated(statement, cause), written)
        if statement.unread and not self.lenient:
            raise refusal(statement.unread)
        return statement

    def declared(
        self, statement: Statement, written: str = "", values: Sequence[object] = ()
    ) -> Statement:
        """With what the effects that match its text say of it."""
        if written and statement.assumed:
            statement = statement._replace(assumed=written)
        if not self.effects:
            return statement
        if not statement.opaque and statement.kind not in (kinds.PREPARE, kinds.EXECUTE):
            return statement
        effect = self.effect_of(statement.text, written)
        if effect is None:
            return statement
        if statement.kind == kinds.QUERY:  # for the others, the session's Binder does it
            try:
                effect = resolved(effect, statement.text, values)
            except SqlError as error:
                return statement._replace(unread=error.cause)
        statement = statement._replace(assumed="", unread="")
        if statement.body:
            return statement._replace(body=statement.body._replace(effect=effect, unread=""))
        writes = statement.writes if effect.writes is None else bool(effect.writes)
        return statement._replace(effect=effect, writes=writes)

    def matching(self, *texts: str) -> list[Effect]:
        """Where one match lies within a longer one, as `jobs` in `INTO jobs`, the longer wins."""
        whole = "\n".join(map(normal, texts))
        found = [each for each in self.effects if matches(each.match, whole)]
        if len(found) > 1:
            longest_first, found = sorted(found, key=lambda each: -len(each.match)), []
            for effect in longest_first:
                if matches(effect.match, whole):
                    found.append(effect)
                    whole = _whole_words(effect.match).sub("\n", whole)
        self.matched.update(each.match for each in found)
        return found

    def effect_of(self, *texts: str) -> Effect | None:
        found = self.matching(*texts)
        if len(found) < 2:
            return found[0] if found else None
        found.sort(key=self.effects.index)
        writes = [each.writes for each in found if each.writes is not None]
        times = [each.work for each in found if each.work is not None]
        return Effect(
            match="\n".join(each.match for each in found),
            writes=any(writes) if writes else None,
            notify=tuple(n for each in found for n in each.notify),
            actions=tuple(action for each in found for action in each.actions),
            work=sum(times) if times else None,
            sleep=sum(each.sleep for each in found),
            error=next((each.error for each in found if each.error), None),
        )

    def message(self, text: str, parameters: Sequence[str | None] = ()) -> tuple[Statement, ...]:
        """What a server was sent. It has run it, so nothing is refused: see `unread`.

        Messages that differ only in their literals are read once, and share a `text`.
        """
        plan: _Plan | None
        if len(text) > LONG:
            plan, parts = _each_as_it_is(text), []
        else:
            parts = _STRING.split(text)
            shape = f"${len(parameters)} " + "'".join(parts[::2])
            plan = self._plans.get(shape) or self._plans.get(_NUMBER.sub("0", shape) + "'?")
            if plan is None:
                plan = self._plan(text, parts, shape, len(parameters))
        if isinstance(plan, str):  # the literals matter in a way that no parameter can
            plan, parts = self._plans.get(f"={text}"), []
            plan = plan or self._plans.keep(f"={text}", _each_as_it_is(text))
        values = parameters
        if len(parts) > 1:
            values = [*parameters, *[each.replace("''", "'") for each in parts[1::2]]]
        statements = []
        for statement in plan:
            assert isinstance(statement, Statement)
            if statement.bind:
                try:
                    statement = statement.bound(values)
                except SqlError as error:
                    statement = unevaluated(statement, error.cause)
            if self.effects:
                own = text if len(plan) == 1 else _filled(statement.text, values, len(parameters))
                statement = self.declared(statement._replace(text=own), values=parameters)
            statements.append(statement)
        return tuple(statements)

    def _plan(self, text: str, parts: list[str], shape: str, given: int) -> _Plan:
        numbered = (f" ${given + n} {part}" for n, part in enumerate(parts[2::2], 1))
        lifted = parts[0] + "".join(numbered)
        try:
            if any(int(each) > given for each in re.findall(r"\$([0-9]{1,5})", masked(text))):
                raise SqlError("its own parameters were not logged")
            spans = [span for span in quoted(text) if text[span[0]] in "'$"]
            plain = [each.span() for each in _STRING.finditer(text)]
            if spans != plain or any(text[at - 1 : at] in tuple("eE&") for at, _ in spans):
                raise SqlError("its strings are not all plain")
            texts = zip(_statements(text), _statements(lifted), strict=True)
            plan = tuple(one_message([_lifted(*each) for each in texts]))
            if spans and any(each.unread or each.name == "do" or each.body for each in plan):
                raise SqlError("its strings may be the reason")
        except SqlError:
            return self._plans.keep(shape, "by its text")
        with_numbers = (each for each in plan if _NUMBER.search(_PARAMETER.sub("", each.text)))
        if not (self.effects and len(plan) > 1) and all(each.inert for each in with_numbers):
            shape = _NUMBER.sub("0", shape) + "'?" if _NUMBER.search(shape) else shape
        return self._plans.keep(shape, plan)


_Plan = tuple[Statement, ...] | str


class _Cache(dict[str, _Plan]):
    size = 0

    def keep(self, key: str, plan: _Plan) -> _Plan:
        self.size += 1000 + 20 * len(key)
        if self.size > _CACHE_BYTES:
            self.clear()
            self.size = 0
        self[key] = plan
        return plan


def one_message(statements: Iterable[Statement]) -> list[Statement]:
    """Statements that reach the server together, and so share a transaction."""
    sent = list(statements)
    if len(sent) < 2:
        return sent
    if any(each.kind == kinds.SYNTAX_ERROR for each in sent):  # it parses all before it runs any
        sent[0] = Statement(kinds.SYNTAX_ERROR, sent[0].text, error="42601")
    last = len(sent) - 1
    return [each._replace(joined=True, more=index < last) for index, each in enumerate(sent)]


def _statements(text: str) -> list[str]:
    return [sql for _, sql, _, _ in pieces(text) if sql]


def _each_as_it_is(text: str) -> tuple[Statement, ...]:
    try:
        texts = _statements(text)
    except SqlError:
        texts = [text]
    return tuple(one_message(map(_whatever, texts)))


def _whatever(text: str) -> Statement:
    try:
        return read_statement(text, logged=True)
    except SqlError as error:
        unread = error.cause if HIDDEN.search(text) else ""
        return Statement(kinds.QUERY, text, opaque=True, foreign=True, assumed=text, unread=unread)


def _lifted(written: str, text: str) -> Statement:
    """A statement in which parameters stand for the strings."""
    if written != text and (plain := read_statement(written, logged=True)).inert:
        return plain._replace(text=text)
    if match := _NOTIFY.fullmatch(text):
        statement = read_statement(match[1])
        if statement.notify and int(match[2]):
            bind = _payload(statement.notify[0].channel, int(match[2]) - 1)
            return statement._replace(text=text, bind=bind)
    statement = read_statement(text)
    if (match := _PG_NOTIFY.fullmatch(text)) and statement.bind:
        bind = _two_parameters(statement.bind, int(match[1]) - 1, int(match[2]) - 1)
        return statement._replace(bind=bind)
    if written != text and (statement.kind != kinds.QUERY or not statement.bind or statement.note):
        raise SqlError("its strings matter")
    return statement


def _payload(channel: str, index: int) -> Callable[[Sequence[Any]], Evaluation]:
    def bind(values: Sequence[Any]) -> Evaluation:
        each = Notification.of(channel, values[index] or "")
        return Evaluation((each,)) if is_sendable(each) else Evaluation(error="22023")

    return bind


def _two_parameters(
    general: Callable[[Sequence[Any]], Evaluation], first: int, second: int
) -> Callable[[Sequence[Any]], Evaluation]:
    """A shortcut for the call that drivers send most."""

    def bind(values: Sequence[Any]) -> Evaluation:
        if max(first, second) < len(values) and type(values[first]) is type(values[second]) is str:
            each = Notification.of(values[first], values[second])
            if is_sendable(each):
                return Evaluation((each,))
        return general(values)

    return bind


def _filled(text: str, values: Sequence[str | None], given: int) -> str:
    def literal(match: re.Match[str]) -> str:
        number = int(match[1])
        if not given < number <= len(values):
            return match[0]
        return "'" + str(values[number - 1]).replace("'", "''") + "'"

    return _PARAMETER.sub(literal, text)
