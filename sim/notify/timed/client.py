"""A client as a process: one thread, one connection, one statement at a time.

It reads its socket while it waits for a reply or has nothing to do, but not during `\\sleep`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Generator, Iterable, Iterator
from functools import cached_property
from itertools import chain
from random import Random
from typing import TYPE_CHECKING

from sim.engine.clock import stream
from sim.engine.kernel import SLEEP, Kernel, Process, Work
from sim.engine.stats import Histogram
from sim.notify.machine.steps import GONE
from sim.notify.timed.arrivals import Arrivals
from sim.notify.timed.backend import HUNG_UP, TimedBackend
from sim.notify.timed.batches import Withheld
from sim.notify.timed.pool import Pool
from sim.notify.timed.server import DEPTH_BITS, Server
from sim.notify.timed.sockets import Buffer, Message, Socket, entries_of
from sim.notify.timed.thread import Fiber, Thread
from sim.notify.unheard.ledger import Caller
from sim.sql import Disconnect, Program, Sleep, Statement
from sim.sql import statement as kinds

if TYPE_CHECKING:
    from sim.notify.machine.state import Entry
    from sim.notify.timed.schema import BackendStall, Group

ClientServer = Server[TimedBackend["Client"], "Client"]
_ROLLBACK = Statement(kinds.ROLLBACK, "ROLLBACK")


def tag_of(entry: Entry) -> int:
    """Its transaction's, unless a batcher has sent it for another."""
    return getattr(entry.payload, "tag", entry.txn.tag)


class ClientGroup:
    """What the clients of one entry of `sessions` share."""

    def __init__(self, simulation: ClientServer, name: str, keys: Group) -> None:
        self.name = name
        self.keys = keys
        self.database = simulation.scenario.database(name)
        if (traffic := simulation.workload.traffic) and name not in simulation.scenario.databases:
            self.database = traffic.database or self.database
        self.buffer = simulation.profile.buffer(
            keys.connection or ("tcp" if keys.round_trip else "unix")
        )
        if keys.socket_buffer:
            self.buffer = Buffer(keys.socket_buffer)
        self.arrivals = Arrivals(simulation.workload, name, simulation.seed) if keys.rate else None
        self.stalls: dict[str, list[BackendStall]] = {}
        for stall in simulation.faults.stalls:
            if stall.group in (None, name):
                self.stalls.setdefault(stall.step, []).append(stall)
        self.counts: Counter[str] = Counter()
        self.latency = {kind: Histogram() for kind in ("transaction", "commit", "delivery")}
        self.clients: list[Client] = []
        self.pools: dict[str, Pool[Client]] = {}  # by database
        if keys.pool and keys.count:
            self.pools[self.database] = Pool(simulation, name, keys.pool, logged=False)

    def only_waits(self) -> bool:
        """Nothing happens to its backends after their setup, unless they are notified."""
        keys = self.keys
        if keys.start or keys.loop or keys.pool or keys.reconnect.every or self.stalls:
            return False
        return all(each.server and not each.server.session.has_timeouts for each in self.clients)


