"""wakeupPending stays set through the read and is cleared at its end, with no second look."""

from dataclasses import replace

import sim


class Late(sim.IsAdvancing):
    def begin_read(self, m, slot):
        pos = super().begin_read(m, slot)
        slot.wakeup_pending = pos != m.head
        return pos

    def end_read(self, slot, cursor):
        super().end_read(slot, cursor)
        slot.wakeup_pending = False


LATE = replace(sim.protocol("pg19"), name="mine", positions=Late())
