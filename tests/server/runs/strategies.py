"""Hypothesis strategies for scripts that reach the queue's corners.

Few sessions and channels, so that they meet; a few listeners up front, so that most
notifications matter; and payloads that end at or near the end of a page.
"""

from __future__ import annotations

from typing import Any

from hypothesis import strategies as st

Move = list[str]  # steps of one session

SESSIONS = ("a", "b", "c", "d", "e")
_LONG = "w" * 62
#: An identifier as written, and the channel that it names. Some name the same one.
_CHANNELS = (
    ("x", "x"), ("y", "y"), ("z", "z"), ("X", "x"), ('"X"', "X"), ('"y"', "y"),
    ('"a ""b"', 'a "b'), ('"it\'s; --"', "it's; --"), ("ÄB", "Äb"), ('"*"', "*"),
    (f"{_LONG}ab", f"{_LONG}a"), (f"{_LONG}é", _LONG), (r'U&"\0078"', "x"), ('"{}"', "{}"),
)  # fmt: skip
_PAYLOADS = ("'1'", "'2'", "''", "'it''s'", "'€ é'", r"E'a\nb\\'", "$q$'}$q$", "'\\'")
_ERRORS = (
    'LISTEN ""', 'NOTIFY ""', "SELECT pg_notify('', 'p')", "SELECT pg_notify(NULL, 'p')",
    f"SELECT pg_notify('{_LONG}ab', 'p')", "SELECT pg_notify('x', repeat('p', 8000))",
    "SELECT pg_notify('x', repeat('€', 2667))", "RELEASE nowhere", "ROLLBACK TO nowhere",
)  # fmt: skip
_OTHERS = (
    "INSERT INTO jobs DEFAULT VALUES", "SELECT * FROM jobs", "DISCARD ALL", "BEGIN READ ONLY",
    "COMMIT AND CHAIN", "ROLLBACK AND CHAIN", "START TRANSACTION", "END", "ABORT",
    "SELECT pg_notify('x', NULL)", "SET synchronous_commit = off",
    "SELECT pg_notify('y', 'u'), pg_notification_queue_usage()",
)  # fmt: skip


def _weighted(*choices: tuple[int, st.SearchStrategy[Any]]) -> st.SearchStrategy[Any]:
    spread = [strategy for weight, strategy in choices for _ in range(weight)]
    return st.integers(0, len(spread) - 1).flatmap(spread.__getitem__)


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


_channels = _weighted((3, st.sampled_from(_CHANNELS[:3])), (1, st.sampled_from(_CHANNELS)))
_identifiers = _channels.map(lambda channel: channel[0])
_names = _channels.map(lambda channel: _literal(channel[1]))
# With a one-letter channel, 2029 and 4077 bytes make entries that tile a page exactly.
_sizes = st.one_of(
    st.integers(7950, 7999),
    st.sampled_from((2029, 4077)).flatmap(lambda size: st.integers(size - 24, size + 4)),
    st.integers(0, 220),
    st.integers(0, 7999),
)
_listen = _identifiers.map("LISTEN {}".format)
_unlisten = (_identifiers | st.just("*")).map("UNLISTEN {}".format)
_savepoint = st.builds(
    "{} {}".format,
    st.sampled_from(("SAVEPOINT", "SAVEPOINT", "ROLLBACK TO", "RELEASE")),
    st.sampled_from(("s", "S", "t")),
)


def _series(rows: st.SearchStrategy[int], sizes: st.SearchStrategy[int]) -> st.SearchStrategy[str]:
    sql = "SELECT pg_notify({}, rpad(i::text, {}, '.')) FROM generate_series(1, {}) AS i"
    return st.builds(sql.format, _names, sizes, rows)


_notify = _weighted(
    (3, st.builds("NOTIFY {}, {}".format, _identifiers, st.sampled_from(_PAYLOADS))),
    (1, _identifiers.map("NOTIFY {}".format)),
    (4, st.builds("SELECT pg_notify({}, repeat('p', {}))".format, _names, _sizes)),
    (2, _series(st.integers(2, 20), _sizes)),  # past 16, async.c de-duplicates by hash
)
# A page a row: past a segment's end, or to around the end of a small queue.
_flood = _series(st.sampled_from((30, 33, 60, 62, 63, 64, 65, 70)), st.integers(7000, 7999))
_usage = st.just("SELECT pg_notification_queue_usage()")
_statement = _weighted(
    (8, _notify),
    (3, _listen),
    (2, _unlisten),
    (3, _usage),
    (1, st.sampled_from(_ERRORS)),
    (1, st.sampled_from(_OTHERS)),
)
_end = st.sampled_from(("COMMIT", "COMMIT", "COMMIT", "ROLLBACK"))


def _nested(before: Move, inside: Move, end: str, after: Move) -> Move:
    return ["BEGIN", *before, "SAVEPOINT s", *inside, end, *after, "COMMIT"]


_few = st.lists(_statement, max_size=3)
_moves = _weighted(
    (16, _statement.map(lambda sql: [sql])),
    (2, st.just(["BEGIN"])),  # a stalled listener, or a transaction that others overtake
    (3, _end.map(lambda sql: [sql])),
    (1, _savepoint.map(lambda sql: [sql])),
    (2, _flood.map(lambda sql: [sql])),
    (1, st.just(["\\q"])),
    (2, st.builds(lambda body, end: ["BEGIN", *body, end], _few, _end)),
    (2, st.builds(_nested, _few, _few, st.sampled_from(("ROLLBACK TO s", "RELEASE s")), _few)),
)


@st.composite
def scripts(draw: st.DrawFn, *, small_queue: bool) -> dict[str, Any]:
    """A scenario as a dict. `small_queue` if the server has max_notify_queue_pages."""
    session = st.sampled_from(SESSIONS)
    scenario: dict[str, Any] = {}
    if small_queue and draw(st.booleans()):
        scenario["settings"] = {"max_notify_queue_pages": draw(st.integers(64, 66))}
    moves = draw(
        st.lists(st.tuples(session, _listen.map(lambda sql: [sql])), min_size=2, max_size=8)
    )
    # In chunks, as Hypothesis keeps any one list short; their number can shrink to one.
    for _ in range(draw(st.sampled_from((1, 3, 4, 5, 6)))):
        moves += draw(st.lists(st.tuples(session, _moves), min_size=4, max_size=20))
    script = [{name: sql} for name, move in moves for sql in move]
    used = sorted({name for name, _ in moves})
    elsewhere = st.dictionaries(st.sampled_from(used), st.sampled_from(("db2", "db3")), max_size=2)
    if databases := draw(elsewhere):
        scenario["databases"] = databases
    return scenario | {"script": script}
