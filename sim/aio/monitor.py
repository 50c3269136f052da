"""The I/O worker queue's properties. The monitor knows no protocol."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable

from sim.base.text import some

PROPERTIES = {
    "ExactlyOnce": "No I/O is performed twice, and none is dropped.",
    "NoStranded": "When all is quiet, the ring is empty.",
}


class Monitor:
    def __init__(self, report: Callable[[str, str, str], None]) -> None:
        self._report = report
        self._owed: set[int] = set()
        self._repeats: Counter[int] = Counter()

    def submitted(self, ios: Iterable[int]) -> None:
        self._owed.update(ios)

    def performed(self, process: str, io: int) -> None:
        if io in self._owed:
            self._owed.remove(io)
        else:
            self._repeats[io] += 1
            self._report("ExactlyOnce", process, f"{process} performs I/O {io} a second time")

    def quiet(self, process: str, ring: Collection[int]) -> None:
        if ring:
            said = f"every worker sleeps and no wakeup is coming, yet I/O {some(ring)} is queued"
            self._report("NoStranded", process, said)
        if lost := sorted(self._owed.difference(ring)):
            said = f"all is quiet, and I/O {some(lost)} is neither performed nor queued"
            self._report("ExactlyOnce", process, said)

    def times_performed(self, io: int) -> int:
        return (io not in self._owed) + self._repeats[io]
