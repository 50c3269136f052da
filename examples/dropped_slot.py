"""The bug that PostgreSQL fixed in cd89965aab (2013), put back into 18. It fails NoStranded.

UNLISTEN of the last channel unregistered at once. A LISTEN later in the same transaction had
counted on that slot, so the session ended up with a channel and was never signalled.
"""

from dataclasses import replace

import sim


class DroppedSlot(sim.Internals):
    def drops_slot(self, backend, txn):
        channels = set(backend.channels)
        for verb, channel in txn.in_order():
            if verb == "LISTEN":
                channels.add(channel)
            elif verb == "UNLISTEN *" or channels <= {channel}:
                return True
            else:
                channels.discard(channel)
        return False

    def invariants(self, m):
        """What an assert-enabled build would have tripped over."""
        return {"ListenerHasSlot": all(b.registered for b in m.backends.values() if b.channels)}


DROPPED_SLOT = replace(
    sim.protocol("pg18"),
    name="dropped-slot",
    rule="pg18, unregistering as soon as an UNLISTEN leaves no channel.",
    internals=DroppedSlot(),
)
