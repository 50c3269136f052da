"""What a profile takes from this machine directly: its cores and its sockets."""

from __future__ import annotations

import platform
import select
import socket
from contextlib import suppress

from sim.base.executor import local_cores
from sim.notify.timed.costs import Costs
from sim.notify.timed.profile import Profile
from sim.notify.timed.sockets import SEND_BUFFER

#: A fit scales costs, so those that are zero by default need somewhere to start from.
_STARTS = {"deep_idle_exit": 3_000.0}
_SETTLE = 0.1  # seconds for delayed acknowledgements to make more room


def uncalibrated(name: str, version: str) -> Profile:
    cores, system = local_cores(), f"{platform.system()} {platform.machine()}"
    sender, receiver = socket.socketpair()
    with sender, receiver:
        unix = sender.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
    return Profile(
        name=name,
        description=f"{system}, {cores} cores, PostgreSQL {version}",
        cores=cores,
        socket_buffer=unix,
        tcp_buffer=tcp_buffer() or Profile.tcp_buffer,
        costs=Costs().changed(_STARTS),
    )


def tcp_buffer() -> int:
    """The bytes that a loopback connection takes while nobody reads it; 0 if there is none."""
    sent = 0
    with (
        suppress(OSError),
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as sender,
    ):
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sender.setblocking(False)
        while select.select([], [sender], [], _SETTLE)[1]:
            with suppress(BlockingIOError):
                while True:
                    sent += sender.send(bytes(SEND_BUFFER))
    return sent
