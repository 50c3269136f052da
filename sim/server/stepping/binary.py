"""Where a server's executable calls the functions that we pause at.

Only the dynamic symbol table is read, which stripping keeps since extensions link against it.
"""

from __future__ import annotations

import functools
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim.base.errors import NoVerdict

#: A backend can be paused before a call of any of these.
FUNCTIONS = (
    "LWLockAcquire", "PreCommit_Notify", "LockSharedObject",
    "PreCommit_CheckForSerializationFailure", "ProcArrayEndTransaction", "ProcReleaseLocks",
    "AtCommit_Notify", "AtAbort_Notify", "SendProcSignal", "SimpleLruTruncate",
    "ProcessNotifyInterrupt", "GetLatestSnapshot", "SimpleLruReadPage_ReadOnly",
)  # fmt: skip
#: How a build with a shared map of channels enters one.
STAGING = ("dshash_find_or_insert", "dshash_find_or_insert_extended")
#: Offsets in MainLWLockArray of NotifyQueueLock and NotifyQueueTailLock, the same since 13.
QUEUE_LOCK, TAIL_LOCK = 27 * 128, 47 * 128
#: It starts the postmaster and never returns, so in a backend its code is free for our stubs.
SPARE = "PostmasterMain"
#: It takes no argument and raises an ERROR.
RAISE = "float_overflow_error"
RAISED = "22003"
_REQUIRED = (*FUNCTIONS, SPARE, RAISE, "MainLWLockArray", "ProcGlobal")
_OPTIONAL = (*STAGING, "notifyInterruptPending")
_CALL, _JUMP, _TRAP = 0xE8, 0xE9, b"\xcc"


@dataclass(frozen=True)
class Binary:
    """Addresses are the file's own, before the loader moves it."""

    entry: int
    symbols: dict[str, int]
    #: By function, where each call's or tail call's 32-bit displacement is.
    calls: dict[str, list[int]]

    def patches(self, locks: tuple[int, int]) -> tuple[dict[int, bytes], dict[int, str]]:
        """The bytes to write into a backend, and the function that each trap then stands for.

        Every call is led through a stub that traps and jumps on. Unlike a breakpoint on the
        function, that leaves no instruction to step over, and the stub of LWLockAcquire lets
        all but the two `locks` pass at full speed.
        """
        start = self.symbols[SPARE]
        code = b""
        patches, traps = {}, {}
        for function, sites in self.calls.items():
            for site in sites:
                patches[site] = struct.pack("<i", start + len(code) - site - 4)
            if function == "LWLockAcquire":
                # mov rax, lock; cmp rdi, rax; je trap. The same for the other, with jne past it.
                for lock, branch in zip(locks, (b"\x74\x0f", b"\x75\x01"), strict=True):
                    code += b"\x48\xb8" + struct.pack("<Q", lock) + b"\x48\x39\xc7" + branch
            code += _TRAP
            traps[start + len(code)] = function
            code += struct.pack("<Bi", _JUMP, self.symbols[function] - start - len(code) - 5)
        return patches | {start: code}, traps


@functools.cache
def read(path: Path, modified: int) -> Binary:
    """`modified` only keeps a rebuilt server out of the cache."""
    try:
        from elftools.elf.elffile import ELFFile
    except ImportError:
        raise NoVerdict(
            "stepping needs pyelftools: in a clone, pip install '.[postgres]'"
        ) from None

    with open(path, "rb") as file:
        elf: Any = ELFFile(file)
        if elf["e_machine"] != "EM_X86_64":
            raise NoVerdict(f"{path} is not built for x86-64, the one platform that stepping knows")
        table = elf.get_section_by_name(".gnu.hash") or elf.get_section_by_name(".hash")
        found = {name: table.get_symbol(name) for name in (*_REQUIRED, *_OPTIONAL) if table}
        symbols = {name: each["st_value"] for name, each in found.items() if each}
        if missing := [name for name in _REQUIRED if not symbols.get(name)]:
            raise NoVerdict(
                f"{path} does not export {', '.join(missing)}; stepping needs these under their "
                "own names, so undo any renaming, and do not make them static"
            )
        text = elf.get_section_by_name(".text")
        wanted: dict[str, int] = {f: symbols[f] for f in (*FUNCTIONS, *STAGING) if f in symbols}
        calls = _calls(text.data(), text["sh_addr"], wanted)
    if inlined := [name for name in FUNCTIONS if not calls[name]]:
        raise NoVerdict(
            f"{path} never calls {', '.join(inlined)}, so backends cannot be paused there; "
            "if it was built with link-time optimization, build it without"
        )
    return Binary(elf["e_entry"], symbols, calls)


def _calls(code: bytes, address: int, functions: dict[str, int]) -> dict[str, list[int]]:
    """No need to disassemble: other bytes do not happen to spell a jump to the very address."""
    import numpy

    data = numpy.frombuffer(code, numpy.uint8)
    sites = numpy.flatnonzero((data[:-4] == _CALL) | (data[:-4] == _JUMP)) + 1
    targets = address + sites + 4 + data[sites[:, None] + numpy.arange(4)].view("<i4")[:, 0]
    return {name: (address + sites[targets == at]).tolist() for name, at in functions.items()}
