"""One backend under ptrace(2). Every call must come from the thread that attached."""

from __future__ import annotations

import ctypes
import functools
import os
import platform
import signal
import struct
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from sim.base.errors import NoVerdict
from sim.server.stepping import binary

_CONT, _GETREGS, _SETREGS, _SEIZE = 7, 12, 13, 0x4206
_KILL_ON_EXIT = 1 << 20  # so that no backend stays stopped if we are killed
_RCX, _RSI, _RDI, _RIP, _REGISTERS = 11, 13, 14, 16, 27
_WALL = 0x40000000
_AT_ENTRY = 9
_NO_OPERATION = 0x90


class Call(NamedTuple):
    function: str
    first: int
    second: int
    fourth: int


def check_platform() -> None:
    if sys.platform != "linux" or platform.machine() != "x86_64":
        raise NoVerdict(
            f"stepping a server needs Linux on x86-64, and this is {platform.system()} on "
            f"{platform.machine()}; use such a machine, or a virtual one"
        )


@functools.cache
def libc() -> ctypes.CDLL:
    library = ctypes.CDLL(None, use_errno=True)
    library.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    return library


def _not_permitted(error: OSError) -> NoVerdict:
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if scope.exists() and int(scope.read_text()) > 1:
        remedy = "set kernel.yama.ptrace_scope to 1 or 0"
    elif os.geteuid() == 0:
        remedy = "run as an ordinary user, or give root the capability SYS_PTRACE"
    else:
        remedy = "allow the ptrace system call (in Docker, with --cap-add SYS_PTRACE)"
    return NoVerdict(f"not permitted to trace the server's backends ({error.strerror}); {remedy}")


class Memory:
    """The address space of a child of our own postmaster."""

    def __init__(self, pid: int, postmaster: int) -> None:
        if psutil.Process(pid).ppid() != postmaster:
            raise NoVerdict(f"process {pid} is not a backend of the server that we started")
        self.pid = pid
        self._files = ExitStack()
        try:
            program = Path(f"/proc/{pid}/exe").readlink()
            vector = dict(struct.iter_unpack("QQ", Path(f"/proc/{pid}/auxv").read_bytes()))
            self.binary = binary.read(program, program.stat().st_mtime_ns)
            self._memory = self._open("mem", os.O_RDWR)
        except PermissionError as error:
            raise _not_permitted(error) from None
        self._base: int = vector[_AT_ENTRY] - self.binary.entry

    def address(self, symbol: str) -> int:
        return self._base + self.binary.symbols[symbol]

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._memory, size, address)

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def close(self) -> None:
        self._files.close()

    def _open(self, name: str, mode: int = os.O_RDONLY) -> int:
        descriptor = os.open(f"/proc/{self.pid}/{name}", mode)
        self._files.callback(os.close, descriptor)
        return descriptor


class Tracee(Memory):
    """A backend that stops before each call of `binary.FUNCTIONS`. Attach while it is idle."""

    def __init__(self, pid: int, postmaster: int) -> None:
        super().__init__(pid, postmaster)
        #: As `os.waitstatus_to_exitcode` gives it, once the process has ended.
        self.exit_code: int | None = None
        self._registers = (ctypes.c_ulong * _REGISTERS)()
        self._stat = self._open("stat")
        locks = self.number(self.address("MainLWLockArray"))
        self.queue_lock, self.tail_lock = locks + binary.QUEUE_LOCK, locks + binary.TAIL_LOCK
        patches, self._traps = self.binary.patches((self.queue_lock, self.tail_lock))
        self._stubs_at = self.binary.symbols[binary.SPARE]
        self._stubs = patches[self._stubs_at]
        try:
            self._ptrace(_SEIZE, _KILL_ON_EXIT)
        except OSError as error:
            self.close()
            raise _not_permitted(error) from None
        try:
            for address, code in patches.items():
                os.pwrite(self._memory, code, self._base + address)
        except OSError as error:
            self.kill()
            raise _not_permitted(error) from None

    def poll(self) -> Call | None:
        """The call that the backend has just stopped at, if any. Signals are passed on."""
        pid, status = os.waitpid(self.pid, os.WNOHANG | _WALL)
        if not pid:
            return None
        if not os.WIFSTOPPED(status):
            self.exit_code = os.waitstatus_to_exitcode(status)
            return None
        registers = self._registers
        if os.WSTOPSIG(status) == signal.SIGTRAP:
            self._ptrace(_GETREGS, registers)
            if function := self._traps.get(registers[_RIP] - self._base):
                return Call(function, registers[_RDI], registers[_RSI], registers[_RCX])
        self._ptrace(_CONT, 0 if status >> 16 else os.WSTOPSIG(status))
        return None

    def resume(self, *, fail: bool = False) -> None:
        """Let the call go ahead, or have it raise an ERROR."""
        if fail:
            self._registers[_RIP] = self.address(binary.RAISE)
            self._ptrace(_SETREGS, self._registers)
        self._ptrace(_CONT)

    def set_traps(self, armed: bool) -> None:
        """Without them, the backend runs as if it were not traced, but for signals."""
        code = bytearray(self._stubs)
        for after in () if armed else self._traps:
            code[after - 1 - self._stubs_at] = _NO_OPERATION
        with suppress(OSError):  # it has gone, which shows at the next poll
            os.pwrite(self._memory, code, self._base + self._stubs_at)

    def asleep(self) -> bool:
        """Waiting for its client, a lock or a signal; not running, stopped or on the disk."""
        return self._status()[:1] == b"S"

    def cpu_seconds(self) -> float:
        user, system = self._status().split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def kill(self) -> None:
        # Until we have collected its exit status, the number cannot be another process's.
        if self.exit_code is None:
            with suppress(ChildProcessError):  # Ctrl-C came just as we had collected it
                changed, status = os.waitpid(self.pid, os.WNOHANG | _WALL)
                if not changed or os.WIFSTOPPED(status):
                    os.kill(self.pid, signal.SIGKILL)
                    while os.WIFSTOPPED(os.waitpid(self.pid, _WALL)[1]):
                        pass
            self.exit_code = -signal.SIGKILL
        self.close()

    def _status(self) -> bytes:
        return os.pread(self._stat, 256, 0).rpartition(b") ")[2]

    def _ptrace(self, request: int, data: object = 0) -> None:
        if libc().ptrace(request, self.pid, None, data) < 0:
            error = OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            # One that was killed while stopped shows at the next poll.
            if not isinstance(error, ProcessLookupError):
                raise error
