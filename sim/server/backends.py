"""Watching backends from outside, without a query that would disturb them."""

from __future__ import annotations

import os
import re
import signal
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from sim.base.errors import NoVerdict
from sim.server.cluster import Cluster

PROC = Path("/proc")
PATIENCE = 60  # seconds
SPINNING = 3  # seconds
TRACING = {"trace_notify": "on", "log_min_messages": "debug1", "log_min_error_statement": "panic"}

# The server indents the further lines of a message, so no channel name can pass for this.
_WAKEUP = re.compile(r"^(\d+) DEBUG:  ProcessIncomingNotify$", re.MULTILINE)
_STATUS = re.compile(
    rb"^State:\s+(\S).*^voluntary_ctxt_switches:\s+(\d+)\s+nonvoluntary_ctxt_switches:\s+(\d+)",
    re.MULTILINE | re.DOTALL,
)


class Connected(Protocol):
    name: str
    pid: int

    @property
    def ended(self) -> object:
        """True once the server has ended its session."""

    def listen(self) -> int:
        """Take what has arrived. Returns the number of notifications."""

    def ping(self) -> None: ...


class Spinning(NoVerdict):
    """A backend loops for ever, and may heed nothing but SIGQUIT."""


class ProcessStatus(NamedTuple):
    asleep: bool
    sleeps: int  # voluntary context switches
    preemptions: int


def look(pid: int) -> ProcessStatus | None:
    """None without Linux's /proc, or where it hides other users' processes or their counts."""
    try:
        match = _STATUS.search((PROC / str(pid) / "status").read_bytes())
    except OSError:
        return None
    # A sandbox's /proc may show zeros, which no backend that has answered us can have.
    if not match or match[2] == match[3] == b"0":
        return None
    return ProcessStatus(match[1] == b"S", int(match[2]), int(match[3]))


def cpu_times(pid: int) -> tuple[int, int]:
    """Its ns on a core, and waiting for one. Zeros where /proc does not tell."""
    try:
        running, waiting, _ = map(int, (PROC / str(pid) / "schedstat").read_bytes().split())
    except (OSError, ValueError):
        return 0, 0
    return running, waiting


def traced_wakeups(cluster: Cluster) -> Counter[int]:
    """By PID, on a server that was started with TRACING."""
    return Counter(map(int, _WAKEUP.findall(cluster.log())))


def settle(clients: Sequence[Connected]) -> None:
    """Return when no backend has anything left to do, and all that they sent has been read.

    No client may have a statement under way. A notifier signals before it replies, so every
    backend that will wake is runnable by now.
    """
    deadline = time.monotonic() + PATIENCE
    before = None
    busy: dict[Connected, tuple[int, int]] = {}  # its sleeps and CPU time when last seen to get on
    while time.monotonic() < deadline:
        clients = [client for client in clients if not client.ended]
        looks = [look(client.pid) for client in clients]
        if None in looks:
            for client in clients * 2:  # its last words, then the end of the stream
                client.listen()
            if any(client.ended for client in clients):
                continue
            # Slower, as it wakes everybody: a backend reads the queue before it says "ready".
            for client in clients:
                client.ping()
            return
        # A backend that is blocked on its client's socket sleeps too.
        heard = sum(client.listen() for client in clients)
        asleep = not heard and all(each and each.asleep for each in looks)
        if asleep and looks == before:
            return
        before = looks if asleep else None
        if heard:
            busy.clear()
        elif not asleep:
            time.sleep(0.0002)
            for client, seen in zip(clients, looks, strict=True):
                if seen and not seen.asleep:
                    _refuse_spinning(client, seen, busy)
    raise NoVerdict(f"the server's backends were still busy after {PATIENCE} s")


def _refuse_spinning(
    client: Connected, seen: ProcessStatus, busy: dict[Connected, tuple[int, int]]
) -> None:
    used, _ = cpu_times(client.pid)
    if client not in busy or busy[client][0] != seen.sleeps:
        busy[client] = seen.sleeps, used
    elif used - busy[client][1] > SPINNING * 10**9:
        raise Spinning(
            f"the backend of {client.name} has run for {SPINNING} s of CPU time without "
            "a sleep or a byte for its client"
        )


@contextmanager
def held(clients: Iterable[Connected]) -> Iterator[None]:
    """Keep settled backends, which hold no lock that NOTIFY needs, off the CPU."""
    pids = [client.pid for client in clients]
    try:
        _signal(pids, signal.SIGSTOP)
        yield
    finally:
        _signal(pids, signal.SIGCONT)


def _signal(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        with suppress(ProcessLookupError):  # its client is about to find out
            os.kill(pid, number)


def wait_for_exit(pid: int, seconds: float = PATIENCE) -> None:
    """A backend gives up its slot on the way out, after the client has gone."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            os.kill(pid, 0)
        except ProcessLookupError:
            return
        time.sleep(0.0005)
    raise Spinning(f"a backend was still there {seconds} s after its client had left")
