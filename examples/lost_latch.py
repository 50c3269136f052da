"""The bug that PostgreSQL fixed in 2ddb9149d1 (2018), put back into 18. It fails NoStranded.

An idle backend looked at its interrupt flag only when its latch woke it. A signal that came
during a transaction used the latch up, so the backend slept on once that transaction had ended.
"""

from dataclasses import replace

import sim


class LostLatch(sim.Internals):
    has_latch = True

    def notices(self, backend):
        return not backend.latch_reset


LOST_LATCH = replace(
    sim.protocol("pg18"),
    name="lost-latch",
    rule="pg18 with a backend that goes to sleep without looking at its interrupt flag.",
    internals=LostLatch(),
)
