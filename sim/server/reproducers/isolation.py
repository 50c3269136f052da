"""A script as a .spec for PostgreSQL's isolationtester, to confirm a result without notifysim."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sim.base.errors import InputError
from sim.server.runs.script import script_items
from sim.server.runs.standins import sql_for
from sim.sql import Disconnect, Sleep, Statement
from sim.sql import statement as kinds
from sim.sql.tree import scan

if TYPE_CHECKING:
    from sim.scenario import Scenario

# isolationtester prints a session's notifications only after a step of that session. An empty
# query also waits until the backend has read the queue, which keeps the output stable.
_COLLECT = "/* collect notifications */"
# It cannot close a connection. In one message, the backend does not read the queue in between.
_LEAVE = "/* in place of a disconnect */ {}UNLISTEN *;"


@dataclass
class _SpecSession:
    name: str
    steps: dict[str, str] = field(default_factory=dict)  # SQL to the step's name
    listens: bool = False
    in_block: bool = False

    def step(self, sql: str, label: str) -> str:
        return self.steps.setdefault(sql, f"{self.name}_{label}")


def isolation_spec(scenario: Scenario, bug: str = "") -> str:
    """One permutation, with steps named after their first use. `bug` says what to look for."""
    if scenario.script is None:
        raise InputError("only a script can become an isolationtester spec", scenario.file)
    if len({scenario.database(step.session) for step in scenario.script}) > 1:
        raise scenario.error("isolationtester connects every session to one database", "databases")

    every: list[_SpecSession] = []
    current: dict[str | None, _SpecSession] = {}
    order: list[str] = []

    def session_of(name: str | None) -> _SpecSession:
        if name not in current:
            every.append(_SpecSession(_plain_name(name or "clock", every)))
            current[name] = every[-1]
        return current[name]

    last, repeat = -1, 0
    message: list[Statement] = []  # those that a script joins with \;
    for step, name, item in script_items(scenario):
        repeat = repeat + 1 if step == last else 0
        last, label = step, f"{step}_{repeat}" if repeat else str(step)
        if isinstance(item, Sleep):
            order.append(session_of(None).step(f"SELECT pg_sleep({item.ns / 1e9:f});", label))
        elif isinstance(item, Disconnect):
            if gone := current.pop(name, None):
                order.append(gone.step(_LEAVE.format("ROLLBACK; " * gone.in_block), label))
                gone.in_block = False
        elif item.more:
            message.append(item)
        else:
            session, whole, message = session_of(name), [*message, item], []
            sql = " ".join(f"{_without_braces(sql_for(each))};" for each in whole)
            order.append(session.step(sql, label))
            if sum(_may_notify(session, each) for each in whole):
                others = (each for each in current.values() if each is not session)
                readers = (each for each in others if each.listens and not each.in_block)
                order += (each.step(_COLLECT, "collect") for each in readers)
    if not order:
        raise InputError("the script has no statement to export", scenario.file)
    return _text(scenario, every, order, bug)


def _may_notify(session: _SpecSession, statement: Statement) -> bool:
    """Follow the session through a statement, and say if it could commit a notification."""
    session.listens |= statement.kind == kinds.LISTEN
    if statement.kind in (kinds.COMMIT, kinds.ROLLBACK):
        session.in_block &= statement.chain
        return statement.kind == kinds.COMMIT
    session.in_block |= statement.kind == kinds.BEGIN
    return bool(statement.notify) and not session.in_block


def _text(scenario: Scenario, sessions: list[_SpecSession], order: list[str], bug: str) -> str:
    lines = ["# Exported by notifysim. Run it on a freshly started server:"]
    lines.append("#   isolationtester dbname=postgres < THIS_FILE")
    for name, value in scenario.settings.for_server().items():
        lines.append(f"# The server needs {ascii(f'{name} = {value}')[1:-1]}")
    lines += textwrap.wrap(bug, 78, initial_indent="# ", subsequent_indent="# ")
    if any("public.stand_in" in sql for session in sessions for sql in session.steps):
        lines += ["", "setup { CREATE TABLE public.stand_in (); }"]
        lines.append("teardown { DROP TABLE public.stand_in; }")
    for session in sessions:
        lines += ["", f'session "{session.name}"']
        lines += (f'step "{name}" {{ {sql} }}' for sql, name in session.steps.items())
        if session.in_block:
            lines.append("teardown { ROLLBACK; }")
    permutation = " ".join(["permutation", *(f'"{name}"' for name in order)])
    wrapped = textwrap.wrap(permutation, 78, subsequent_indent="  ", break_long_words=False)
    return "\n".join([*lines, "", *wrapped, ""])


def _plain_name(name: str, taken: list[_SpecSession]) -> str:
    """Letters and digits only, so that no two sessions' step names can be the same."""
    base = candidate = re.sub(r"[^A-Za-z0-9]", "", name)[:24] or "s"
    number = 1
    while any(each.name == candidate for each in taken):
        number += 1
        candidate = f"{base}{number}"
    return candidate


def _without_braces(sql: str) -> str:
    """The same statement with no closing brace, which would end the step wherever it stood."""
    parts, at = [], 0
    for kind, value, start, end in scan(sql):
        gap, source, at = sql[at:start], sql[start:end], end
        if "}" in source:
            quote = {"string": "'", "quoted": '"'}.get(kind)
            if not quote:
                raise InputError(f"an isolationtester step cannot hold the '}}' in {sql[:60]!r}")
            body = value.replace("\\", "\\\\").replace(quote, quote * 2).replace("}", "\\007D")
            source = f" U&{quote}{body}{quote}"
        parts += [" " if "}" in gap else gap, source]
    return "".join(parts)
