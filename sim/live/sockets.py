"""The client's end of a backend's connection, on Linux: whose it is, and what waits in it.

These are the questions that `ss` asks, through sock_diag(7), of one socket at a time.
"""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

_AF_NETLINK, _NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 16, 4, 20, 1
_AF_UNIX, _ANY = 1, 0xFFFFFFFF
_SHOW_PEER, _SHOW_RQLEN, _PEER, _RQLEN = 0x04, 0x10, 2, 4
_HEADER = struct.Struct("=IHHII")


class ClientSocket(NamedTuple):
    inode: int
    request: bytes  # that asks about it


class Sockets:
    def __init__(self) -> None:
        self._kernel = socket.socket(_AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG)
        self._kernel.settimeout(1)

    def close(self) -> None:
        self._kernel.close()

    def unix(self, backend: int) -> ClientSocket | None:
        """Only root and the server's own user may list a backend's sockets."""
        for inode in _inodes(backend):
            if peer := _attribute(self._ask(_unix(inode, _SHOW_PEER)), _PEER):
                return ClientSocket(peer, _unix(peer, _SHOW_RQLEN))
        return None

    def tcp(self, address: str, port: int, server_port: int) -> ClientSocket | None:
        """Of a client on this host, which then has the server's address too."""
        packed = ip_address(address.partition("%")[0]).packed
        family = socket.AF_INET if len(packed) == 4 else socket.AF_INET6
        request = (
            struct.pack("=BBHI", family, socket.IPPROTO_TCP, 0, _ANY)
            + struct.pack("!HH16s16s", port, server_port, packed, packed)
            + struct.pack("=III", 0, _ANY, _ANY)
        )
        reply = self._ask(request)
        return ClientSocket(struct.unpack_from("=I", reply, 68)[0], request) if reply else None

    def unread(self, client: ClientSocket) -> int:
        """Bytes."""
        reply = self._ask(client.request)
        if client.request[0] == _AF_UNIX:
            return _attribute(reply, _RQLEN)
        return int(struct.unpack_from("=I", reply, 56)[0]) if reply else 0

    def _ask(self, request: bytes) -> bytes:
        """Empty if there is no such socket."""
        size = _HEADER.size + len(request)
        self._kernel.send(_HEADER.pack(size, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + request)
        reply = self._kernel.recv(4096)
        return (
            reply[_HEADER.size :] if _HEADER.unpack_from(reply)[1] == _SOCK_DIAG_BY_FAMILY else b""
        )


def owners(inodes: Collection[int], pids: Collection[int]) -> dict[int, int]:
    """By inode, the youngest of these processes that has the socket: a child inherits them."""
    return {inode: pid for pid in sorted(pids) for inode in _inodes(pid) if inode in inodes}


def _inodes(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if (target := os.readlink(f"/proc/{pid}/fd/{name}")).startswith("socket:["):
                    yield int(target[8:-1])


def _unix(inode: int, show: int) -> bytes:
    return struct.pack("=BBHIIIII", _AF_UNIX, 0, 0, _ANY, inode, show, _ANY, _ANY)


def _attribute(reply: bytes, wanted: int) -> int:
    """The first word of one of the attributes after a unix_diag_msg, or 0."""
    at = 16
    while at + 8 <= len(reply):
        size, kind, value = struct.unpack_from("=HHI", reply, at)
        if kind == wanted:
            return int(value)
        at += max(4, (size + 3) & ~3)
    return 0
