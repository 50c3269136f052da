"""How much a piece of SQL notifies, and the limits on that."""

from __future__ import annotations

from math import ceil
from typing import NamedTuple

from sim.sql.lexer import OverLimit
from sim.sql.statement import ENTRY_HEADER, Statement

MAX_NOTIFICATIONS = 2_000_000
MAX_BYTES = 512 << 20


class Weight(NamedTuple):
    notifications: int = 0
    bytes: int = 0  # of their entries
    estimated: bool = False  # from a sample of some query's rows

    @classmethod
    def of(cls, statement: Statement) -> Weight:
        notify = statement.notify
        count, size = statement.estimate or (len(notify), sum(each.size for each in notify))
        for each in statement.effect.notify if statement.effect else ():
            count += ceil(each.times)
            size += ceil(each.times) * (ENTRY_HEADER + each.bytes)
        return cls(count, size, statement.estimate is not None)

    def plus(self, other: Weight, times: int = 1) -> Weight:
        """Raises OverLimit."""
        count, size = self[0] + other[0] * times, self[1] + other[1] * times
        if count > MAX_NOTIFICATIONS:
            raise OverLimit(f"over the limit of {MAX_NOTIFICATIONS:,} notifications")
        if size > MAX_BYTES:
            raise OverLimit(f"over the limit of {MAX_BYTES >> 20} MiB of notifications")
        return Weight(count, size, self.estimated or other.estimated)
