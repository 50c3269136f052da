"""One statement's text, with its variables filled in, to a Statement."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from postgast import pg_query_pb2 as pg

from sim.base.errors import unknown
from sim.sql import opaque, settings
from sim.sql import statement as kinds
from sim.sql.constants import constant
from sim.sql.expression import Typed, type_of
from sim.sql.functions import SETS
from sim.sql.lexer import BadSyntax, OverLimit, SqlError, masked, pieces
from sim.sql.opaque import Contents
from sim.sql.run import VOLATILE
from sim.sql.select import Query
from sim.sql.statement import Assignment, Evaluation, Notification, Statement, is_sendable
from sim.sql.tree import check_syntax, is_on, kind_of, literal, parse
from sim.sql.values import Failure

HIDDEN = re.compile(r"\b(pg_notify|notify|listen|unlisten)\b", re.IGNORECASE)
#: A statement with more characters than this outside its strings gets no tree, which would take
#: hundreds of bytes for each. One that has to be evaluated may have more.
LONG, LONGEST = 50_000, 2_000_000
_SLEEPS = ("pg_sleep", "pg_sleep_for", "pg_sleep_until")
#: If we cannot evaluate a call of these, the statement is refused. The others are ignored.
_NEEDED = ("pg_notify", "pg_notification_queue_usage", *_SLEEPS)
_CALLS = re.compile(rf"\b({'|'.join({*_NEEDED, *VOLATILE})})\b", re.IGNORECASE)
_QUOTED_CALLS = re.compile(f'"{_CALLS.pattern}"')
_RUN_THEIR_QUERY = ("create_table_as_stmt", "declare_cursor_stmt", "copy_stmt", "call_stmt")
_TWO_PHASE = "Two-phase commit fails, as on a server with max_prepared_transactions = 0."
_TRANSACTION = {
    pg.TRANS_STMT_BEGIN: kinds.BEGIN, pg.TRANS_STMT_START: kinds.BEGIN,
    pg.TRANS_STMT_COMMIT: kinds.COMMIT, pg.TRANS_STMT_ROLLBACK: kinds.ROLLBACK,
    pg.TRANS_STMT_SAVEPOINT: kinds.SAVEPOINT, pg.TRANS_STMT_RELEASE: kinds.RELEASE,
    pg.TRANS_STMT_ROLLBACK_TO: kinds.ROLLBACK_TO,
}  # fmt: skip
_PLAIN_VERBS = ("select", "with", "values", "insert", "update", "delete", "merge")


def read_statement(text: str, *, sampled: bool = False, logged: bool = False) -> Statement:
    """Raises SqlError. With `sampled`, a query of many rows only gets an `estimate`.

    A server has already checked the syntax of one that is `logged`.
    """
    bare = masked(text)
    verb, size = opaque.verb_of(bare), len(bare) - bare.count("'")
    try:
        if size > LONG and verb in _PLAIN_VERBS and not _called(text, bare):
            if not logged:
                check_syntax(text)
            return opaque.by_words(text, bare)._replace(inert=True)
        if size > LONGEST:
            raise OverLimit(f"the statement is over the limit of {LONGEST:,} characters")
        node = parse(text)
    except BadSyntax as error:
        if error.cause.startswith("zero-length delimited identifier"):
            return Statement(kinds.SYNTAX_ERROR, text, error="42601")
        raise
    except OverLimit as error:
        if verb == "prepare" or _called(text, bare):
            raise
        if error.at:  # the server's parser gives up too
            raise BadSyntax(error.cause, error.at) from None
        return opaque.by_words(text, bare)._replace(inert=True)
    return _command(node, text, sampled) or _query(node, text, verb, sampled=sampled)


def _called(text: str, bare: str) -> set[str]:
    """Which of the functions that do something it names outside strings."""
    if "pg_" not in (lower := text.lower()) and "set_config" not in lower:
        return set()
    return {each.lower() for each in _CALLS.findall(bare) + _QUOTED_CALLS.findall(text)}


def _command(node: pg.Node, text: str, sampled: bool) -> Statement | None:
    match kind_of(node):
        case "notify_stmt":
            sent = Notification.of(node.notify_stmt.conditionname, node.notify_stmt.payload)
            if not is_sendable(sent):
                return Statement(kinds.QUERY, text, error="22023")
            return Statement(kinds.QUERY, text, notify=(sent,))
        case "listen_stmt":
            return Statement(kinds.LISTEN, text, node.listen_stmt.conditionname)
        case "unlisten_stmt":
            channel = node.unlisten_stmt.conditionname
            return Statement(kinds.UNLISTEN if channel else kinds.UNLISTEN_ALL, text, channel)
        case "transaction_stmt":
            return _transaction(node.transaction_stmt, text)
        case "variable_set_stmt":
            return settings.read_set(node.variable_set_stmt, text)
        case "constraints_set_stmt":
            named = bool(node.constraints_set_stmt.constraints)
            return Statement(kinds.SET, text, "constraints", foreign=named)
        case "discard_stmt" if node.discard_stmt.target == pg.DISCARD_ALL:
            sets = (Assignment("all", None),)
            return Statement(kinds.DISCARD_ALL, text, sets=sets, in_block=False)
        case "discard_stmt":
            return Statement(kinds.QUERY, text, "discard")
        case "prepare_stmt":
            return _prepare(node.prepare_stmt, text, sampled)
        case "execute_stmt":
            return _execute(node.execute_stmt, text)
        case "deallocate_stmt":
            return Statement(kinds.DEALLOCATE, text, node.deallocate_stmt.name)
        case "explain_stmt" if is_on(node.explain_stmt.options, "analyze"):
            inner = node.explain_stmt.query
            verb = kind_of(inner).partition("_")[0]
            return _command(inner, text, sampled) or _query(inner, text, verb, sampled=sampled)
    return None


def _transaction(node: pg.TransactionStmt, text: str) -> Statement:
    if node.kind == pg.TRANS_STMT_PREPARE:
        return Statement(kinds.PREPARE_TRANSACTION, text, note=_TWO_PHASE)
    if node.kind not in _TRANSACTION:  # COMMIT PREPARED or ROLLBACK PREPARED
        return Statement(kinds.QUERY, text, error="42704", in_block=False, note=_TWO_PHASE)
    sets = settings.read_modes(node.options)
    return Statement(
        _TRANSACTION[node.kind], text, node.savepoint_name, sets=sets, chain=node.chain
    )


def _prepare(node: pg.PrepareStmt, text: str, sampled: bool) -> Statement:
    types = [_parameter_type(each.type_name) for each in node.argtypes]
    types += ["unknown"] * (min(Contents.of(node.query).parameters, 65535) - len(types))
    body = _query(node.query, text, kind_of(node.query).partition("_")[0], types, sampled=sampled)
    return Statement(
        kinds.PREPARE, text, node.name, error=None if body.bind else body.error, body=body,
        foreign=body.foreign, assumed=body.assumed, unread=body.unread, note=body.note,
        arguments=tuple(types),
    )  # fmt: skip


def _parameter_type(node: pg.TypeName) -> str:
    try:
        name, cut = type_of(node)
    except SqlError:
        return "?"
    return "?" if cut and not (node.typmods and name == "text") else name


def _execute(node: pg.ExecuteStmt, text: str) -> Statement:
    arguments: list[object] = []
    error = None
    for each in node.params:
        try:
            given = constant(each)
            untyped = isinstance(given, Typed) and given.type == "unknown"
            arguments.append(given.value if isinstance(given, Typed) and untyped else given)
        except Failure as failure:
            arguments.append(None)
            error = error or failure.sqlstate
    foreign = not Contents.of(node).calls <= opaque.BUILT_IN - VOLATILE.keys()
    return Statement(
        kinds.EXECUTE, text, node.name, error=error, arguments=tuple(arguments), foreign=foreign,
        assumed=text if foreign else "",
    )  # fmt: skip


def _query(
    node: pg.Node, text: str, verb: str, types: Sequence[str] | None = None, *, sampled: bool
) -> Statement:
    """`types` are those of PREPARE's parameters."""
    kind, contents = kind_of(node), Contents.of(node)
    statement, called = opaque.classify(node, contents, text, verb), contents.calls
    if kind == "do_stmt":
        return _do(node.do_stmt, statement, sampled)
    for name in sorted(called - opaque.BUILT_IN):
        if name.startswith("pg") and _misspelt(name):
            raise SqlError(unknown("function", name, _NEEDED), text.lower().find(name))
    if types is not None:  # its parameters get values, and so are no reason for a stand-in
        statement = statement._replace(foreign=bool(statement.assumed))
    if called.isdisjoint(VOLATILE) and called.isdisjoint(_SLEEPS):
        # It cannot notify, but one row of constants may fail, as SELECT 1/0 does.
        one_row = kind in opaque.QUERIES and called.isdisjoint(SETS)
        runs = contents.computes and one_row and not statement.foreign
    else:
        runs = kind in opaque.QUERIES or kind in _RUN_THEIR_QUERY
    if not runs:
        return statement._replace(inert=True)
    try:
        if kind not in opaque.QUERIES:
            raise SqlError(f"it is inside {verb.upper()}")
        query = Query(node, types, sampled=sampled, ends_sessions="pg_terminate_backend" in called)
        return _evaluated(query, statement, called, types is not None or contents.parameters > 0)
    except Failure as failure:
        note = failure.hint and f"A statement fails with {failure.sqlstate}: {failure.hint}."
        return statement._replace(error=failure.sqlstate, note=note, assumed="")
    except SqlError as error:
        if isinstance(error, OverLimit) and not called.isdisjoint(_NEEDED):
            raise
        return unevaluated(statement, error.cause)


