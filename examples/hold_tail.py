"""A fix for the lost first LISTEN. See docs/findings/first-listen.md."""

from dataclasses import replace

import sim


class HoldTail(sim.Positions):
    """The tail stops before the entries of a transaction that is still running."""

    def tail_limit(self, m) -> int:
        return min((txn.before for txn in m.running), default=m.head)


HOLD_TAIL = replace(
    sim.protocol("pg18"),
    name="hold-tail",
    rule="pg18, and the tail never passes an uncommitted entry.",
    positions=HoldTail(),
)
