"""The counters that Linux keeps of a server's processes, when we run on the same host.

They give what SQL cannot: the cores, what each process costs, which idle backends are woken,
and whether a listener's client leaves its notifications unread. Nothing is traced.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import islice
from math import ceil
from pathlib import Path

import psutil

from sim.live.samples import Activity, Host, Usage
from sim.live.sockets import ClientSocket, Sockets, owners

_SAME_AGE = 2  # seconds
_MOST_THREADS = 64
_IN_TURN = 6  # sockets at a time


class LocalHost:
    def __init__(self, postmaster: psutil.Process, port: int) -> None:
        self._postmaster, self._port = postmaster, port
        self._cpus: list[int] = postmaster.cpu_affinity()
        self.seen = Host(min(len(self._cpus), _quota(postmaster.pid)), os.getpid())
        self._clients: dict[int, ClientSocket | None] = {}
        self._turns: deque[int] = deque()
        self._sockets: Sockets | None = None
        with suppress(OSError):
            self._sockets = Sockets()

    @classmethod
    def of(cls, backend: int, age: float, port: int) -> LocalHost | None:
        """If the process of that number here is that backend, which began `age` seconds ago."""
        if sys.platform != "linux":
            return None
        with suppress(OSError, psutil.Error):
            began = int(_stat(f"/proc/{backend}")[19]) / os.sysconf("SC_CLK_TCK")
            here = time.clock_gettime(time.CLOCK_BOOTTIME) - began
            process = psutil.Process(backend)
            if abs(here - age) < _SAME_AGE and process.name().startswith("post"):
                return cls(process.parent(), port) if _usage(backend).runs else None
        return None

    def close(self) -> None:
        if self._sockets:
            self._sockets.close()

    def find_clients(self, sessions: Mapping[int, Activity]) -> None:
        """Of the sessions that are new to us."""
        new: dict[int, ClientSocket] = {}
        for pid in sessions.keys() - self._clients.keys() if self._sockets else ():
            self._clients[pid] = None
            with suppress(OSError, ValueError):
                if found := self._socket_of(sessions[pid]):
                    self._clients[pid] = new[pid] = found
        if new:
            others = set(psutil.pids()) - self.seen.server - sessions.keys()
            owner = owners({each.inode for each in new.values()}, others)
            self.seen.clients |= {p: owner[e.inode] for p, e in new.items() if e.inode in owner}
        known = sessions.keys() & self.seen.clients
        self._turns = deque(sorted(known, key=self.seen.looks.__getitem__))

    def _socket_of(self, session: Activity) -> ClientSocket | None:
        assert self._sockets
        if session.address:
            return self._sockets.tcp(session.address, session.port, self._port)
        return self._sockets.unix(session.pid)

    def usage(self, backends: Collection[int]) -> dict[int, Usage]:
        """Of the server's processes, and of the clients on this host."""
        pid = self._postmaster.pid
        self.seen.server |= {pid, *backends}
        with suppress(OSError):
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            self.seen.server |= set(map(int, children))
        found = self.of_backends(self.seen.server)
        self.seen.server &= {*found, *self._clients}
        for each in set(self.seen.clients.values()):
            with suppress(psutil.Error):
                times = psutil.Process(each).cpu_times()  # of all its threads
                found[each] = Usage(times.user + times.system, 0)
        return found

    def of_backends(self, pids: Collection[int]) -> dict[int, Usage]:
        found = {}
        for each in pids:
            with suppress(OSError):
                found[each] = _usage(each)
        return found

    def busy(self) -> float:
        """Seconds, over the cores that the server may use. Idle time is the exact one."""
        times = psutil.cpu_times(percpu=True)
        cores = [times[each] for each in self._cpus if each < len(times)]
        return float(sum(time.monotonic() - each.idle - each.iowait for each in cores))

    def look_at_clients(self) -> None:
        """At the next in turn, and at the one that lags most, so that a lone one is well timed."""
        seen = self.seen
        chosen = set(islice(self._turns, _IN_TURN))
        self._turns.rotate(-_IN_TURN)
        if seen.unread:
            chosen.add(max(seen.unread, key=lambda each: seen.unread[each] / seen.looks[each]))
        for backend in chosen:
            self._look_at_client(backend)

    def _look_at_client(self, backend: int) -> None:
        """Data that waits while the client sleeps shows that it is waiting for something else."""
        socket, client = self._clients.get(backend), self.seen.clients.get(backend)
        if not (self._sockets and socket and client):
            return
        with suppress(OSError):
            before = self._sockets.unread(socket)
            waits = before and _asleep(client) and self._sockets.unread(socket) >= before
            self.seen.looks[backend] += 1
            if waits:
                self.seen.unread[backend] += 1


def _usage(pid: int) -> Usage:
    with open(f"/proc/{pid}/schedstat", "rb", buffering=0) as file:
        ran, _, runs = file.read(100).split()
    return Usage(int(ran) / 1e9, int(runs))


def _stat(folder: str) -> list[bytes]:
    """The fields after the name, which may hold anything."""
    with open(f"{folder}/stat", "rb", buffering=0) as file:
        return file.read(2048).rpartition(b")")[2].split()


def _asleep(pid: int) -> bool:
    ours = str(threading.get_native_id())
    threads = [each for each in os.listdir(f"/proc/{pid}/task") if each != ours]
    return all(_stat(f"/proc/{pid}/task/{each}")[0] != b"R" for each in threads[:_MOST_THREADS])


def _quota(pid: int) -> int:
    """The cores that its cgroup, or one above it, allows."""
    least = sys.maxsize
    with suppress(OSError):
        own = Path(Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::/")[2].strip())
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):
                quota, period = Path("/sys/fs/cgroup", group, "cpu.max").read_text().split()
                least = min(least, ceil(int(quota) / int(period)))
    return least