class Client:
    comes_back = True  # after a disconnect, and so can miss what is sent meanwhile

    def __init__(
        self,
        simulation: ClientServer,
        group: ClientGroup,
        number: int,
        host: Kernel | Thread,
        name: str | None = None,
        database: str | None = None,
    ) -> None:
        self.simulation = simulation
        self.group = group
        self.number = number
        self.stalls = group.stalls
        self.name = name or group.keys.client_name(group.name, number)
        self.database = database or group.database
        self.variables = group.keys.variables_of(number, simulation.seed)
        self.connections = 1
        self.socket = Socket(group.buffer)
        self.counts = group.counts
        self.pool = pool = group.pools.get(self.database)
        self.caller = Caller(self.name, pooled=bool(pool and pool.per_transaction))
        if pool and pool.per_transaction:  # it hears next to nothing while connected, either
            self.comes_back = False
        #: None between connections, and while its pool has given it no backend.
        self.server: TimedBackend[Client] | None = None
        if not pool:
            self.server = TimedBackend(simulation, self, self.name)
        self._unsent: list[Statement] = []  # until it has a backend
        self._reply: tuple[str | None, bool] = None, False  # the SQLSTATE; whether it committed
        self._setup_due = False
        #: With a `batcher`, its notifications go there.
        self.withheld = Withheld() if simulation.workload.batcher else None
        self.stalled = False
        self.reconnect_due = False
        self.heard = 0  # notifications not yet answered by a run of on_notify
        self.depth = 0  # of the longest chain of handlers that has reached this client
        self.in_handler = False
        self.runs_left = group.keys.transactions if group.keys.loop else 0  # None: no end
        self.due: int | None = None  # when the current or next run of the loop should start
        self.sent_at: int | None = None  # the statement that awaits its reply
        work = self._main()
        self.process = Fiber(host, work) if isinstance(host, Thread) else Process(host, work)

    # Streams are made on first use: each has 2.5 kB of state.

    @cached_property
    def rng(self) -> Random:
        return stream(self.simulation.seed, self.name, "sql")

    @cached_property
    def _faults(self) -> Random:
        return stream(self.simulation.seed, self.name, "faults")

    @cached_property
    def _noise(self) -> Random:
        return stream(self.simulation.seed, self.name, "noise")

    def luck(self) -> float:
        return self._faults.random()

    def jitter(self) -> float:
        """A factor around 1. With exact costs, clients would march in step as real ones do not."""
        return 0.7 + 0.6 * self._noise.random()

    def tag(self) -> int:
        return (self.sent_at or 0) << DEPTH_BITS | (self.depth if self.in_handler else 0)

    def setup(self) -> Iterable[object]:
        """What it runs before the clock starts."""
        setup = self.group.keys.setup
        return (
            setup.run(self.variables, stream(self.simulation.seed, self.name, "setup"))
            if setup
            else ()
        )

    def set_up(self) -> Iterable[object]:
        """Its `setup`, unless that has to wait for a backend until the clock runs."""
        if not self.pool:
            return self.setup()
        if not self.pool.is_full():
            return self.pool.before_the_clock(self, self.setup())
        self._setup_due = bool(self.group.keys.setup)
        for item in self.setup():
            if isinstance(item, Statement):
                self.simulation.ledger.waits(self.name, self.database, item)
        return ()

    def late_runs(self) -> int:
        """Runs of an open loop that are due and not finished."""
        now, arrivals = self.simulation.clock.now, self.group.arrivals
        if arrivals is None or self.due is None or self.due > now:
            return 0
        late = 1 + int((now - self.due) / 1e9 * arrivals.rate / self.group.keys.count)
        return late if self.runs_left is None else min(late, self.runs_left)

    def unread(self) -> Iterator[int]:
        """The tags of the committed notifications that it has yet to read, oldest first."""
        outbox = self.server.outbox if self.server else ()
        yield from (message[0] for message in chain(self.socket, outbox) if message)
        if self.server:
            yield from map(tag_of, self.server.backend.owed.values())

    def arrive(self, sender: TimedBackend[Client], messages: list[Message], size: int) -> int:
        """The backend has written to the socket. Returns what the wakeup costs it."""
        pool, own = self.pool, sender is self.server
        if own and messages[-1] is None:  # a pool may give the backend away before this is read
            self._reply, sender.error = (sender.error, sender.session.committing), None
        if pool and pool.per_transaction:
            if not (messages := pool.pass_on(self, sender, messages)):
                return 0
        elif not own:
            self._miss(messages)
            if pool and messages[-1] is None:
                pool.release(sender)
            return 0
        self.socket.send(messages, size)
        return 0 if self.stalled else self.process.wake()

    def _miss(self, messages: Collection[Message]) -> None:
        ledger = self.simulation.ledger
        self.counts["missed"] += sum(each is not None for each in messages)
        ledger.lost(entries_of(messages), ledger.disconnected(self.name))

    def begin(self) -> None:
        """The clock starts."""
        keys = self.group.keys
        if keys.stall:
            self.simulation.clock.call_later(keys.stall.at, self._stall)
            self.stalled = keys.stall.at == 0
        if keys.reconnect.every:
            # Staggered, as clients that connected at different times would be.
            self._reconnect_after(keys.reconnect.every * (self.number + 1) // keys.count)
        if keys.start or keys.loop or self._setup_due:
            self.process.wake()

    def _stall(self) -> None:
        stall, simulation = self.group.keys.stall, self.simulation
        assert stall
        if not simulation.winding_down:
            self.stalled = True
            if stall.length:
                simulation.clock.call_later(stall.length, self.resume)
            if stall.every:
                simulation.clock.call_later(stall.every, self._stall)

    def resume(self) -> None:
        self.stalled = False
        self.process.wake()

    def _reconnect_after(self, delay: int) -> None:
        connection = self.connections

        def expire() -> None:
            if connection == self.connections and not self.simulation.winding_down:
                self.reconnect_due = True
                self.process.wake()

        self.simulation.clock.call_later(delay, expire)

    def _main(self) -> Work:
        simulation, keys, clock = self.simulation, self.group.keys, self.simulation.clock
        if keys.begin_at > clock.now and (keys.start or keys.loop):
            clock.call_later(keys.begin_at - clock.now, self.process.wake)
        arrivals = self.group.arrivals.of(self.number) if self.group.arrivals else None
        begun = False
        alarm = -1
        if self._setup_due and keys.setup:
            yield from self._run(keys.setup)
        while True:
            if self.stalled:
                yield SLEEP
                continue
            # Only what is there now, so that a flood does not starve the rest.
            for _ in range(len(self.socket)):
                if not self.stalled:
                    yield from self._read()
            if simulation.stopped:
                if self.server and self.server.session.in_block:
                    yield from self._send(_ROLLBACK)
                yield 0 if self.socket else SLEEP
                continue
            if self.reconnect_due and not (self.socket and self._was_ended()):
                yield from self._reconnect()
            if not begun and clock.now >= keys.begin_at:
                begun = True
                if keys.start:
                    yield from self._run(keys.start)
                    simulation.starts_left -= 1
            busy = False
            if keys.on_notify and self.heard >= keys.on_notify_every and not simulation.stopped:
                self.heard -= keys.on_notify_every
                simulation.backlog -= keys.on_notify_every
                busy = self.in_handler = True
                yield from self._run(keys.on_notify)
                self.in_handler = False
                self.group.counts["handler_runs"] += 1
            if begun and self.runs_left != 0 and not simulation.stopped:
                if self.due is None:
                    self.due = next(arrivals) if arrivals else clock.now
                if self.due <= clock.now:
                    busy = True
                    yield from self._run_loop(self.due)
                elif alarm != self.due:
                    alarm = self.due
                    clock.call_later(alarm - clock.now, self.process.wake)
            if not (busy or self.socket or self.reconnect_due or simulation.stopped):
                yield SLEEP

    def _run_loop(self, due: int) -> Work:
        simulation, group = self.simulation, self.group
        assert group.keys.loop
        simulation.loop_runs += 1
        error = yield from self._run(group.keys.loop)
        self.due = None
        if error:
            group.counts["failed_transactions"] += 1
        else:
            group.counts["transactions"] += 1
            if not simulation.stopped:
                group.latency["transaction"].add(simulation.clock.now - due)
        if self.runs_left is not None:
            self.runs_left -= 1
            if not self.runs_left:
                simulation.loop_ended()

    def _run(self, program: Program) -> Generator[int, None, str | None]:
        """One run of a program. As in pgbench, an error ends it and its transaction."""
        sent = False
        for item in program.run(self.variables, self.rng):
            if isinstance(item, Sleep):
                yield from self.simulation.sleep(self.process, item.ns)
            elif isinstance(item, Disconnect):
                yield from self._reconnect()
            else:
                sent = True
                if error := (yield from self._send(item)):
                    self.simulation.errors[error] += 1
                    if self.server and self.server.session.in_block:
                        yield from self._send(_ROLLBACK)
                    return error
        if not sent:
            yield round(self.simulation.costs.client)
        self.simulation.last_activity = self.simulation.clock.now
        return None

    def _send(self, statement: Statement) -> Generator[int, None, str | None]:
        """Send a statement and wait for the reply. Returns its SQLSTATE, if it failed."""
        simulation, keys = self.simulation, self.group.keys
        if statement.pipelined:
            (self.server.inbox if self.server else self._unsent).append(statement)
            return None
        while self.stalled:
            yield SLEEP
        yield int((simulation.costs.client + keys.client_delay) * self.jitter()) + 1
        self.sent_at = sent_at = simulation.clock.now
        if keys.round_trip:
            yield from self.process.kernel.sleep(self.process, keys.round_trip)
        if not self.server and self.pool:
            yield from self.pool.acquire(self)
        server = self.server
        assert server
        if self._unsent:
            server.inbox += self._unsent
            self._unsent.clear()
        server.inbox.append(statement)
        yield server.process.wake()
        socket = self.socket
        while True:
            if self.stalled:
                yield SLEEP
            elif socket and socket[0] is None:
                self._take()
                break
            elif socket:
                yield from self._read()
            elif self._was_ended():
                self._reply, server.ending = (server.ending, False), HUNG_UP
                break
            else:
                yield SLEEP
        self.sent_at = None
        error, committed = self._reply
        if committed and not error and not simulation.stopped:
            self.group.latency["commit"].add(simulation.clock.now - sent_at)
        return error

    def _take(self) -> Message:
        """The next message, after a recv() if need be."""
        socket = self.socket
        if not socket.received and socket.receive() and self.server and self.server.blocked:
            self.process.debt += self.server.process.wake()
        socket.received -= 1
        return socket.popleft()

    def _read(self) -> Work:
        """Take one notification from the socket."""
        simulation, group, keys = self.simulation, self.group, self.group.keys
        costs = simulation.costs
        cost = round(costs.client_entry + (0 if self.socket.received else costs.client_read))
        message = self._take()
        assert message
        tag, _, entry = message
        if entry:
            simulation.ledger.unread.pop(entry, None)
        group.counts["received"] += 1
        if not simulation.stopped:
            simulation.last_activity = simulation.clock.now
            group.latency["delivery"].add(simulation.clock.now - (tag >> DEPTH_BITS))
            if keys.on_notify:
                self.heard += 1
                self.depth = max(self.depth, simulation.handler_triggered(group.name, tag))
        yield cost
        if keys.read_time:
            yield from simulation.sleep(self.process, keys.read_time)

    def _was_ended(self) -> bool:
        """The server has closed the connection."""
        return self.server is not None and self.server.backend.pc is GONE

    def _hang_up(self) -> None:
        server, self.server = self.server, None
        if server and server.ending and server.ending != HUNG_UP:  # and no statement failed with it
            self.simulation.errors[server.ending] += 1
        self._miss(self.socket)
        self.socket = Socket(self.group.buffer)
        self.connections += 1
        self.reconnect_due = False
        if self.caller.asked:
            self.caller.asked.clear()
        if server and self.pool and self.pool.resets(server):
            self.simulation.leaves(self, server.backend)
        elif server:
            server.end(HUNG_UP)

    def _reconnect(self) -> Work:
        simulation, keys = self.simulation, self.group.keys
        self._hang_up()
        yield from simulation.sleep(self.process, keys.reconnect.gap)
        if not self.pool:
            self.server = TimedBackend(simulation, self, f"{self.name}#{self.connections}")
            self.server.process.debt = round(simulation.costs.connect)
        self.group.counts["reconnects"] += 1
        if keys.setup:
            yield from self._run(keys.setup)
        simulation.returned(self)
        if keys.reconnect.every:
            self._reconnect_after(keys.reconnect.every)
