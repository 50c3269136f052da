"""The idea of eager.py, made safe. See docs/own-design.md."""

from dataclasses import replace

import sim


class Patient(sim.IsAdvancing):
    """A notifier that comes too early leaves its range in the slot, for the late one to take."""

    def register(self, slot: sim.Slot, pos: int) -> None:
        slot.pos = pos
        slot.extra = {"gapFrom": 0, "gapTo": 0}

    def pass_over(self, slot: sim.Slot, batch: sim.Batch) -> bool:
        gap = slot.extra
        if slot.is_advancing:
            return False
        if slot.pos < batch.before:
            if gap["gapTo"] != batch.before:
                gap["gapFrom"] = batch.before
            gap["gapTo"] = batch.after
        elif slot.pos < batch.after:
            slot.pos = gap["gapTo"] if gap["gapFrom"] == batch.after else batch.after
            return False
        return batch.far_behind(slot.pos)


PATIENT = replace(
    sim.protocol("pg19"),
    name="patient",
    rule="pg19, and a notifier that is overtaken also moves listeners past its overtakers.",
    positions=Patient(),
)
