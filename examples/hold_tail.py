"""The part of `pg18-fixed` that cures the lost first LISTEN, as a plugin.

See docs/findings/first-listen.md.
"""

from dataclasses import replace

import sim


class HoldTail(sim.Positions):
    """The tail stops before the newest batch, until its notifier has chosen whom to signal."""

    def tail_limit(self, m) -> int:
        return min((txn.before for txn in m.unannounced if txn.after == m.head), default=m.head)


HOLD_TAIL = replace(
    sim.protocol("pg18"),
    name="hold-tail",
    rule="pg18, and the tail never passes an uncommitted entry.",
    positions=HoldTail(),
)
