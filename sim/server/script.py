"""A script on a real server: one statement at a time, settling after each."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import TYPE_CHECKING, Any

from sim.base.errors import NoVerdict
from sim.server.backends import TRACING, held, traced_wakeups
from sim.server.client import Client
from sim.server.cluster import Cluster
from sim.server.history import LAST_TICK
from sim.server.sessions import USAGE, Sessions
from sim.sql import Disconnect, Sleep, Statement
from sim.sql import statement as kinds

if TYPE_CHECKING:
    from sim.scenario import Scenario

_QUICK_START = {"fsync": "off", "shared_buffers": "8MB"}  # neither shows in a script


@dataclass
class _Session:
    """One name of the script. After \\q it connects again."""

    client: Client | None = None
    pids: set[int] = field(default_factory=set)
    received: list[list[Any]] = field(default_factory=list)
    noted: int = 0  # of the client's deliveries
    useful_wakeups: int = 0

    def note_deliveries(self, step: int) -> None:
        new = self.client.history.received[self.noted :] if self.client else []
        self.received += ([step, each.channel, each.payload] for each in new)
        self.noted += len(new)
        # One statement commits at most once, so one wakeup brings all that it delivers.
        self.useful_wakeups += bool(new)


def script_items(scenario: Scenario) -> Iterator[tuple[int, str, Statement | Sleep | Disconnect]]:
    """Each step's number, session and items, with the random values that the model draws."""
    seed = scenario.seed
    states: dict[str, tuple[dict[str, Any], Random]] = {}
    for step, (name, program) in enumerate(scenario.script or ()):
        if name not in states:
            variables = {"scale": 1, "default_seed": seed, "random_seed": seed}
            states[name] = variables, Random(f"{seed}/{name}")
        for item in program.run(*states[name]):
            yield step, name, item


def run_script(scenario: Scenario, cluster: Cluster) -> dict[str, Any]:
    script = scenario.script or ()
    named = {step.session: _Session() for step in script}
    sessions = Sessions(cluster, scenario, len(named), TRACING | _QUICK_START)
    errors: list[list[Any]] = []
    usage: list[list[Any]] = []

    def connect(name: str) -> Client:
        client = named[name].client = sessions.connect(name, scenario.database(name))
        named[name].pids.add(client.pid)
        return client

    for name in named:  # in the model's order, which is that of their ProcNumbers
        connect(name)
    for step, name, item in script_items(scenario):
        session = named[name]
        if isinstance(item, Sleep):
            time.sleep(item.ns / 1e9)
        elif isinstance(item, Disconnect):
            if session.client:
                sessions.disconnect(session.client)
            session.client, session.noted = None, 0
        else:
            client = session.client or connect(name)
            with held(_rivals(sessions, client, item)):
                value = _execute(sessions, client, item)
            if value is not None:
                usage.append([step, value])
            if client.error:
                errors.append([step, client.error])
        sessions.settle()
        for each in named.values():
            each.note_deliveries(step)

    if next(sessions.ticks) > LAST_TICK:
        raise NoVerdict(f"a script on a server is limited to {LAST_TICK:,} messages")
    by_pid = traced_wakeups(cluster)
    results: dict[str, dict[str, Any]] = {}
    for name, session in named.items():
        wakeups = sum(by_pid[pid] for pid in session.pids)
        results[name] = {
            "wakeups": wakeups,
            "needless_wakeups": wakeups - session.useful_wakeups,
            "deliveries": len(session.received),
            "received": session.received,
        }
    summed = ("deliveries", "wakeups", "needless_wakeups")
    totals = {
        "notifications": sum(client.history.notifications for client in sessions.all),
        **{key: sum(each[key] for each in results.values()) for key in summed},
    }
    run = sessions.conclude([step.program for step in script])
    return run | {"totals": totals, "sessions": results, "errors": errors, "queue_usage": usage}


def _rivals(sessions: Sessions, client: Client, statement: Statement) -> list[Client]:
    """The listeners that the statement may signal.

    A notifier advances the tail after it has signalled. On a busy machine a listener can read
    in between, and the tail then ends up further on. A script means the other order.
    """
    if not statement.notify and statement.kind != kinds.COMMIT:
        return []
    return [each for each in sessions.connected if each is not client and each.history.channels]


def _execute(sessions: Sessions, client: Client, statement: Statement) -> float | None:
    """Run a statement. Returns what pg_notification_queue_usage() gave it, if it got that far."""
    if statement.usage and " ".join(statement.text.lower().split()) != USAGE.text.lower():
        # The value may be buried in an expression. Asking first changes nothing: the
        # statement is about to advance the tail to the same place.
        value = None if client.history.failed else sessions.queue_usage()
        client.execute(statement)
        return value
    client.execute(statement)
    return float(client.value or 0) if statement.usage and not client.error else None
