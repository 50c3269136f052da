"""A scenario's `schema`, run by a role that can neither run a program nor open a file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from sim.base.errors import InputError
from sim.base.text import plural, printable
from sim.server.cluster import Cluster
from sim.server.runs.connection import ScenarioConnection
from sim.sql import statement as kinds
from sim.sql.lexer import SqlError, lookalike, pieces
from sim.sql.statement import Statement
from sim.sql.tree import scan

if TYPE_CHECKING:
    from sim.scenario import Scenario
    from sim.scenario.programs import Piece

_ROWS = re.compile(r"(?im)^(COPY [^\n]* FROM stdin); *\n((?s:.*?))^\\\. *$")  # as in a dump
_HARMLESS_TO_PSQL = re.compile(r"\\((un)?restrict|echo|set ON_ERROR_STOP)\b")
#: A dump has these, and they need the roles, rights or version of the server that it came from.
_OPTIONAL = re.compile(r"(grant|revoke|comment|set|alter (default privileges|role|user)) ")
_OWNER = re.compile(r"alter .* owner to \S+$")
_ROLE = re.compile(r"create (role|user|group) (?!mapping )")
_NO_RIGHTS = "42501"


class _Command(NamedTuple):
    text: str
    rows: str  # for COPY FROM stdin
    piece: Piece
    at: int


def load_schema(scenario: Scenario, cluster: Cluster, databases: list[str]) -> list[str]:
    """Make the databases afresh, each with the schema. Returns notes for the run."""
    commands = [each for piece in scenario.schema or () for each in _commands(scenario, piece)]
    cluster.renew(databases)
    skipped = set()
    for database in databases:
        client = ScenarioConnection(
            cluster, cluster.connect(database), "the schema", database, count(), as_written=True
        )
        for index, (text, rows, piece, at) in enumerate(commands):
            tokens = list(scan(text))
            words = " ".join(t.value if t.kind in ("word", "symbol") else "?" for t in tokens)
            if _ROLE.match(words):
                done = cluster.lend_role(tokens[2].value)
            elif _OWNER.match(words):
                done = False
            else:
                optional = bool(_OPTIONAL.match(words))
                done = _run(client, text, rows, optional)
                if not (done or optional):
                    raise _error(scenario, piece, at, _cause(client, text))
            if not done:
                skipped.add(index)
        if client.in_block:
            raise scenario.error("the schema leaves a transaction open; add COMMIT", "schema")
        client.close()
    if not skipped:
        return []
    first = " ".join(commands[min(skipped)].text.split())[:60]
    return [
        f"Of the schema, {plural(len(skipped), 'statement')} about owners, rights, comments or "
        f"settings did not run, such as: {first}"
    ]


def _run(client: ScenarioConnection, text: str, rows: str, optional: bool) -> bool:
    guarded = optional and client.in_block
    if guarded:
        client.ask("SAVEPOINT notifysim")
    client.copy_data = rows.encode()
    client.execute(Statement(kinds.QUERY, text))
    done = client.error is None
    if guarded:
        client.ask("ROLLBACK TO notifysim; " * (not done) + "RELEASE notifysim")
    return done


def _cause(client: ScenarioConnection, text: str) -> str:
    cause = f"the server refuses this with {client.error}: {printable(client.message)}"
    if hint := lookalike(text):
        return f"{cause}. {hint[0]}"
    if client.error == _NO_RIGHTS:
        cause += ". A schema runs with no special rights, as a scenario never runs a program"
    return cause


def _commands(scenario: Scenario, piece: Piece) -> Iterator[_Command]:
    text, start = piece.text, 0
    if "\0" in text:
        raise _error(scenario, piece, text.index("\0"), "SQL cannot hold the character U+0000")
    for copy in (*_ROWS.finditer(text), None):
        try:
            for at, sql, meta_at, meta in pieces(text[start : copy.start() if copy else None]):
                if sql:
                    yield _Command(sql, "", piece, start + at)
                if meta and not _HARMLESS_TO_PSQL.match(meta):
                    command = printable(meta.split()[0][:20])
                    raise SqlError(f"psql's {command} is refused; a schema is plain SQL", meta_at)
        except SqlError as error:
            raise _error(scenario, piece, start + error.at, error.cause) from None
        if copy:
            yield _Command(copy[1], copy[2], piece, copy.start())
            start = copy.end()


def _error(scenario: Scenario, piece: Piece, at: int, cause: str) -> InputError:
    if piece.line is None:
        return scenario.error(f"schema: {cause}", "schema")
    return InputError(f"schema: {cause}", piece.file, piece.line + piece.text.count("\n", 0, at))
