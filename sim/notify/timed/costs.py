"""What things cost on one machine. The same costs serve every protocol and every workload."""

from __future__ import annotations

from dataclasses import dataclass, field, fields

from sim.notify.machine import steps

#: The fixed cost of a step that `Costs.step` does not name.
ANY_STEP = 100


@dataclass(frozen=True)
class Costs:
    """Nanoseconds. The defaults are assumed, for a Linux server of today with an SSD."""

    # The scheduler; see Hardware.
    context_switch: float = 1_000
    cache_refill: float = 2_000
    memory_refill: float = 10_000
    switch_lock: float = 0
    wake_call: float = 1_000
    idle_exit: float = 3_000
    deep_idle_exit: float = 0
    timeslice: float = 3_000_000
    # Signals.
    signal: float = 1_000  # kill(), whatever the target is doing
    signal_handler: float = 1_000  # for the target; signals that it has not yet taken merge
    signal_crowding: float = 20  # more, for each of the two, per other busy core
    signal_handoff: float = 200  # more for each that is spinning on the same target
    # Client and server.
    client: float = 3_000  # to send a statement and take its reply
    client_read: float = 2_000  # to read what notifications have arrived
    client_entry: float = 200  # and for each of them
    python_client: float = 30_000  # these three stand in for the three above under --server
    python_client_read: float = 6_000
    python_client_entry: float = 2_000
    socket_write: float = 1_000
    connect: float = 2_000_000
    statement: float = 4_000  # to receive, parse and run the simplest one
    query: float = 30_000  # more for one that reads or writes a table
    wal_write: float = 10_000  # on the CPU, for each flush
    wal_flush: float = 1_000_000  # off the CPU
    wal_read: float = 20_000  # to fetch one record, for a protocol whose payloads are in the WAL
    lock_queue: float = 1_000  # to join a lock's queue, and again to leave a heavyweight one's
    # Per item.
    notification: float = 200  # Async_Notify
    entry: float = 30  # written or examined
    delivery: float = 100  # NotifyMyFrontEnd
    byte: float = 0.1  # written or delivered
    slot_visit: float = 4
    waiter_visit: float = 10  # ProcLockWakeup looks at all that wait for the writer lock
    list_compare: float = 3
    hash_lookup: float = 30
    channel_change: float = 200
    slru_miss: float = 10_000  # a page read from its file, or evicted to it
    #: The fixed part of each step.
    step: dict[str, float] = field(
        default_factory=lambda: {
            steps.REGISTER: 200,
            steps.STAGE_LISTEN: 200,
            steps.TAKE_WRITER_LOCK: 300,
            steps.APPEND_PAGE: 200,
            steps.ABORT: 5_000,
            steps.MARK_ABORTED: 200,
            steps.LOG_PAYLOADS: 500,
            steps.COMMIT: 700,
            steps.RELEASE_WRITER_LOCK: 300,
            steps.APPLY_LISTENS: 100,
            steps.APPEND_COMMITTED: 200,
            steps.CHOOSE_TARGETS: 100,
            steps.SEND_SIGNAL: 20,
            steps.ADVANCE_TAIL: 200,
            steps.TRUNCATE: 50_000,
            steps.WAKE: 1_500,
            steps.BEGIN_READ: 50,
            steps.TAKE_SNAPSHOT: 200,
            steps.READ_PAGE: 200,
            steps.READ_ENTRY: 50,
            steps.REWIND_POS: 50,
            steps.END_READ: 50,
            steps.GO_IDLE: 20,
        }
    )

    def flat(self) -> dict[str, float]:
        """Under the names that a profile file uses."""
        return {name: getattr(self, name) for name in _PLAIN} | self.step

    def changed(self, changes: dict[str, float]) -> Costs:
        values = self.flat() | changes
        plain = {name: values.pop(name) for name in _PLAIN}
        return Costs(**plain, step=values)


_PLAIN = [each.name for each in fields(Costs) if each.name != "step"]
NAMES = tuple(Costs().flat())
ON_CPU = tuple(name for name in NAMES if name not in ("timeslice", "wal_flush"))
