"""A connection pooler, as PgBouncer behaves with its default settings.

A client gets a backend when it sends a statement: the one that fell idle last, or a new one. It
keeps it to the end of the transaction, or of its session, which DISCARD ALL follows. The pooler
itself takes no time.
"""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from sim.core.run import PoolFigures
from sim.engine.kernel import SLEEP, Process, Work
from sim.notify.timed.backend import Frontend, TimedBackend
from sim.notify.timed.sockets import Message
from sim.notify.unheard.ledger import Caller
from sim.sql import statement as kinds
from sim.sql.statement import Statement

if TYPE_CHECKING:
    from sim.notify.timed.schema import Pooling
    from sim.notify.timed.server import Server

_RESET = Statement(kinds.DISCARD_ALL, "")  # with no text, as no client has sent it


class Pooled(Frontend, Protocol):
    """What a pool needs of a client."""

    counts: Counter[str]  # of its group

    @property
    def process(self) -> Process: ...


C = TypeVar("C", bound=Pooled)


class Pool(Generic[C]):
    """The backends of one group in one database. An idle one's `client` is its last."""

    def __init__(
        self, simulation: Server[TimedBackend[C], C], name: str, keys: Pooling, *, logged: bool
    ) -> None:
        """A `logged` client may be a pooler's own connection. So it has a backend to itself while
        there is room, and any of its transactions may be a client's that never ran LISTEN."""
        self.simulation = simulation
        self.name = name
        self.keys = keys
        self.per_transaction = keys.mode == "transaction"
        self.logged = logged
        self.waiting: deque[C] = deque()
        self.counts: Counter[str] = Counter()
        self._backends: dict[TimedBackend[C], None] = {}
        self._idle: dict[TimedBackend[C], None] = {}
        self._launched = 0
        self._launching = False

    def take(self, client: C, *, at_once: bool = False) -> bool:
        """Link it, unless it has to wait. `at_once` a new backend takes no time."""
        idle = (each for each in reversed(self._idle) if not each.ending)
        room = len(self._backends) < self.keys.size
        if self.logged:
            own = (each for each in self._idle if each.client is client and not each.ending)
            found = next(own, None) or (self._new(client) if room else next(idle, None))
        else:
            found = next(idle, None) or (self._new(client) if room and at_once else None)
        if found:
            self._link(client, found)
        return found is not None

    def acquire(self, client: C) -> Work:
        if not self.take(client):
            self.waiting.append(client)
            self._launch()
            while client.server is None:
                yield SLEEP

    def before_the_clock(self, client: C, items: Iterable[object]) -> Iterator[Statement]:
        """The statements of a `setup`, each with a backend ready for it."""
        for item in items:
            if isinstance(item, Statement):
                if client.server is None:
                    self.take(client, at_once=True)
                yield item
                if not item.more:
                    self._answered(client)

    def pass_on(self, client: C, sender: TimedBackend[C], messages: list[Message]) -> list[Message]:
        """In transaction mode: what the client gets of a backend's messages."""
        linked, passed = sender is client.server, list[Message]()
        asked = (linked and not self.logged and client.caller.asked) or ()
        for message in messages:
            entry = message and message[2]
            if not (message and entry) or entry.channel in asked:
                passed.append(message)
            else:
                self.simulation.ledger.dropped(entry)
                self.counts["misdelivered" if linked else "dropped"] += 1
                if linked and not self.logged:
                    passed.append((message[0], message[1], None))
                else:
                    client.counts["deliveries"] -= 1  # the machine has counted it
        if linked and messages[-1] is None:
            self._answered(client)
        return passed if linked else []

    def resets(self, timed: TimedBackend[C]) -> bool:
        """Its client has left. One in a transaction is closed; call `release` after the reply."""
        if timed.ending or timed.session.in_block:
            return False
        # The client may be at work on another backend before this one is done.
        self.simulation.ledger.callers[timed.backend] = Caller(timed.client.caller.name)
        timed.inbox.append(_RESET)
        timed.process.wake()
        return True

    def release(self, timed: TimedBackend[C]) -> None:
        if timed.ending:
            return
        if self.waiting:
            self._link(client := self.waiting.popleft(), timed)
            client.process.wake()
        else:
            self._idle[timed] = None

    def gone(self, timed: TimedBackend[C]) -> None:
        self._backends.pop(timed)
        self._idle.pop(timed, None)
        self._launch()

    def figures(self) -> PoolFigures:
        listening = sum(bool(each.backend.channels) for each in self._idle)
        return PoolFigures(
            mode=self.keys.mode, size=self.keys.size, dropped=self.counts["dropped"],
            misdelivered=self.counts["misdelivered"], backends=len(self._backends),
            listening=listening, waiting=len(self.waiting),
        )  # fmt: skip

    def is_full(self) -> bool:
        return not self._idle and len(self._backends) >= self.keys.size

    def _answered(self, client: C) -> None:
        if self.per_transaction and (timed := client.server) and not timed.session.in_block:
            client.server = None
            self.release(timed)

    def _new(self, client: C) -> TimedBackend[C]:
        timed = TimedBackend(self.simulation, client, f"{self.name}'s pool[{self._launched}]")
        self._launched += 1
        self._backends[timed] = None
        return timed

    def _launch(self) -> None:
        """One at a time, and it goes to whoever is first in line once it is up."""
        if self._launching or not self.waiting or len(self._backends) >= self.keys.size:
            return
        self._launching, timed = True, self._new(self.waiting[0])
        timed.process.debt = cost = round(self.simulation.costs.connect)
        timed.process.wake()

        def ready() -> None:
            self._launching = False
            self.release(timed)
            self._launch()

        self.simulation.clock.call_later(max(1, cost), ready)

    def _link(self, client: C, timed: TimedBackend[C]) -> None:
        self._idle.pop(timed, None)
        if (last := timed.client).counts is not client.counts:  # its past stays with that group
            past = timed.counts()
            last.counts.update(past)
            client.counts.subtract(past)
        timed.client, client.server = client, timed
        self.simulation.ledger.callers[timed.backend] = client.caller
