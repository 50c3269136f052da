from dataclasses import replace

import sim


def will_see_it(slot):
    match slot:
        case sim.Slot(pc="TakeSnapshot"):
            return True
    return False


class Matched(sim.IsAdvancing):
    def choose(self, m, interested, batch):
        return [s for s in super().choose(m, interested, batch) if not will_see_it(s)]


P = replace(sim.protocol("pg19"), name="mine", positions=Matched())
