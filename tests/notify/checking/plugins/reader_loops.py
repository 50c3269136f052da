"""pg19, but a reader is not signalled: it is told to go round again when its read ends.

The slip: a failed read leaves the mark, so later NOTIFYs on the listener's channel no longer wake
it until it is a cleanup delay behind. Under pg19 the very next NOTIFY does.
Right: a regression against pg19.
"""

from dataclasses import dataclass, replace

import sim


@dataclass(frozen=True)
class Loops(sim.IsAdvancing):
    def begin_read(self, m, slot):
        start = super().begin_read(m, slot)
        slot.signal_state = "busy" if start != m.head else "idle"
        return start

    def end_read(self, slot, cursor):
        super().end_read(slot, cursor)
        if slot.signal_state == "again":
            slot.interrupt = slot.wakeup_pending = True
        slot.signal_state = "idle"

    def choose(self, m, interested, batch):
        chosen = []
        for slot in super().choose(m, interested, batch):
            if slot.signal_state == "idle" or batch.far_behind(slot.pos):
                chosen.append(slot)
            else:
                slot.signal_state = "again"
        return chosen

    def pass_over(self, slot, batch):
        if slot.signal_state != "idle" and not slot.is_advancing:
            return batch.far_behind(slot.pos)
        return super().pass_over(slot, batch)

    def register(self, slot, pos):
        super().register(slot, pos)
        slot.signal_state = "idle"


LOOPS = replace(sim.protocol("pg19"), name="loops", positions=Loops())
