"""The driver for scripts: one statement at a time, and the system settles after each."""

from __future__ import annotations

from random import Random
from typing import TYPE_CHECKING, Any

from sim.notify.machine.machine import Machine
from sim.notify.machine.session import Session
from sim.notify.machine.state import Geometry
from sim.notify.machine.steps import IDLE
from sim.sql import Sleep, Statement

if TYPE_CHECKING:
    from sim.notify.machine.state import Backend, Entry
    from sim.notify.protocols.protocol import Protocol
    from sim.scenario import Scenario

_WARNING_INTERVAL = 5 * 10**9  # QUEUE_FULL_WARN_INTERVAL; only sleeps take time in a script


def run_script(scenario: Scenario, protocol: Protocol) -> dict[str, Any]:
    def drive(machine: Machine) -> dict[str, Any]:
        return _Script(scenario, machine).run()

    machine = Machine(protocol, Geometry.of(scenario.settings))
    run = drive(machine)
    violations = []
    if machine.monitor.violations:
        from sim.notify.record import explain

        violations = explain(drive, machine)
    return {"protocol": protocol.name, "seed": scenario.seed, "violations": violations, **run}


class _Client:
    """A script's session, through all its connections."""

    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.rng = Random(f"{seed}/{name}")
        self.variables: dict[str, Any] = {"scale": 1, "default_seed": seed, "random_seed": seed}
        self.session: Session | None = None
        self.backends: list[Backend] = []
        self.received: list[list[Any]] = []


class _Script:
    def __init__(self, scenario: Scenario, machine: Machine) -> None:
        assert scenario.script is not None
        self.scenario = scenario
        self.steps = scenario.script
        self.machine = machine
        names = dict.fromkeys(step.session for step in self.steps)
        self.clients = {name: _Client(name, scenario.seed) for name in names}
        self.owners: dict[Backend, _Client] = {}
        self.step = 0
        self.now = 0
        self.warned_at = -_WARNING_INTERVAL
        self.errors: list[list[Any]] = []
        self.queue_usage: list[list[Any]] = []
        self.warnings: list[list[Any]] = []
        machine.on_deliver = self._delivered
        machine.on_half_full = self._half_full

    def run(self) -> dict[str, Any]:
        for client in self.clients.values():
            self._session(client)
        for step, (name, program) in enumerate(self.steps):
            self.step = step
            client = self.clients[name]
            for item in program.run(client.variables, client.rng):
                if isinstance(item, Statement):
                    self._execute(self._session(client), item)
                elif isinstance(item, Sleep):
                    self.now += item.ns
                elif client.session is not None:
                    client.session.disconnect()
                    client.session = None
                self._settle()
        run = self._counters()
        # What a listener in a transaction is owed shows only once that has ended.
        for client in self.clients.values():
            if client.session is not None and client.session.in_block:
                client.session.rollback()
                self._settle()
        return run

    def _session(self, client: _Client) -> Session:
        if client.session is None:
            name, number = client.name, len(client.backends)
            while number and (name in self.clients or name in self.machine.backends):
                number += 1
                name = f"{client.name}#{number}"
            backend = self.machine.connect(name, self.scenario.database(client.name))
            client.backends.append(backend)
            client.session = Session(self.machine, backend)
            self.owners[backend] = client
        return client.session

    def _execute(self, session: Session, statement: Statement) -> None:
        self.now += statement.sleep
        session.execute(statement)
        outcome = None
        while outcome is None:
            while session.backend.pc is not IDLE:  # nobody else runs, so nothing blocks it
                self.machine.step(session.backend)
            outcome = session.finish()
        if outcome.error:
            self.errors.append([self.step, outcome.error])
        if outcome.usage is not None:
            self.queue_usage.append([self.step, outcome.usage])

    def _settle(self) -> None:
        self.machine.settle()
        self.machine.monitor.check_quiet()

    def _delivered(self, backend: Backend, entry: Entry) -> None:
        self.owners[backend].received.append([self.step, entry.channel, entry.payload])

    def _half_full(self, _: Backend) -> None:
        if self.now - self.warned_at < _WARNING_INTERVAL:
            return
        self.warned_at = self.now
        message = f"NOTIFY queue is {self.machine.usage():.0%} full"
        if slowest := self.machine.slowest_listener():
            message += f"; {self.owners[slowest].name} is among those with the oldest position"
        self.warnings.append([self.step, message])

    def _counters(self) -> dict[str, Any]:
        """A copy, as things stand at the end of the script."""
        machine = self.machine
        sessions = {}
        for name, client in self.clients.items():
            wakeups = sum(each.wakeups for each in client.backends)
            sessions[name] = {
                "wakeups": wakeups,
                "needless_wakeups": wakeups - sum(each.useful_wakeups for each in client.backends),
                "deliveries": len(client.received),
                "deliveries_per_s": 0,
                "received": list(client.received),
            }
        summed = ("deliveries", "wakeups", "needless_wakeups")
        return {
            "totals": {
                "transactions": 0,
                "transactions_per_s": 0,
                "notifications": machine.notifications,
                "signals": machine.signals_sent,
                **{key: sum(each[key] for each in sessions.values()) for key in summed},
                "peak_queue_pages": machine.peak_pages,
            },
            "wakeups_by_cause": dict(sorted(machine.wakeups_by_cause.items())),
            "sessions": sessions,
            "errors": self.errors,
            "queue_usage": self.queue_usage,
            "warnings": self.warnings,
        }