def unevaluated(statement: Statement, cause: str) -> Statement:
    """A query as opaque work after all: `unread` if it matters, and else perhaps with a note."""
    called = _called(statement.text, masked(statement.text))
    statement = statement._replace(bind=None, opaque=True)
    if needed := [each for each in _NEEDED if each in called]:
        cause = f"cannot evaluate {needed[0]}: {cause}"
        return statement._replace(unread=cause, assumed=statement.text, foreign=True)
    if called:
        return statement._replace(note=f"The model ignores a call of {min(called)}: {cause}.")
    return statement


def _evaluated(query: Query, statement: Statement, called: set[str], waits: bool) -> Statement:
    seen = not (query.opaque or statement.assumed or called.isdisjoint(_NEEDED))
    statement = statement._replace(opaque=not seen, bind=query.evaluate)
    if "pg_terminate_backend" in called:
        if waits or not called.isdisjoint(_NEEDED):
            raise SqlError("pg_terminate_backend needs a statement of its own, with no parameters")
        return statement._replace(bind=None, terminates=query.victims)
    if waits:
        return statement
    statement, run = statement.bound(()), query.run
    return statement._replace(
        note=statement.note or run.note, foreign=statement.foreign or run.foreign
    )


def _do(node: pg.DoStmt, block: Statement, sampled: bool) -> Statement:
    """A block with no variables and no branches is its statements. Drivers LISTEN that way."""
    given = {each.def_elem.defname: literal(each.def_elem.arg) or "" for each in node.args}
    body = given.get("as", "")
    parts = _straight_line(body, sampled) if given.get("language", "plpgsql") == "plpgsql" else None
    if parts is None:
        if hidden := HIDDEN.search(body):
            return block._replace(unread=f"cannot follow the {hidden[0]} inside DO")
        if called := _CALLS.search(body):
            return block._replace(note=f"The model ignores a call of {called[0]} inside DO.")
        return block
    parts = parts[: next((i + 1 for i, each in enumerate(parts) if each.error), None)]
    estimates = [each.estimate for each in parts if each.estimate]
    whole = Evaluation(
        tuple(n for each in parts for n in each.notify),
        parts[-1].error if parts else None,
        sum(each.sleep for each in parts),
        any(each.usage for each in parts),
        tuple(assignment for each in parts for assignment in each.sets),
        (sum(e[0] for e in estimates), sum(e[1] for e in estimates)) if estimates else None,
    )
    return block._replace(
        **whole._asdict(),
        actions=tuple((each.kind, each.name) for each in parts if "LISTEN" in each.kind),
        opaque=any(each.opaque for each in parts),
        writes=any(each.writes for each in parts),
        runs_code=any(each.runs_code for each in parts),
        foreign=any(each.foreign for each in parts),
        assumed=block.text if any(each.assumed for each in parts) else "",
        note=next((each.note for each in parts if each.note), ""),
    )


def _straight_line(body: str, sampled: bool) -> list[Statement] | None:
    plain = {"notify", "listen", "unlisten", "perform", "insert", "update", "delete", "merge"}
    try:
        texts = [text for _, text, _, _ in pieces(body) if text]
        if not texts or texts.pop().lower() != "end" or not texts:
            return None
        texts[0], begins = re.subn(r"(?i)^begin\s+", "", texts[0])
        bare = [masked(each) for each in texts]
        if not begins or not set(map(opaque.verb_of, bare)) <= plain:
            return None
        if any(re.search(r"(?i)\breturning\b", each) for each in bare):  # it has nowhere to go
            return None
        texts = [re.sub(r"(?i)^perform\b", "SELECT", each) for each in texts]
        parts = [read_statement(each, sampled=sampled) for each in texts]
    except OverLimit as error:
        raise OverLimit(error.cause) from None
    except SqlError:
        return None
    return None if any(each.unread or each.terminates or each.bind for each in parts) else parts


@lru_cache(maxsize=256)
def _misspelt(name: str) -> bool:
    return "." not in name and bool(get_close_matches(name, _NEEDED[:3], 1, 0.88))
