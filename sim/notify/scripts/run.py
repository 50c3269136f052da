"""The driver for scripts: one statement at a time, and the system settles after each."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush
from random import Random
from typing import TYPE_CHECKING, Any, Final

from sim.base.errors import InputError
from sim.core.run import Run, SessionFigures
from sim.notify.machine.machine import Machine
from sim.notify.machine.session import Session
from sim.notify.machine.state import Geometry
from sim.notify.machine.steps import IDLE
from sim.notify.unheard import causes
from sim.notify.unheard.ledger import Caller, Ledger
from sim.sql import Sleep, Statement
from sim.sql.connection import FATAL, TERMINATED
from sim.sql.lexer import OverLimit
from sim.sql.pgbench import presets
from sim.sql.weight import Weight

if TYPE_CHECKING:
    from sim.notify.machine.state import Backend, Entry
    from sim.notify.protocols.protocol import Protocol
    from sim.scenario import Scenario

_WARNING_INTERVAL = 5 * 10**9  # QUEUE_FULL_WARN_INTERVAL; only sleeps take time in a script
_SUMMED: Final = ("deliveries", "wakeups", "needless_wakeups")


def run_script(scenario: Scenario, protocol: Protocol) -> Run:
    drive = partial(play, scenario)
    machine = Machine(protocol, Geometry.of(scenario.settings))
    run = drive(machine)
    violations = []
    if machine.monitor.violations:
        from sim.notify.traces.record import explain

        violations = explain(drive, machine)
    return {"protocol": protocol.name, "seed": scenario.seed, "violations": violations, **run}


def play(scenario: Scenario, machine: Machine, after: Callable[[int], None] | None = None) -> Run:
    """`after` gets each step's number once it has settled, and one more after the rollbacks."""
    return _Script(scenario, machine).run(after or (lambda _: None))


