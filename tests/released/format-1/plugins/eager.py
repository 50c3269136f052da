"""A tempting change to PostgreSQL 19, and a wrong one. See docs/own-design.md."""

from dataclasses import replace

import sim


class Eager(sim.IsAdvancing):
    """Why wake an uninterested listener that has fallen behind? Just move it."""

    def pass_over(self, slot: sim.Slot, batch: sim.Batch) -> bool:
        if not slot.is_advancing and slot.pos < batch.after:
            slot.pos = batch.after
        return False


EAGER = replace(
    sim.protocol("pg19"),
    name="eager",
    rule="Move every idle, uninterested listener past the batch, wherever it stands.",
    positions=Eager(),
)
