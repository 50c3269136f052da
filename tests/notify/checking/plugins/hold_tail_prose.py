"""A fix for the lost first LISTEN in which the backend's own XID does not hold the tail."""

from dataclasses import replace

import sim


class Prose(sim.Positions):
    def tail_limit(self, m):
        # A transaction that found the queue full is the one advancing the tail (it has `retried`).
        return min((t.before for t in m.running if not t.retried), default=m.head)


PROSE = replace(
    sim.protocol("pg18"),
    name="prose",
    positions=Prose(),
    when_full="advance-tail",
    on_abort="signal",
)
