"""The socket from a backend to its client, and how much it takes before the backend blocks.

A backend sends after each read of the queue, and whenever 8 kB have gathered. Measured on Linux
7.3, a Unix socket takes 278 sends of up to 192 bytes, 93 of 1 kB or 24 of 8 kB, and the backend
goes on once three quarters are read. Loopback TCP takes about 4 MB, and goes on after a third.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sim.notify.machine.state import Entry

#: A notification's tag, bytes and entry, or None for the reply to a statement. One that has come
#: to the wrong client has no entry.
Message = tuple[int, int, Entry | None] | None
SEND_BUFFER = 8192  # PQ_SEND_BUFFER_SIZE, and so the most that one send() carries
REPLY_BYTES = 20
_RECEIVE_BUFFER = 16_384  # libpq's

# Linux on x86-64: a page, the head that every sk_buff has, and what it keeps beside its data.
_PAGE, _SK_BUFF, _SHARED_INFO = 4096, 256, 320


def entries_of(messages: Iterable[Message]) -> Iterator[Entry]:
    return (each[2] for each in messages if each and each[2])


def truesize(size: int) -> int:
    """What one send() of that size takes of a Unix socket's buffer on Linux: 768 bytes at least."""
    beyond = size - (_PAGE - _SHARED_INFO)
    paged = max(0, -(-beyond // _PAGE) * _PAGE)
    head = max(0, size - paged) + _SHARED_INFO
    return _SK_BUFF + (1 << (head - 1).bit_length()) + paged


class Buffer(NamedTuple):
    size: int
    #: A blocked writer is woken once no more than this share is in use.
    low_water: float = 0.5
    #: Each send takes its `truesize`, and not just its bytes.
    padded: bool = False

    def charge(self, size: int) -> int:
        if not self.padded:
            return size
        whole, rest = divmod(size, SEND_BUFFER)
        return whole * truesize(SEND_BUFFER) + (truesize(rest) if rest else 0)


class Socket(deque[Message]):
    """The messages that the client has yet to handle, whether or not it has received them."""

    __slots__ = ("buffer", "received", "sends", "used")

    def __init__(self, buffer: Buffer) -> None:
        super().__init__()
        self.buffer = buffer
        self.used = 0
        self.received = 0  # the first so many are in the client's memory
        self.sends: deque[tuple[int, int, int]] | None = None  # messages, bytes and charge

    @property
    def full(self) -> bool:
        return self.used >= self.buffer.size

    def send(self, messages: Sequence[Message], size: int) -> None:
        if self.sends is None:  # most clients never get a message
            self.sends = deque()
        charge = self.buffer.charge(size)
        self.sends.append((len(messages), size, charge))
        self.used += charge
        self.extend(messages)

    def receive(self) -> bool:
        """One recv(). Returns whether there is now room enough to wake a blocked writer."""
        taken = 0
        while self.sends and taken < _RECEIVE_BUFFER:
            count, size, charge = self.sends.popleft()
            self.received += count
            self.used -= charge
            taken += size
        return self.used <= self.buffer.low_water * self.buffer.size