class _Client:
    """A script's session, through all its connections."""

    def __init__(self, name: str, seed: int) -> None:
        self.name = name
        self.rng = Random(f"{seed}/{name}")
        self.variables = presets(seed)
        self.session: Session | None = None
        self.backends: list[Backend] = []
        self.received: list[list[Any]] = []
        self.fatal: str | None = None  # the SQLSTATE with which the server has ended it
        self.dropping = False  # the rest of a message that found the connection gone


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
        self.ended: list[list[Any]] = []
        self.weight = Weight()
        self.defaults = scenario.settings.session_defaults()
        #: Of the idle sessions with a timeout: when it ends them, and how.
        self.deadlines: dict[_Client, tuple[int, str]] = {}
        self.stirred: list[Backend] = []  # those that may have a step to run
        self.ledger = Ledger(machine)
        machine.on_interrupt = self.stirred.append
        machine.on_deliver = self._delivered
        machine.on_fatal = self._lost
        machine.on_half_full = self._half_full

    def run(self, after: Callable[[int], None]) -> Run:
        for client in self.clients.values():
            self._session(client)
        for step, (name, program) in enumerate(self.steps):
            self.step = self.ledger.step = step
            client = self.clients[name]
            for item in program.run(client.variables, client.rng):
                if isinstance(item, Statement):
                    self._send(client, item)
                    if item.more:
                        continue
                elif isinstance(item, Sleep):
                    self._wait(item.ns)
                else:
                    self._hang_up(client)
                self._settle()
            after(step)
        run = self._counters()
        # What a listener in a transaction is owed shows only once that has ended.
        for client in self.clients.values():
            if client.session is not None and client.session.in_block:
                client.session.rollback()
                self.stirred.append(client.session.backend)
                self._settle()
        after(len(self.steps))
        run["unheard"] = list(causes.entries(self.ledger.tallies()))
        run["cut_names"] = self.ledger.cut_names()
        return run

    def _session(self, client: _Client) -> Session:
        if client.session is None:
            name, number = client.name, len(client.backends)
            while number and (name in self.clients or name in self.machine.backends):
                number += 1
                name = f"{client.name}#{number}"
            backend = self.machine.connect(name, self.scenario.database(client.name))
            client.backends.append(backend)
            client.session = Session(self.machine, backend, defaults=self.defaults)
            self.owners[backend] = client
            self.ledger.watch(client.session, Caller(client.name))
            self._rest(client)
        return client.session

    def _send(self, client: _Client, statement: Statement) -> None:
        if client.fatal:  # as in psql, it fails, and the next message has a new connection
            self.errors.append([self.step, client.fatal])
            client.fatal, client.dropping = None, True
        if not client.dropping:
            self._execute(client, statement)
        client.dropping &= statement.more

    def _execute(self, client: _Client, statement: Statement) -> None:
        session = self._session(client)
        self.deadlines.pop(client, None)
        try:
            statement = session.admit(statement, self.now, start=False)
            if statement.notify:  # variables can make more than the file shows
                self.weight = self.weight.plus(Weight.of(statement))
        except (InputError, OverLimit) as error:
            raise self.scenario.error(
                f"step {self.step}: {error.cause}", "script", self.step
            ) from None
        self._wait(statement.sleep + (statement.work or 0))
        if statement.terminates:
            connected = (each.session for each in self.clients.values() if each.session)
            for victim in session.victims(statement, connected):
                self._end(self.owners[victim.backend], TERMINATED)
        session.execute(statement)
        outcome = None
        while outcome is None:
            while session.backend.pc is not IDLE:  # nobody else runs, so nothing blocks it
                self.machine.step(session.backend)
                if client.session is None:
                    client.dropping = True
                    return
            outcome = session.finish()
        if outcome.usage is not None:
            self.queue_usage.append([self.step, outcome.usage])
        if outcome.error:
            self.errors.append([self.step, outcome.error])
        if outcome.error in FATAL:
            self._end(client, outcome.error)
            client.fatal, client.dropping = None, True
        else:
            self.stirred.append(session.backend)
            self._rest(client)

    def _rest(self, client: _Client) -> None:
        session = client.session
        if session and session.has_timeouts and (deadline := session.deadline(self.now)):
            self.deadlines[client] = deadline

    def _wait(self, ns: int) -> None:
        self.now += ns
        for client, (at, sqlstate) in list(self.deadlines.items()) if ns else ():
            if at <= self.now:
                self._end(client, sqlstate)

    def _end(self, client: _Client, sqlstate: str) -> None:
        self._hang_up(client)
        client.fatal = sqlstate
        self.ended.append([self.step, client.name, sqlstate])
        self.warnings.append([self.step, f"{FATAL[sqlstate]} ends {client.name}'s connection"])

    def _lost(self, backend: Backend) -> None:
        """The machine has disconnected it."""
        self.owners[backend].session = None
        self.deadlines.pop(self.owners[backend], None)

    def _hang_up(self, client: _Client) -> None:
        if client.session is not None:
            self.ledger.exits(client.session.backend)
            client.session.disconnect()
        client.session = client.fatal = None
        self.deadlines.pop(client, None)

    def _settle(self) -> None:
        """Machine.settle, in its order, without a look at the backends that nothing has touched."""
        machine, stirred = self.machine, self.stirred
        due: list[tuple[int, int, int]] = []  # the round, the backend's number, and its index
        turn, seen = (0, -1), 0
        while True:
            for index in range(seen, len(stirred)):
                number = stirred[index].number
                heappush(due, (turn[0] + (number <= turn[1]), number, index))
            seen = len(stirred)
            if due:
                round_, number, index = heappop(due)
                turn = round_, number
                while machine.next_step(stirred[index]):
                    machine.step(stirred[index])
            elif machine.timers:
                turn = 0, -1
                stirred.append(next(iter(machine.timers)))
                machine.fire(stirred[-1])
            else:
                break
        stirred.clear()
        machine.monitor.check_quiet()

    def _delivered(self, backend: Backend, entry: Entry) -> None:
        self.owners[backend].received.append([self.step, entry.channel, entry.payload])
        self.ledger.unread.pop(entry, None)

    def _half_full(self, _: Backend) -> None:
        if self.now - self.warned_at < _WARNING_INTERVAL:
            return
        self.warned_at = self.now
        message = f"NOTIFY queue is {self.machine.usage():.0%} full"
        if slowest := self.machine.slowest_listener():
            message += f"; {self.owners[slowest].name} is among those with the oldest position"
        self.warnings.append([self.step, message])

    def _counters(self) -> Run:
        """A copy, as things stand at the end of the script."""
        machine = self.machine
        sessions: dict[str, SessionFigures] = {}
        for name, client in self.clients.items():
            wakeups = sum(each.wakeups for each in client.backends)
            sessions[name] = {
                "wakeups": wakeups,
                "needless_wakeups": wakeups - sum(each.useful_wakeups for each in client.backends),
                "deliveries": len(client.received),
                "deliveries_per_s": 0,
                "received": list(client.received),
            }
        return {
            "totals": {
                "transactions": 0,
                "transactions_per_s": 0,
                "notifications": machine.notifications,
                "signals": machine.signals_sent,
                **{key: sum(each[key] for each in sessions.values()) for key in _SUMMED},
                "peak_queue_pages": machine.peak_pages,
            },
            "wakeups_by_cause": dict(sorted(machine.wakeups_by_cause.items())),
            "sessions": sessions,
            "errors": self.errors,
            "queue_usage": self.queue_usage,
            "warnings": self.warnings,
            "ended": self.ended,
            "made_up": sorted({n.channel for each in self.scenario.effects for n in each.notify}),
        }
