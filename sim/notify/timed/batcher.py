"""The session that the `batcher` switch adds to each database in which something notifies."""

from __future__ import annotations

from collections.abc import Iterable

from sim.engine.kernel import SLEEP, Work
from sim.notify.timed.batches import BATCHER, distinct, statement_for
from sim.notify.timed.client import Client, ClientGroup, ClientServer
from sim.sql.statement import Notification


class Tagged(str):
    """A payload with the tag of its writer's commit, so that its wait counts as latency."""

    tag: int


class Batcher(Client):
    """At each tick it sends, in one transaction, what the others have committed since the last."""

    def __init__(self, simulation: ClientServer, group: ClientGroup, database: str) -> None:
        self.waiting: list[tuple[Notification, int]] = []  # with their tags
        name = f"{BATCHER}[{database}]"
        super().__init__(simulation, group, len(group.clients), simulation.kernel, name, database)
        self.withheld = None

    def take(self, committed: Iterable[Notification], tag: int) -> None:
        if not self.waiting:
            self.process.wake()
        self.waiting += ((each, tag) for each in committed)

    def _main(self) -> Work:
        simulation, keys = self.simulation, self.simulation.workload.batcher
        assert keys
        while True:
            if not self.waiting:
                yield SLEEP
                continue
            yield from simulation.sleep(self.process, -simulation.clock.now % keys.every)
            if self.server is None or self.server.ending:
                yield from self._reconnect()
            batch, self.waiting = self.waiting, []
            notify = []
            for each, place in distinct((each for each, _ in batch), keys.fold).items():
                payload = Tagged(each.payload)
                payload.tag = batch[place][1]
                notify.append(each._replace(payload=payload))
            if error := (yield from self._send(statement_for(notify))):
                simulation.errors[error] += 1
            self.group.counts["failed_transactions" if error else "batches"] += 1
            simulation.last_activity = simulation.clock.now
