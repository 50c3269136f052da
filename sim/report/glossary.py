"""The words of an operator's pages, for a reader who has never seen async.c."""

from __future__ import annotations

from sim.report.markup import Markup, prose, terms

WRITER_LOCK = (
    "The writer lock",
    "A commit that notifies takes one lock for the whole server, and holds it until its WAL is on "
    'disk. So such commits flush one at a time. The log calls it a lock on "database 0".',
)
WAKEUP = (
    "A needless wakeup",
    "Up to PostgreSQL 18, each commit that notifies wakes every listening session of its "
    "database, whatever its channels. PostgreSQL 19 wakes those that listen on the channel.",
)
QUEUE = (
    "The queue",
    "Notifications stay in one queue until every listener has read them. A listener reads nothing "
    "while it is in a transaction. Once the queue is full, every commit that notifies fails.",
)
BATCH = (
    "A batch",
    "Writers do not notify in their own transactions. One session sends for them all a few "
    "milliseconds later, in one commit. A crash in between loses those notifications, so "
    "listeners must also poll.",
)
SPEED = (
    "Speed",
    "How many times the scenario's traffic. The number of sessions stays the same. `pg18` stands "
    "for PostgreSQL 14 to 18, and `pg19` for 19.",
)


def explained(*words: tuple[str, str]) -> Markup:
    return terms((word, prose(meaning)) for word, meaning in words)
