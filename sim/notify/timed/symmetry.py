"""A shortcut: one process stands for several symmetric listeners.

A broadcast wakes every listener, and those that want nothing all do the same. So only the first of
a few neighbours runs its LISTENs, and its process gets their `weight`. The machine makes only its
usual moves, with fewer listeners.

That is sound while nobody notifies their channels and each broadcast ends before the next begins.
Where broadcasts overlap, how many signals merge hangs on the turn of each single listener.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sim.engine.kernel import Process
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Transaction
from sim.sql import statement as kinds
from sim.sql.statement import Statement

#: At least so many processes are left for each core, so that one of them holds up others little.
_PER_CORE = 16
#: Next to either end of a group, where others' turns come, weights rise by one in so many.
_RAMP = 4
#: A group too small for such weights gains little, and its ends are too much of it.
_WORTHWHILE = 12
#: More cores keep up with a notifier's signals, and then each single wakeup decides its turns.
_MOST_CORES = 4
#: A longer name may have been cut, which is reported whether or not it is notified.
_LONGEST_NAME = kinds.MAX_CHANNEL - 4


class NotSymmetric(Exception):
    """The run has to start again, with a process for each listener."""


class SymmetricListeners:
    def __init__(self) -> None:
        #: The backends that others stand for, which the machine does not know as listeners.
        self.absent: set[Process] = set()
        self._present: list[Process] = []
        self._channels: set[str] = set()  # in lower case, as a near miss is reported too

    def merge(self, setups: Mapping[Process, Sequence[Statement]], cores: int) -> None:
        """The backends of one group that only waits, in order, with what each is to run first."""
        processes, most = list(setups), len(setups) // (_PER_CORE * cores)
        if most < _WORTHWHILE or cores > _MOST_CORES or not _only_listen(list(setups.values())):
            return
        self._channels |= {each.name.lower() for setup in setups.values() for each in setup}
        for start, weight in _weights(len(processes), most):
            if weight > 1:
                processes[start].weight = weight
                self._present.append(processes[start])
                self.absent.update(processes[start + 1 : start + weight])

    def check(self, m: Machine, txn: Transaction) -> None:
        """Its notifier has chosen whom to signal."""
        if self.absent and (
            len(m.signalling) > 1
            or not all(each.asleep for each in self._present)
            or any(each.channel.lower() in self._channels for each in txn.notify)
        ):
            raise NotSymmetric


def _weights(count: int, most: int) -> Iterator[tuple[int, int]]:
    start = 0
    while start < count:
        weight = min(most, 1 + start // _RAMP, 1 + (count - start - 1) // (_RAMP + 1))
        yield start, weight
        start += weight


def _only_listen(setups: Sequence[Sequence[Statement]]) -> bool:
    """And each on as many channels, since that sets the cost of a read."""
    counts = {len({each.name for each in setup}) for setup in setups}
    return (
        counts != {0}
        and len(counts) == 1
        and all(
            each.kind == kinds.LISTEN and not each.error and kinds.length(each.name) < _LONGEST_NAME
            for setup in setups
            for each in setup
        )
    )
