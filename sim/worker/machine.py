"""A producer and its workers as a step machine; specs/worker/Workers.tla is its twin.

The life of one job:

1. The producer INSERTs it, and NOTIFYs in the same transaction or after the COMMIT.
2. The server sends the notification to each session whose LISTEN has committed. Equal ones of one
   transaction arrive as one.
3. A worker's client Receives it, and sets the worker's flag.
4. The worker clears the flag and SELECTs a job, FOR UPDATE SKIP LOCKED, in some order.

Of the queue it assumes only step 2, with one exception on released servers: with no listener, the
tail can pass a commit that is under way, and a LISTEN from then on misses its notification.

Left out: jobs that fail or are scheduled for later, and a fetch that fails. Fetches use another
connection than LISTEN.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

from sim.base.text import plural, some
from sim.core import bounds as core
from sim.core.bounds import bound
from sim.core.machine import Move, Variables, Violation
from sim.core.mechanism import Model
from sim.core.table import NO_ARG, Options, TableMachine
from sim.core.trace import Frame, Narration
from sim.search.tla import Record
from sim.worker.protocols import Protocol

PRODUCER: Final = "producer"
SERVER: Final = "server"
NO_STRANDED_JOB: Final = "NoStrandedJob"
FIRST_LISTEN: Final = "first-listen"

INSERT: Final = "INSERT"
PRE_COMMIT: Final = "PreCommit"
ADVANCE_TAIL: Final = "AdvanceTail"
COMMIT: Final = "COMMIT"
NOTIFY: Final = "NOTIFY"
CRASH: Final = "Crash"
START: Final = "Start"
RECONNECT: Final = "Reconnect"
LISTEN: Final = "LISTEN"
BARRIER: Final = "Barrier"
SELECT: Final = "SELECT"
RECEIVE: Final = "Receive"
CLEAR_FLAG: Final = "ClearFlag"
DISCONNECT: Final = "Disconnect"
GO_SILENT: Final = "GoSilent"
HEARTBEAT: Final = "Heartbeat"
POLL: Final = "Poll"

MOST_WORKERS = 1000
ENDLESS = 10**9


@dataclass(frozen=True)
class Bounds(core.Bounds):
    workers: int = bound(1, 1, MOST_WORKERS, "workers")
    starting: int = bound(0, 0, MOST_WORKERS, "those of the workers that have yet to start")
    inserts: int = bound(2, 1, ENDLESS, "jobs in all")
    batch: int = bound(1, 1, 1000, "jobs in one transaction")
    disconnects: int = bound(0, 0, ENDLESS, "connections that are lost, and seen to be")
    silences: int = bound(0, 0, ENDLESS, "connections that die in silence")
    crashes: int = bound(0, 0, ENDLESS, "crashes of the producer")


class Worker(NamedTuple):
    connection: str  # "none" before it starts; "up", "silent" or "lost"
    listening: bool = False  # as the server has it
    #: It registered after the tail had passed the commit that is under way.
    late: bool = False
    inbox: int = 0  # notifications on their way to it
    flag: bool = False
    to_do: tuple[str, ...] = ()


class Workers(TableMachine):
    SOURCE: Final = dict.fromkeys(  # type: ignore[misc]
        (
            INSERT, PRE_COMMIT, ADVANCE_TAIL, COMMIT, NOTIFY, CRASH, START, RECONNECT, LISTEN,
            BARRIER, RECEIVE, CLEAR_FLAG, SELECT, DISCONNECT, GO_SILENT, HEARTBEAT, POLL,
        ),
        "",
    )  # fmt: skip
    INTERNAL = frozenset(
        {COMMIT, NOTIFY, RECONNECT, LISTEN, BARRIER, RECEIVE, CLEAR_FLAG, SELECT, HEARTBEAT}
    )
    STARTS = frozenset({INSERT, START, DISCONNECT, GO_SILENT})

    def __init__(self, model: Model) -> None:
        protocol: Protocol = model.protocol
        bounds: Bounds = model.bounds
        names = [f"w{i + 1}" for i in range(bounds.workers)]
        steps = {
            INSERT: self._insert, PRE_COMMIT: self._pre_commit, ADVANCE_TAIL: self._advance_tail,
            COMMIT: self._commit, NOTIFY: self._notify, CRASH: self._crash, START: self._connect,
            RECONNECT: self._connect, LISTEN: self._listen, BARRIER: self._barrier,
            RECEIVE: self._receive, CLEAR_FLAG: self._clear_flag, SELECT: self._select,
            DISCONNECT: self._disconnect, GO_SILENT: self._go_silent, HEARTBEAT: self._heartbeat,
            POLL: self._poll,
        }  # fmt: skip
        super().__init__([PRODUCER, SERVER, *names], steps)
        self.protocol, self.bounds, self._excused = protocol, bounds, model.excused
        #: A poll only bounds a wait, so a search has none.
        self._polls = model.situation is None
        # In transaction mode LISTEN stays with a server connection that the worker gives back.
        self._hears = protocol.pool != "transaction"
        running = bounds.workers - bounds.starting
        self.workers = {
            name: Worker("up", self._hears) if i < running else Worker("none")
            for i, name in enumerate(names)
        }
        self.waiting = 0  # committed jobs
        self.phase = "idle"  # then "inserted"; perhaps "queued" and "passed"; or "committed"
        self.batch = 0
        self.left = Record(
            inserts=bounds.inserts,
            disconnects=bounds.disconnects,
            silences=bounds.silences,
            crashes=bounds.crashes,
        )
        #: How many of the waiting jobs only the lost first LISTEN has left unannounced.
        self._missed = 0
        #: The narrated moves that cost a job its wakeup: each one's number, step, and how.
        self._slips: list[tuple[int, str, str]] = []

    def options(self, backend: str) -> Options:
        if backend == SERVER:
            alone = not any(each.listening for each in self.workers.values())
            return {ADVANCE_TAIL: NO_ARG} if self.phase == "queued" and alone else {}
        if backend == PRODUCER:
            return self._producer_options()
        worker, left = self.workers[backend], self.left
        found = [RECEIVE] * bool(worker.inbox)
        step = next(iter(self._to_do(worker)), None)
        if worker.connection == "none":
            found.append(START)
        elif worker.connection == "lost":
            found.append(RECONNECT)
        elif worker.connection == "up":
            found += [DISCONNECT] * bool(left["disconnects"]) + [GO_SILENT] * bool(left["silences"])
        elif self.protocol.heartbeat:
            found.append(HEARTBEAT)
        locked = step == BARRIER and self.phase in ("queued", "passed")
        if step and not locked and (worker.connection == "up" or step in (SELECT, CLEAR_FLAG)):
            found.append(step)
        if self._polls and worker.connection != "none":
            found.append(POLL)
        return dict.fromkeys(found, NO_ARG)

    def _producer_options(self) -> Options:
        protocol = self.protocol
        if self.phase == "idle":
            return {INSERT: range(1, min(self.bounds.batch, self.left["inserts"]) + 1)}
        found = [NOTIFY if self.phase == "committed" else COMMIT]
        exposed = protocol.server == "released" and protocol.notify == "in-transaction"
        found += [PRE_COMMIT] * (self.phase == "inserted" and exposed)
        found += [CRASH] * (self.phase in ("inserted", "committed") and self.left["crashes"] > 0)
        return dict.fromkeys(found, NO_ARG)

    def _to_do(self, worker: Worker) -> tuple[str, ...]:
        """With nothing else to do, a worker whose flag is set wakes."""
        if worker.to_do or not worker.flag:
            return worker.to_do
        return (
            (CLEAR_FLAG, SELECT) if self.protocol.wake == "clear-before" else (SELECT, CLEAR_FLAG)
        )

    def apply(self, move: Move) -> Any:
        outcome = super().apply(move)
        self._check()
        return outcome

    def _check(self) -> None:
        if not self.waiting or self.phase != "idle" or NO_STRANDED_JOB in self.violations:
            return
        workers = self.workers.items()
        sleeper = next((name for name, w in workers if w.connection in ("up", "silent")), None)
        if sleeper and all(self.INTERNAL.isdisjoint(self.options(name)) for name in self.workers):
            fault = FIRST_LISTEN if self._missed >= self.waiting else ""
            jobs = plural(self.waiting, "committed job")
            said = f"{sleeper} sleeps and takes itself to be connected, with {jobs} waiting"
            if fault not in self._excused:
                found = Violation(NO_STRANDED_JOB, sleeper, said, self.moves, fault)
                self.violations[NO_STRANDED_JOB] = found

    # The producer and the server.

    def _spend(self, what: str, count: int = 1) -> None:
        self.left = Record(self.left | {what: self.left[what] - count})

    def _insert(self, _: str, count: int) -> None:
        self._spend("inserts", count)
        self.phase, self.batch = "inserted", count

    def _pre_commit(self, _: str, __: int) -> None:
        self.phase = "queued"

    def _advance_tail(self, _: str, __: int) -> None:
        self.phase = "passed"

    def _commit(self, producer: str, _: int) -> tuple[int, list[str]]:
        count = self.batch
        self.waiting += count
        if self.protocol.notify == "after-commit":
            self.phase = "committed"
            return count, []
        late = any(each.late for each in self.workers.values())
        told = self._notify(producer, 0)
        self._missed += count * (late and not told)
        return count, told

    def _notify(self, _: str, __: int) -> list[str]:
        told = [name for name, each in self.workers.items() if each.listening and not each.late]
        for name, each in self.workers.items():
            self.workers[name] = each._replace(inbox=each.inbox + (name in told), late=False)
        self.phase, self.batch = "idle", 0
        return told

    def _crash(self, _: str, __: int) -> bool:
        self._spend("crashes")
        committed, self.phase, self.batch = self.phase == "committed", "idle", 0
        return committed

    # A worker.

    def _change(self, name: str, **changes: Any) -> None:
        self.workers[name] = self.workers[name]._replace(**changes)

    def _done(self, name: str, **changes: Any) -> None:
        self._change(name, to_do=self._to_do(self.workers[name])[1:], **changes)

    def _connect(self, name: str, _: int) -> None:
        protocol, worker = self.protocol, self.workers[name]
        listen = (LISTEN, BARRIER) if protocol.barrier else (LISTEN,)
        routine = {
            "listen-fetch": (*listen, SELECT),
            "fetch-listen": (SELECT, *listen),
            "listen": listen,
            "nothing": (),
        }[protocol.start if worker.connection == "none" else protocol.reconnect]
        self._change(name, connection="up", to_do=worker.to_do + routine)

    def _listen(self, name: str, _: int) -> None:
        self._done(name, listening=self._hears, late=self._hears and self.phase == "passed")

    def _barrier(self, name: str, _: int) -> None:
        self._done(name)

    def _receive(self, name: str, _: int) -> None:
        self._change(name, inbox=self.workers[name].inbox - 1, flag=True)

    def _poll(self, name: str, _: int) -> None:
        self._change(name, flag=True)

    def _clear_flag(self, name: str, _: int) -> None:
        self._done(name, flag=False)

    def _select(self, name: str, _: int) -> bool:
        found = self.waiting > 0
        self.waiting -= found
        self._missed = min(self._missed, self.waiting)
        to_do = self._to_do(self.workers[name])
        self._change(name, to_do=to_do if found and self.protocol.fetch == "all" else to_do[1:])
        return found

    def _cut(self, name: str, connection: str) -> None:
        """What was on its way is gone, and so is what it still had to say on that connection."""
        worker = self.workers[name]
        to_do = tuple(each for each in worker.to_do if each not in (LISTEN, BARRIER))
        self.workers[name] = Worker(connection, flag=worker.flag, to_do=to_do)

    def _disconnect(self, name: str, _: int) -> None:
        self._spend("disconnects")
        self._cut(name, "lost")

    def _go_silent(self, name: str, _: int) -> None:
        self._spend("silences")
        self._cut(name, "silent")

    def _heartbeat(self, name: str, _: int) -> None:
        self._change(name, connection="lost")

    # For searches and traces.

    def state(self) -> Variables:
        def record(each: Worker) -> Record:
            return Record(zip((*Worker._fields[:-1], "toDo"), each, strict=True))

        return {
            "waiting": self.waiting,
            "phase": self.phase,
            "inserted": self.batch,
            "worker": Record((name, record(each)) for name, each in self.workers.items()),
            "left": self.left,
        }

    def save(self) -> Any:
        return self.waiting, self.phase, self.batch, self.left, self._missed, *self.workers.values()

    def load(self, saved: Any) -> None:
        self.waiting, self.phase, self.batch, self.left, self._missed, *workers = saved
        self.workers = dict(zip(self.workers, workers, strict=True))

    def fingerprint(self) -> Hashable:
        missed = self._missed if self._excused else 0
        return self.waiting, self.phase, self.batch, self.left, missed, *self.workers.values()

    def frame(self, watched: Collection[str] | None = None) -> Frame:
        return {"jobs waiting": self.waiting}

    def note(self, move: Move, outcome: Any) -> str:
        inside, step = self.protocol.notify == "in-transaction", move.step
        if step == INSERT:
            notifies = ", each with a NOTIFY" if move.arg > 1 else ", with a NOTIFY"
            return plural(move.arg, "job") + notifies * inside
        if step == COMMIT and inside:
            merged = f"{outcome[0]} equal notifications merge; " * (outcome[0] > 1)
            return f"{merged}{some(outcome[1]) or 'nobody'} is notified"
        if step == NOTIFY:
            return f"{some(outcome) or 'nobody'} is notified"
        if step == CRASH:
            return "before its NOTIFY" if outcome else "the transaction rolls back"
        if step == SELECT:
            return "takes a job" if outcome else "finds no job"
        if step == LISTEN and not self._hears:
            return "the pooler takes the server connection back"
        if step == LISTEN and self.workers[move.backend].late:
            return "starts at the tail, past that notification"
        return _NOTES.get(step, "")

    def narrate(
        self, move: Move, make: Callable[[], Any], watched: Collection[str] | None
    ) -> tuple[Any, Narration]:
        before = self.workers.get(move.backend)
        outcome, told = super().narrate(move, make, watched)
        if slip := self._slip(move.step, outcome, before):
            self._slips.append((self.moves, move.step, slip))
        return outcome, told

    def _slip(self, step: str, outcome: Any, before: Worker | None) -> str:
        protocol = self.protocol
        if step == ADVANCE_TAIL:
            return "a LISTEN from now on misses it"
        if step == COMMIT and protocol.notify == "in-transaction" and not outcome[1]:
            return "no worker hears of this job, and none fetches later"
        if step == NOTIFY and not outcome:
            return "no worker hears this, and none fetches later"
        if step == CRASH and outcome:
            return "the job has committed, and its NOTIFY is never sent"
        if not (before and self.waiting):
            return ""
        if step in (DISCONNECT, GO_SILENT) and before.inbox:
            return "the notification on its way is lost, and no fetch makes up for it"
        if step == CLEAR_FLAG and protocol.wake == "clear-after":
            return "forgets a notification that came during the fetch"
        if step == SELECT and protocol.fetch == "one":
            return "takes only one job, and no notification comes for the rest"
        return ""

    def cause(self, violation: Violation) -> tuple[int, str] | None:
        known = violation.fault == FIRST_LISTEN
        slips = (e for e in reversed(self._slips) if (e[1] == ADVANCE_TAIL) == known)
        return next(((at, said) for at, _, said in slips if at <= violation.move), None)

    def setting(self) -> str:
        running = list(self.workers)[: self.bounds.workers - self.bounds.starting]
        said = f"At first, {some(running)} has run LISTEN and sleeps." if running else ""
        return f"{said} Nobody else listens in the database.".strip()


_NOTES = {
    PRE_COMMIT: "COMMIT has queued the notification, and waits for the disk",
    ADVANCE_TAIL: "with no listener, the queue's tail passes that notification",
    BARRIER: "a NOTIFY of its own, which waits for any commit under way",
    RECEIVE: "a notification, which sets its flag",
    DISCONNECT: "the listening connection is lost",
    GO_SILENT: "the listening connection dies, and nothing tells the worker",
    HEARTBEAT: "gets no answer, so drops the connection",
}
