"""The known faults of PostgreSQL, by name. `machine/causes.py` recognises each in the model."""

from __future__ import annotations

from typing import Final, NamedTuple

FIRST_LISTEN: Final = "first-listen"
FULL_QUEUE: Final = "full-queue"
FAILED_READ: Final = "failed-read"
STAGED_LISTEN: Final = "staged-listen"
STUCK_ADVANCING: Final = "stuck-advancing"


class Fault(NamedTuple):
    #: Where it is known, to follow "a known fault of".
    of: str
    #: The condition that identifies it. A failure that does not meet it is another fault.
    cause: str

    def __str__(self) -> str:
        return f"a known fault of {self.of}: {self.cause}"


FAULTS = {
    FIRST_LISTEN: Fault(
        "released PostgreSQL",
        "another backend moved the tail past an uncommitted entry while its database had no "
        "listener, and a first LISTEN then started there",
    ),
    FULL_QUEUE: Fault(
        "released PostgreSQL",
        "a NOTIFY that finds the queue full neither moves the tail nor wakes the idle listener "
        "that holds it",
    ),
    FAILED_READ: Fault(
        "released PostgreSQL",
        "a read failed with an error, and nothing for that listener has been announced since the "
        "read began",
    ),
    STAGED_LISTEN: Fault(
        "commit 282b1cde9d, fixed in 0f24332aeb",
        "a notifier passed over a session whose LISTEN had committed but was not yet applied",
    ),
    STUCK_ADVANCING: Fault(
        "commit 282b1cde9d, fixed in 871dee0ccb",
        "a read failed with an error and left isAdvancing set, so notifiers pass the listener over",
    ),
}
