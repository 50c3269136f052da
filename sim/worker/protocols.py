"""What a worker and its producer do, and what five job queues do."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

from sim.core.protocol import BaseProtocol

_S = 10**9


@dataclass(frozen=True, kw_only=True)
class Protocol(BaseProtocol):
    start: Literal["listen-fetch", "fetch-listen", "listen"] = "listen-fetch"
    #: The same, on a new connection after it lost one.
    reconnect: Literal["listen-fetch", "fetch-listen", "listen", "nothing"] = "listen-fetch"
    #: For one wakeup: fetch until nothing is left, or once.
    fetch: Literal["all", "one"] = "all"
    #: When its own flag, which a notification sets, is cleared.
    wake: Literal["clear-before", "clear-after"] = "clear-before"
    notify: Literal["in-transaction", "after-commit"] = "in-transaction"
    #: What stands between the listening connection and the server.
    pool: Literal["none", "session", "transaction"] = "none"
    #: Whether it notices a connection that has died in silence.
    heartbeat: bool = True
    #: `released` has the lost first LISTEN.
    server: Literal["released", "ideal"] = "released"
    #: Whether it sends a NOTIFY of its own after each LISTEN. That takes the writer lock, and so
    #: waits for any commit whose notification the LISTEN has missed.
    barrier: bool = False
    #: It also fetches after so long without a fetch; 0 for never. No verdict depends on this.
    poll: int = field(default=0, metadata={"unit": "ns"})


WORKER = Protocol(
    name="worker",
    rule="LISTEN, then fetch until nothing is left; the same after a notification or a reconnect.",
    source="the Notes of PostgreSQL's LISTEN page",
)

# A worker that starts its listener and its first fetch side by side may fetch first.
_LIBRARY = replace(WORKER, evidence="reconstructed")
PROTOCOLS = (
    WORKER,
    replace(
        _LIBRARY,
        name="procrastinate",
        rule="procrastinate 3.10.0: starts both at once, and clears its event after each fetch.",
        source="worker.py and psycopg_connector.py of procrastinate 3.10.0",
        start="fetch-listen",
        reconnect="listen",
        wake="clear-after",
        poll=5 * _S,
    ),
    replace(
        _LIBRARY,
        name="pgqueuer",
        rule="pgqueuer 1.6.0: one connection, whose loss ends the worker at its next poll.",
        source="QueueManager.run of pgqueuer 1.6.0, restarted when it ends",
        heartbeat=False,
        poll=30 * _S,
    ),
    replace(
        _LIBRARY,
        name="graphile-worker",
        rule="graphile-worker 0.17.3: starts both at once, and reconnects on an error.",
        source="main.js and worker.js of graphile-worker 0.17.3",
        start="fetch-listen",
        reconnect="listen",
        heartbeat=False,
        poll=2 * _S,
    ),
    replace(
        _LIBRARY,
        name="river",
        rule="river 0.43.0: listens and then fetches, and pings its listening connection.",
        source="producer.go and notifier.go of river 0.43.0",
        reconnect="listen",
        poll=1 * _S,
    ),
    replace(
        _LIBRARY,
        name="good_job",
        rule="good_job 4.19.2: starts both at once; NOTIFY is a statement after the INSERT.",
        source="notifier.rb, capsule.rb and adapter.rb of good_job 4.19.2",
        start="fetch-listen",
        reconnect="listen",
        notify="after-commit",
        poll=10 * _S,
    ),
)
