"""The savepoints of one transaction."""

from __future__ import annotations

from typing import Generic, TypeVar

from sim.sql.statement import ROLLBACK_TO, SAVEPOINT

Mark = TypeVar("Mark")


class Savepoints(list[tuple[str, Mark]], Generic[Mark]):
    """Their names, the innermost last, each with whatever its owner needs to go back to it."""

    def follow(self, kind: str, name: str, here: Mark) -> Mark | None:
        """SAVEPOINT, RELEASE or ROLLBACK TO. Returns that savepoint's mark; None if there is none.

        As in xact.c, a name means its latest use, and ROLLBACK TO keeps the savepoint itself.
        """
        if kind == SAVEPOINT:
            self.append((name, here))
            return here
        for index in reversed(range(len(self))):
            if self[index][0] == name:
                mark = self[index][1]
                del self[index + (kind == ROLLBACK_TO) :]
                return mark
        return None
