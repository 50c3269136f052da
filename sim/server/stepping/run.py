"""One schedule on a real server: making its moves, and keeping what each of them did."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count

from sim.base.errors import NoVerdict
from sim.core.trace import Frame, Step
from sim.notify.machine import steps
from sim.server.connection import Broken, Error, Heard
from sim.server.properties import NO_CRASH, NO_ERROR, NO_HANG
from sim.server.stepping import binary, points, sql
from sim.server.stepping.clients import Clients, Transaction
from sim.server.stepping.schedule import PAGE, REAL, SEGMENT, UNLISTEN_ALL, Schedule, bare
from sim.server.stepping.sessions import TracedSession
from sim.server.stepping.stepper import SPIN, Stepper

#: Seconds to wait for a backend that a timer may wake.
GRACE = 0.3
#: Steps in a row with no new statement, past which backends count as going round in circles.
_MOST_STEPS = 3000


class SteppedRun:
    """Inside `with run.guarded():`, call `set_up`, then `send` and `step`, then `judge`."""

    def __init__(self, stepper: Stepper, schedule: Schedule, *, extras: bool = True) -> None:
        """With `extras`, backends also pause where the model has no step."""
        self.stepper = stepper
        self.schedule = schedule
        self.clients = Clients(schedule.backends)
        self.sessions: dict[str, TracedSession] = {}
        #: Each move made, with the `state` after it and what its backend would do `next`.
        self.steps: list[Step] = []
        self.errors: list[tuple[str, str]] = []
        #: Called once the server has come to rest after a move, with the steps that it took.
        self.watcher: Callable[[Sequence[Step]], None] = lambda _: None
        #: The server may carry the failure into later schedules.
        self.spoiled = False
        #: A tail that is this many pages behind at the end is pinned. A design may let it lag more
        #: than releases do, so by default only a whole segment counts.
        self.pinned_at = REAL.segment_pages
        self._ignores = frozenset(() if extras else (points.EXTRA,))
        self._numbers = count(1)
        self._open: dict[str, Transaction] = {}  # sent, and not yet seen to have committed
        self._waiting: dict[str, Step] = {}  # for the writer lock
        self._failing: set[str] = set()  # we have made them raise an error
        self._stop_page = self._since_statement = 0
        self._all_told = False  # the last batch was announced, and no listener was reading then

    def set_up(self) -> None:
        schedule = self.schedule
        self._origin = self.stepper.set_up(schedule.backends, schedule.start, schedule.max_pages)
        self.sessions = self.stepper.sessions
        self._keys = {name: each.key for name, each in self.sessions.items()}
        self._names = {each.pid: name for name, each in self.sessions.items()}
        self.clients.connect({name: each.pid for name, each in self.sessions.items()})
        for each in self.sessions.values():
            each.ignores = self._ignores
        self.first_state = self.state()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """A crash or a hang ends the schedule, and is its result."""
        # Only a blocked SIGCHLD can be waited for. Missing one costs time, nothing else.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        try:
            yield
        except Broken as broken:
            self._broken(broken.property, broken.message)
        except NoVerdict:
            if not self.stepper.crashed():
                raise
            self._broken(NO_CRASH, "a session cannot connect, as the server crashes")
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def state(self) -> Frame:
        return self.stepper.queue.state(self._keys, self._origin) | {"stopPage": self._stop_page}

    def tail_can_move(self) -> bool:
        """Would it? That only saves a search some idle steps."""
        state = self.steps[-1]["state"] if self.steps else self.first_state
        least = min((slot["pos"] for slot in state["slots"].values()), default=state["head"])
        # A position behind the tail shows a design in which something else holds that.
        return bool(state["tail"] < (least if least >= state["tail"] else state["head"]))

    def can_step(self, session: TracedSession) -> bool:
        """Waiters for NotifyQueueTailLock would race each other once it is released."""
        if session.at == steps.ADVANCE_TAIL:
            return not self.stepper.queue.held(session.tracee.tail_lock)
        return session.at is not None

    def target(self, session: TracedSession) -> str | None:
        sending = session.at == steps.SEND_SIGNAL
        return self._names.get(session.call.first & 0xFFFFFFFF, "another") if sending else None

    def can_fail_read(self, session: TracedSession) -> bool:
        """A session outlives an error only while its client waits for a reply."""
        return session.at == steps.TAKE_SNAPSHOT and session.busy

    def send(self, move: Step, *, doomed: bool = False) -> None:
        """An idle session's statement."""
        name, move = move["backend"], bare(move)
        session = self.sessions[name]
        self._since_statement = 0
        if move["step"] == steps.DISCONNECT:
            self.clients.leaves(name)
            session.ignores, session.lost = None, "it has left"
            self.stepper.cluster.disconnect(session.connection)
            return self._after(session, move)
        if move.get("actions") == UNLISTEN_ALL:
            move["unlisten"] = sorted(session.progress.channels) or move["unlisten"]
        witness = next(self.stepper.witnesses)
        write = f"INSERT INTO witness VALUES ({witness})"
        statement = sql.statement(move, self._numbers, session.progress.in_block, write)
        txn = self.clients.sends(move, statement, self._quiet())
        if move["step"] == steps.PRE_COMMIT:
            txn.witness, self._open[name] = witness, txn
        if statement.notes:
            move["notify"] = [[note.channel, note.size] for note in statement.notes]
            move["numbers"] = [note.number for note in statement.notes]
        if statement.undone:
            move["undone_numbers"] = [note.number for note in statement.undone]
        session.progress.begin(move, doomed=doomed)
        session.request(statement.sql)
        self._after(session, move)

    def step(self, session: TracedSession, *, fail: bool = False) -> None:
        """Let a paused backend take its step, or have an error strike in its place."""
        self._since_statement += 1
        if self._since_statement > _MOST_STEPS:
            raise Broken(NO_HANG, f"{session.name} takes step after step, and never comes to rest")
        move: Step = {"backend": session.name, "step": session.at or ""}
        if fail:
            move["step"] = steps.ABORT if not self.can_fail_read(session) else steps.READ_ERROR
            move["injected"] = True
            self._all_told &= move["step"] == steps.ABORT
            self._failing.add(session.name)
            session.progress.fails_at(session.at or "")
        elif session.at == steps.SEND_SIGNAL:
            move["target"] = self.target(session) or ""
        elif session.at == steps.TRUNCATE:
            tail = (session.call.second & 0xFFFFFFFF) * PAGE - self._origin
            self._stop_page = tail // SEGMENT * REAL.segment_pages
        elif session.at in (steps.APPEND_PAGE, steps.APPEND_COMMITTED):
            self._all_told = False
        elif session.at == steps.CHOOSE_TARGETS:
            others = (each for each in self.sessions.values() if each is not session)
            self._all_told = all(each.where in (steps.IDLE, steps.GONE) for each in others)
        session.resume(fail=fail)
        if fail and move["step"] == steps.ABORT:  # the step is AtAbort_Notify, not the error
            self.stepper.settle(session)
            if session.at == steps.ABORT:
                session.resume()
        self._after(session, move)

    def finish(self) -> None:
        """Let every backend run on, the last to move first, and end open transactions."""
        last = self.steps[-1]["backend"] if self.steps else None
        order = sorted(self.sessions.values(), key=lambda each: each.name != last)
        while True:
            if ready := next(filter(self.can_step, order), None):
                while self.can_step(ready):
                    self.step(ready)
            elif idle := [s for s in order if s.where == steps.IDLE and s.progress.in_block]:
                self.send({"backend": idle[0].name, "step": steps.END})
            elif stuck := [s.name for s in order if s.where not in (steps.IDLE, steps.GONE)]:
                if not self.wait(SPIN):
                    self.steps += (self._with_outcome(move) for move in self._waiting.values())
                    raise Broken(NO_HANG, f"{' and '.join(stuck)} would wait for ever")
            else:
                return

    def wait(self, seconds: float) -> bool:
        """True once some backend has moved on by itself."""
        before, deadline = [s.where for s in self.sessions.values()], time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(0.005)
            self.stepper.settle()
            if before != [s.where for s in self.sessions.values()]:
                self._collect([])
                return True
        return False

    def judge(self) -> None:
        """Finish, and look for what shows only when all is quiet."""
        self.finish()
        stepper = self.stepper
        while self.clients.missing() and stepper.has_timers is not False:
            woken = self.wait(GRACE)
            stepper.has_timers = stepper.has_timers or woken
            if not woken:
                break
            self.finish()
        if self._all_told and self.steps[-1]["state"]["head"] >= self.pinned_at * PAGE:
            self.check_usage("All listeners sleep")
        if missing := self.clients.missing():
            self._probe(missing)
        self.clients.conclude()

    def check_usage(self, why: str) -> None:
        """For a time at which nothing should hold the tail far behind."""
        usage = float(self.stepper.admin.query(sql.USAGE)[0][0])
        if (pages := round(usage * self.schedule.max_pages)) >= self.pinned_at:
            self.clients.report(
                "NoTailPin", "", f"{why}, and the queue's usage stays at {pages} pages"
            )

    def _quiet(self) -> bool:
        sessions = (each for each in self.sessions.values() if not each.gone)
        return all(each.where == steps.IDLE and not each.progress.in_block for each in sessions)

    def _after(self, session: TracedSession, move: Step) -> None:
        try:
            self.stepper.settle(session)
        except Broken:
            self.steps.append(self._with_outcome(move))
            raise
        if move["step"] == steps.TAKE_WRITER_LOCK and session.where == points.BLOCKED:
            self._waiting[session.name] = move  # the step is taken when the lock is granted
            return
        if move["step"] == steps.END_READ and session.at in (steps.END_READ, steps.READ_PAGE):
            move["step"] = steps.READ_ENTRY
        self._collect([move])

    def _collect(self, made: list[Step]) -> None:
        for name in [name for name in self._waiting if self.sessions[name].where != points.BLOCKED]:
            made.append(self._waiting.pop(name))
        made = [self._with_outcome(move) for move in made]
        self.steps += made
        self.clients.step = len(self.steps)
        for move in made:
            ended = move["next"] in (steps.IDLE, steps.WAKE, steps.GONE)
            if ended or move["step"] == steps.COMMIT:
                self._look_for_commit(move["backend"])
            if ended:
                self._open.pop(move["backend"], None)
        for name, session in self.sessions.items():
            while session.errors:
                self._hear(name, session.errors.pop(0))
            while session.heard:
                self._hear(name, session.heard.pop(0))
            if session.gone and self.clients.sessions[name].channels:
                self.clients.leaves(name)
        self.watcher(made)

    def _with_outcome(self, move: Step) -> Step:
        return move | {"state": self.state(), "next": self.sessions[move["backend"]].where}

    def _look_for_commit(self, name: str) -> None:
        if txn := self._open.get(name):
            observer = self.stepper.observer(self.clients.sessions[name].database)
            if observer.query(f"EXECUTE seen({txn.witness})"):
                self.clients.committed(self._open.pop(name))

    def _hear(self, name: str, heard: Heard | Error) -> None:
        if isinstance(heard, Heard):
            number = self.clients.number_of(heard)
            if number:
                self._look_for_commit(self.clients.sent[number][0].backend)
            self.clients.receives(name, heard)
            said = f"notification {number}" if number else "a strange notification"
        elif heard.sqlstate == binary.RAISED and name in self._failing:
            return self._failing.remove(name)
        else:
            said = str(heard)
            self.errors.append((name, said))
            if said.startswith("PANIC"):
                raise Broken(NO_CRASH, f"{name} loses its connection, as the server crashes")
            if name not in (each for each, _ in self.errors[:-1]) or not said.startswith("FATAL"):
                self.clients.fails(name, heard, self.schedule.max_pages != REAL.max_pages)
            self.spoiled |= NO_ERROR in self.clients.reported  # it may be in a failed block
        if self.steps:
            self.steps[-1].setdefault("heard", []).append([name, said])

    def _probe(self, missing: list[tuple[str, str]]) -> None:
        """One more notification tells a lost one from one that nobody was woken for."""
        for each in self.sessions.values():
            each.ignores = None
        places = ((self.clients.sessions[name].database, channel) for name, channel in missing)
        for database, channel in dict.fromkeys(places):
            with suppress(Broken):  # such as a full queue; what is missing is the finding
                self.stepper.observer(database).query(sql.Note(0, channel, 0).sql)
            self.stepper.settle()
        if self.stepper.has_timers:
            self.wait(GRACE)
        self.spoiled |= not all(self.sessions[name].heard for name, _ in missing)
        for name, each in self.sessions.items():
            self.clients.probed(name, each.heard)
            each.heard, each.errors = [], []

    def _broken(self, name: str, message: str) -> None:
        self.spoiled = True
        self.clients.step = len(self.steps)
        if name == NO_CRASH and (words := self.stepper.cluster.crash(patience=2)):
            message = f"{message}: {words}"
        self.clients.report(
            name, "", message if self.sessions else f"Before the first step, {message}"
        )
        self.clients.conclude(whole=False)
