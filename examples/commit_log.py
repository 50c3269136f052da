"""The bug that PostgreSQL fixed in 7bae0284ee (2014), put back into 18. It fails OnlyCommitted.

A reader asked the commit log alone, which says "committed" a moment before new snapshots do. A
client could get a notification, query at once, and not see the rows that it announced.
"""

from dataclasses import replace

import sim


class CommitLog(sim.Internals):
    has_commit_log = True

    def stops_for(self, m, reader):
        return {txn for txn in m.running if not txn.recorded}


COMMIT_LOG = replace(
    sim.protocol("pg18"),
    name="commit-log",
    rule="pg18 with a reader that asks the commit log whether a transaction still runs.",
    internals=CommitLog(),
)
