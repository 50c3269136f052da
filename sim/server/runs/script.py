"""A script on a real server: one statement at a time, settling after each."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sim.base.errors import NoVerdict
from sim.base.text import printable
from sim.core.run import Run, SessionFigures
from sim.scenario import steps
from sim.server.backends import TRACING, Spinning, held, traced_wakeups
from sim.server.cluster import Cluster
from sim.server.history import LAST_TICK
from sim.server.runs.connection import ScenarioConnection
from sim.server.runs.sessions import USAGE, Sessions
from sim.sql import Disconnect, Sleep, Statement
from sim.sql import statement as kinds
from sim.sql.reader import normal

if TYPE_CHECKING:
    from sim.scenario import Scenario

#: The first two do not show in a script. Nobody would ever release a lock that it waits for.
QUICK = {"fsync": "off", "shared_buffers": "8MB", "lock_timeout": "5s"}
_MOST_NOTES = 3


@dataclass
class _ScriptSession:
    """One name of the script. After \\q it connects again."""

    client: ScenarioConnection | None = None
    pids: set[int] = field(default_factory=set)
    received: list[list[Any]] = field(default_factory=list)
    noted: int = 0  # of the client's deliveries
    useful_wakeups: int = 0
    fatal: str | None = None  # the SQLSTATE with which the server has ended it

    def note_deliveries(self, step: int) -> None:
        new = self.client.history.received[self.noted :] if self.client else []
        self.received += ([step, each.channel, each.payload] for each in new)
        self.noted += len(new)
        # Listeners are held during a message, so one wakeup brings all that it delivers.
        self.useful_wakeups += bool(new)


def script_items(scenario: Scenario) -> Iterator[tuple[int, str, Statement | Sleep | Disconnect]]:
    """Each step's number, session and items, with the random values that the model draws."""
    return steps.script_items(scenario.script or (), scenario.seed)


def run_script(scenario: Scenario, cluster: Cluster) -> Run:
    script = scenario.script or ()
    named = {step.session: _ScriptSession() for step in script}
    # From 17 on ProcNumbers are reused in turn, and in the model never: leave room for all.
    returns = sum(item == Disconnect() for _, _, item in script_items(scenario))
    sessions = Sessions(cluster, scenario, len(named) + min(returns, 1000), TRACING | QUICK)
    errors: list[list[Any]] = []
    usage: list[list[Any]] = []
    ended: list[list[Any]] = []
    notes: list[str] = []

    def connect(name: str) -> ScenarioConnection:
        client = named[name].client = sessions.connect(name, scenario.database(name))
        named[name].pids.add(client.pid)
        return client

    def leave(session: _ScriptSession, fatal: str | None = None) -> None:
        if session.client:
            sessions.disconnect(session.client)
        session.client, session.noted, session.fatal = None, 0, fatal

    def send(step: int, name: str, message: list[Statement]) -> None:
        client = named[name].client or connect(name)
        message = client.bind(message)
        with held(_rivals(sessions, client, message)):
            usage.extend([step, value] for value in _execute(sessions, client, message))
        if client.error:
            errors.append([step, client.error])
            if sessions.as_written and client.error != "25P02" and not client.ended:
                notes.append(f"Statement {step} fails there: {printable(client.message)}")

    for name in named:  # in the model's order, which is that of their ProcNumbers
        connect(name)
    message: list[Statement] = []
    for step, name, item in script_items(scenario):
        session, told = named[name], False
        if isinstance(item, Sleep):
            time.sleep(item.ns / 1e9)
        elif isinstance(item, Disconnect):
            leave(session)
        else:
            message.append(item)
            if item.more:
                continue
            if session.fatal:
                errors.append([step, session.fatal])
                session.fatal = None
            else:
                send(step, name, message)
                told = bool(session.client and session.client.ended)
            message = []
        try:
            sessions.settle()
        except Spinning as error:
            raise NoVerdict(f"after statement {step} {error}") from None
        for other, each in named.items():
            each.note_deliveries(step)
            if each.client and (sqlstate := each.client.ended):
                ended.append([step, other, sqlstate])
                leave(each, None if told and each is session else sqlstate)

    if next(sessions.ticks) > LAST_TICK:
        raise NoVerdict(f"a script on a server is limited to {LAST_TICK:,} messages")
    by_pid = traced_wakeups(cluster)
    results: dict[str, SessionFigures] = {}
    for name, session in named.items():
        wakeups = sum(by_pid[pid] for pid in session.pids)
        results[name] = {
            "wakeups": wakeups,
            "needless_wakeups": wakeups - session.useful_wakeups,
            "deliveries": len(session.received),
            "received": session.received,
        }
    totals = {
        "deliveries": sum(each["deliveries"] for each in results.values()),
        "wakeups": sum(each["wakeups"] for each in results.values()),
        "needless_wakeups": sum(each["needless_wakeups"] for each in results.values()),
    }
    if not sessions.unseen:
        totals["notifications"] = sum(client.history.notifications for client in sessions.all)
    run = sessions.conclude([step.program for step in script])
    run["notes"] += notes[:_MOST_NOTES]
    return run | {
        "totals": totals, "sessions": results, "errors": errors, "queue_usage": usage,
        "ended": ended,
    }  # fmt: skip


def _rivals(
    sessions: Sessions, client: ScenarioConnection, message: list[Statement]
) -> list[ScenarioConnection]:
    """The listeners that the message may signal.

    A notifier advances the tail after it has signalled. On a busy machine a listener can read
    in between, and the tail then ends up further on. A script means the other order.
    """
    unseen = sessions.as_written and any(each.foreign for each in message)
    if not (unseen or any(each.notify or each.kind == kinds.COMMIT for each in message)):
        return []
    others = (each for each in sessions.connected if each is not client)
    return [each for each in others if each.history.channels or each.history.unseen]


def _execute(
    sessions: Sessions, client: ScenarioConnection, message: list[Statement]
) -> list[float]:
    """Send a message. Returns what pg_notification_queue_usage() gave the statements that ran."""
    asking = [index for index, each in enumerate(message) if each.usage]
    # The value may be buried in an expression. Asking first changes nothing: the statement is
    # about to advance the tail to the same place.
    buried = [index for index in asking if normal(message[index].text) != normal(USAGE.text)]
    failed = client.history.failed
    before = sessions.queue_usage() if buried and not failed else 0.0
    client.execute(*message)
    ran = len(client.values)
    return [
        before if index in buried else float(client.values[index] or 0)
        for index in asking
        if index < ran or (index == ran and index in buried and client.error != "25P02")
    ]
