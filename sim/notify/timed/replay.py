"""Handing a traffic file's events to clients as the clock reaches them.

The log's order decides who hears what. A modelled server is faster or slower than the logged one,
so a NOTIFY waits for the LISTENs and UNLISTENs of its channel that the log has before it, and they
wait for it. Nothing else waits for another connection.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING

from sim.engine.kernel import Kernel
from sim.notify.timed.client import ClientGroup, ClientServer
from sim.notify.timed.pool import Pool
from sim.notify.timed.replayed import Job, ReplayedClient
from sim.notify.timed.traffic import events
from sim.notify.timed.traffic.events import UNKNOWN_CHANNEL, Details, Event
from sim.notify.timed.traffic.keys import GROUPS, NOWHERE, TRAFFIC
from sim.notify.unheard.ledger import ON_EXIT
from sim.scenario.fields import MAX_SESSIONS
from sim.scenario.settings import DEFAULT_DATABASE
from sim.sql import statement as kinds
from sim.sql.names import quoted
from sim.sql.statement import Notification, Statement

if TYPE_CHECKING:
    from sim.notify.timed.schema import Traffic

#: The log's clients run on other machines, which are taken to have cores to spare.
_CLIENT_CORES = 64
_END_OF_LAP, _LEAVES = "end of lap", "leaves"
_LONGEST_PIPELINE = 100
#: For each database and channel, the last unfinished job of each client.
Unfinished = dict[tuple[str, str], dict[ReplayedClient, Job]]


@lru_cache(maxsize=4096)
def _statement(kind: str, channel: str) -> Statement:
    """The file keeps no SQL, so this is what the logged statement amounted to."""
    return Statement(kind, f"{kind} {quoted(channel)}" if channel else kind, channel)


class TrafficReplay:
    def __init__(self, simulation: ClientServer, keys: Traffic) -> None:
        self.simulation = simulation
        self.keys = keys
        self.groups = [ClientGroup(simulation, name, keys) for name in GROUPS]
        self.pools = self.groups[0].pools = self.groups[1].pools
        self._in_database: Counter[str] = Counter()  # open connections
        hardware = replace(simulation.profile.hardware(), cores=_CLIENT_CORES, slow_cores=0)
        self.host = Kernel(simulation.clock, hardware)
        self._length = keys.file.header().microseconds
        self._scale = 1000 / simulation.workload.speed  # from the log's microseconds to our clock
        self._events = self._laps()
        self._next: Event | None = next(self._events)
        self._clients: dict[int, ReplayedClient] = {}
        self._numbers, self._payloads = count(), count()
        self._notifying: Unfinished = {}
        self._changing: Unfinished = {}
        self._unfinished = 0
        self._listened = NOWHERE  # the latest channel
        while (event := self._next) and event.at == 0 and event.verb == events.CONNECT:
            if event.details.new:
                break
            client = self._open(event)
            client.before_the_log = self._actions(client, self._listens(client, event.details))[0]
            self._next = next(self._events)

    def _lap(self) -> Iterator[Event]:
        """Unless listeners `stay`, each connection ends with its last event."""
        if self.keys.assume.stay:
            yield from self.keys.file.events()
            return
        last: dict[int, int] = {}
        for number, event in enumerate(self.keys.file.events()):
            last[event.connection] = number
            if event.verb == events.DISCONNECT:
                del last[event.connection]
        for number, event in enumerate(self.keys.file.events()):
            yield event
            if last.get(event.connection) == number:
                yield Event(event.at, event.connection, _LEAVES, Details())

    def _laps(self) -> Iterator[Event]:
        for start in count(0, self._length) if self.keys.repeat else [0]:
            for event in self._lap():
                yield event._replace(at=start + event.at) if start else event
            yield Event(start + self._length, 0, _END_OF_LAP, Details())

    def feed(self) -> None:
        """Hand out what is due, and come back for the next event."""
        simulation, clock = self.simulation, self.simulation.clock
        while (event := self._next) and not simulation.stopped:
            if (due := round(self._due(event.at) * self._scale)) > clock.now:
                clock.call_later(due - clock.now, self.feed)
                return
            self._next = next(self._events, None)
            self._hand_out(event)
        self._end_if_done()

    def _due(self, at: int) -> int:
        return at - at % self._length % 10**6 if self.keys.assume.bursts else at

    def _hand_out(self, event: Event) -> None:
        _, key, verb, details = event
        now, client = self.simulation.clock.now, self._clients.get(key)
        if verb == _END_OF_LAP:
            for each in list(self._clients) if self.keys.repeat else ():
                self._close(each)
        elif verb == events.CONNECT:
            client = client or self._open(event)
            statements, changes = self._actions(client, self._listens(client, details))
            self._give(Job(client, now, verb, statements if changes else (), changes=changes))
        elif client is None:
            cause = f"{self.keys.file.name} uses connection {key}, which is not open"
            raise self.simulation.scenario.error(
                f"{cause}; import the log again", "traffic", "file"
            )
        elif verb == events.DISCONNECT:
            self._close(key)
        elif verb == _LEAVES:
            changes = self._actions(client, [(kinds.UNLISTEN_ALL, "")])[1]
            self._give(Job(client, now, verb, [ON_EXIT] if changes else (), changes=changes))
        elif verb == events.COMMIT:
            client.unsynced.append(details)
            waits = details.unsynced and not self.keys.assume.synced
            if not waits or len(client.unsynced) == _LONGEST_PIPELINE:
                self._give(self._commit(client, client.unsynced))
                client.unsynced = []
        else:
            work = details.before, details.tables
            self._give(Job(client, now, verb, (), *work, error=details.error))

    def _open(self, event: Event) -> ReplayedClient:
        simulation, details = self.simulation, event.details
        if len(simulation.clients) >= MAX_SESSIONS:
            cause = f"the traffic has more connections at once than the limit of {MAX_SESSIONS:,}"
            raise simulation.scenario.error(cause, "traffic")
        database = details.database or self.keys.database or DEFAULT_DATABASE
        if not (details.database or self.keys.assume.one_database):
            database = f"{NOWHERE} {GROUPS[details.listens]}"
        self._admit(database)
        group = self.groups[details.listens]
        client = self._clients[event.connection] = ReplayedClient(
            self, group, next(self._numbers), database
        )
        group.clients.append(client)
        simulation.clients.append(client)
        stays = self.keys.repeat and 2 * (details.lasts or self._length) >= self._length
        if details.new and not stays and client.server:
            client.server.process.debt = round(simulation.costs.connect)
            client.server.process.wake()
        return client

    def _admit(self, database: str) -> None:
        """A session pool with room for all changes nothing. Without, the log could not be."""
        self._in_database[database] += 1
        if not (pool := self.keys.pool):
            return
        if pool.mode == "transaction" and database not in self.pools:
            self.pools[database] = Pool(self.simulation, TRAFFIC, pool, logged=True)
        elif pool.mode == "session" and self._in_database[database] > pool.size:
            cause = (
                f"the log has more than {pool.size:,} connections to one database at once, and a "
                "session pool would keep the others waiting; raise `size`"
            )
            raise self.simulation.scenario.error(cause, "traffic", "pool")

    def _close(self, key: int) -> None:
        """With `repeat`, a connection that lasts for most of a lap is one that stays."""
        client, now = self._clients[key], self.simulation.clock.now
        if not (self.keys.repeat and 2 * (now - client.opened) >= self._length * self._scale):
            del self._clients[key]
            self._in_database[client.database] -= 1
            self._give(Job(client, now, events.DISCONNECT, changes=list(client.channels)))

    def _listens(self, client: ReplayedClient, details: Details) -> Iterator[tuple[str, str]]:
        assume = self.keys.assume
        for channel in details.listening:
            if channel != UNKNOWN_CHANNEL:
                yield kinds.LISTEN, channel
            elif assume.listeners:
                for each in assume.channels or [f"unknown to {client.name}"]:
                    yield kinds.LISTEN, each

    def _actions(
        self, client: ReplayedClient, actions: Iterable[tuple[str, str]]
    ) -> tuple[list[Statement], list[str]]:
        """Their statements, and the channels on which they make a difference."""
        statements, channels = [], client.channels
        changes: list[str] = []
        for kind, channel in actions:
            statements.append(_statement(kind, channel))
            if kind == kinds.LISTEN:
                self._listened = channel
            if kind == kinds.UNLISTEN_ALL:
                changes += channels
                channels.clear()
            elif (kind == kinds.LISTEN) != (channel in channels):
                changes.append(channel)
                if channels.pop(channel, True):
                    channels[channel] = None
        return statements, changes

    def _sent(self, details: Details) -> Iterator[tuple[str, int | None, int]]:
        assume = self.keys.assume
        yield from details.notify
        if assume.doubtful:
            yield from details.maybe
        elif details.some:
            yield NOWHERE, None, 1
        if details.hidden and assume.hidden:  # perhaps to a channel that has listeners
            yield next(iter(assume.channels), self._listened), None, details.hidden * assume.hidden

    def _commit(self, client: ReplayedClient, parts: list[Details]) -> Job:
        """Several `parts` are the executes of one pipeline."""
        assume, details = self.keys.assume, parts[-1]
        actions = [each for part in parts for each in part.actions]
        statements, changes = self._actions(client, actions)
        flush = any(assume.flush if each.flush is None else each.flush for each in parts)
        sent = [each for part in parts for each in self._sent(part)]
        notify = tuple(
            self._notification(channel, size) for channel, size, times in sent for _ in range(times)
        )
        # What a lone statement does to tables and to the queue is one statement here too.
        alone = bool(details.tables and not details.before)
        if notify or flush or alone:
            statements.append(Statement(kinds.QUERY, "", notify=notify, opaque=alone, writes=flush))
        channels = {channel: None for channel, _, _ in sent}
        now, work = self.simulation.clock.now, (details.before, details.tables - alone)
        return Job(client, now, events.COMMIT, statements, *work, channels, changes)

    def _notification(self, channel: str, size: int | None) -> Notification:
        """Its payload differs from all others, unless it is known to be empty."""
        if size == 0:
            return Notification.of(channel)
        size = self.keys.assume.payload if size is None else size
        payload = f"{next(self._payloads):x}".zfill(size)
        return Notification.of(channel, payload[:size])._replace(payload=payload)

    def _give(self, job: Job) -> None:
        client = job.client
        # Behind a transaction pool it would wait with a backend that the other may need.
        waits = not client.pool
        for channels, own, opposed in (
            (job.notifies, self._notifying, self._changing),
            (job.changes, self._changing, self._notifying),
        ):
            for channel in channels:
                key = client.database, channel
                for other in opposed.get(key, {}).values():
                    if waits and other.client is not client:
                        other.waiting.append(job)
                        job.awaited += 1
                own.setdefault(key, {})[client] = job
        self._unfinished += 1
        client.give(job)

    def finished(self, job: Job) -> None:
        client = job.client
        for channels, own in ((job.notifies, self._notifying), (job.changes, self._changing)):
            for channel in channels:
                key = client.database, channel
                if own.get(key, {}).get(client) is job:
                    del own[key][client]
                    if not own[key]:
                        del own[key]
        for other in job.waiting:
            other.awaited -= 1
            if not other.awaited:
                other.client.process.wake()
        self._unfinished -= 1
        self._end_if_done()

    def _end_if_done(self) -> None:
        if self._next is None and not self._unfinished:
            self.simulation.loop_ended()

    def left(self, client: ReplayedClient) -> None:
        client.group.clients.remove(client)
        self.simulation.clients.remove(client)
