from dataclasses import replace

import sim


class Throttle(sim.IsAdvancing):
    """Wrong: a sleeper that has already read twice is not signalled again."""

    def begin_read(self, m, slot):
        reads = getattr(m, "laggards", {})
        m.laggards = reads | {slot.name: min(2, reads.get(slot.name, 0) + 1)}
        return super().begin_read(m, slot)

    def choose(self, m, interested, batch):
        reads = getattr(m, "laggards", {})
        chosen = super().choose(m, interested, batch)
        return [s for s in chosen if s.is_advancing or reads.get(s.name, 0) < 2]


P = replace(sim.protocol("pg19"), name="mine", positions=Throttle())
