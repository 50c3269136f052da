"""What the steps of a producer and its workers are in SQL."""

from __future__ import annotations

from sim.worker.protocols import Protocol

CREATE = "CREATE TABLE race_jobs (id serial PRIMARY KEY)"
COUNT = "SELECT count(*) FROM race_jobs"
LISTEN = "LISTEN jobs"
NOTIFY = "NOTIFY jobs"
BARRIER = "NOTIFY barrier"
FETCH = (
    "DELETE FROM race_jobs WHERE id = (SELECT id FROM race_jobs ORDER BY id "
    "FOR UPDATE SKIP LOCKED LIMIT 1) RETURNING id"
)
ADVANCE_TAIL = "SELECT pg_notification_queue_usage()"
#: With a standby that does not exist, this holds a commit whose notification is in the queue.
HOLD = ("SET LOCAL synchronous_commit = on", "COMMIT")


def insert(protocol: Protocol, count: int) -> list[str]:
    job = ["INSERT INTO race_jobs DEFAULT VALUES"] + [NOTIFY] * (
        protocol.notify == "in-transaction"
    )
    return ["BEGIN", *job * count]
