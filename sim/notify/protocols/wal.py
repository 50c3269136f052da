"""The proposal to drop the writer lock by appending after the commit."""

from sim.notify.protocols.protocol import Protocol

WAL = Protocol(
    name="wal",
    rule="pg18 with no writer lock: payloads go to the WAL, and the append follows the commit.",
    source="the design of the patch at 92d9df8626, whose build delivers wrongly",
    evidence="reconstructed",
    append_at="after-commit",
    writer_lock="none",
)
