"""The bug that PostgreSQL fixed in 9c83b54a9c (2020), put back into 18. It fails NoTruncatedRead.

The new tail was stored only after the truncation. A first LISTEN in between started from the old
tail, on a page that was being deleted.
"""

from dataclasses import replace

import sim


class LateTail(sim.Internals):
    publishes_tail_last = True


LATE_TAIL = replace(
    sim.protocol("pg18"),
    name="late-tail",
    rule="pg18, truncating before it moves the tail.",
    internals=LateTail(),
)
