"""The queue's head, tail and positions, read from shared memory with no debug information."""

from __future__ import annotations

import struct
from collections.abc import Mapping

from sim.base.errors import NoVerdict
from sim.core.trace import Frame
from sim.server.stepping.schedule import PAGE
from sim.server.stepping.tracer import Memory

ALLOCATIONS = "SELECT name, off, size FROM pg_shmem_allocations WHERE name IS NOT NULL"
_CONTROL, _PROC_HEADER = "Async Queue Control", "Proc Header"
_LOCK_STATE, _HOLDERS = 4, 0x1FFFFFF  # LWLock.state, and its bits that count holders


class Queue:
    """AsyncQueueControl. A position is one integer, as on the step machine."""

    def __init__(self, memory: Memory, allocations: list[list[str]], major: int) -> None:
        where = {name: (int(offset), int(size)) for name, offset, size in allocations if offset}
        if missing := {_CONTROL, _PROC_HEADER} - where.keys():
            raise NoVerdict(
                f"the server's shared memory has no {min(missing)!r}; "
                "stepping finds the queue by that name, so undo any renaming"
            )
        self._memory = memory
        segment = memory.number(memory.address("ProcGlobal")) - where[_PROC_HEADER][0]
        self._address, self._size = segment + where[_CONTROL][0], where[_CONTROL][1]
        # Page numbers have 64 bits since 17.
        self._position = struct.Struct("qi4x" if major >= 17 else "ii")
        self._pos_in_slot = 16 if major >= 17 else 12

    @staticmethod
    def key(pid: int, database: int) -> bytes:
        """How a listener's slot starts. Found by this, it may have any fields after pos."""
        return struct.pack("iI", pid, database)

    def registered(self, key: bytes) -> bool:
        return key in self._read()

    def held(self, lock: int) -> bool:
        return bool(self._memory.number(lock + _LOCK_STATE, 4) & _HOLDERS)

    def head(self) -> int:
        return self._at(self._read(), 0)

    def state(self, keys: Mapping[str, bytes], origin: int) -> Frame:
        """Positions counted from `origin`, with a slot for each listener among `keys`."""
        raw = self._read()
        return {
            "head": self._at(raw, 0) - origin,
            "tail": self._at(raw, self._position.size) - origin,
            "slots": {
                name: {"pos": self._at(raw, slot + self._pos_in_slot) - origin}
                for name, key in keys.items()
                if (slot := raw.find(key)) >= 0
            },
        }

    def _read(self) -> bytes:
        # It comes up short once the backend that we read through has gone, as in a crash.
        return self._memory.read(self._address, self._size).ljust(self._size, b"\0")

    def _at(self, raw: bytes, offset: int) -> int:
        page, within = self._position.unpack_from(raw, offset)
        return int(page * PAGE + within)
