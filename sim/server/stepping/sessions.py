"""A connection whose backend moves one pause point at a time."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from sim.notify.machine import steps
from sim.server.connection import Connection, Heard
from sim.server.stepping import points
from sim.server.stepping.queue import Queue
from sim.server.stepping.tracer import Call, Tracee

if TYPE_CHECKING:
    import psycopg


class TracedSession(Connection):
    def __init__(
        self,
        connection: psycopg.Connection[Any],
        queue: Queue,
        postmaster: int,
        reached: points.Reached,
    ) -> None:
        super().__init__(connection, "a new session")
        # A first use of the queue takes locks to attach to shared tables, which is no step.
        self.query("LISTEN p; NOTIFY p")
        self.query("UNLISTEN *")
        oid = self.query("SELECT oid FROM pg_database WHERE datname = current_database()")
        self.key = queue.key(self.pid, int(oid[0][0]))
        self.tracee = Tracee(self.pid, postmaster)
        self.progress = points.Progress(self.tracee, partial(queue.registered, self.key), reached)
        self.heard: list[Heard] = []
        #: The step that it is paused before, and the call that begins that step.
        self.at: str | None = None
        self.call = Call("", 0, 0, 0)
        #: Pause points to run through, or None for all of them.
        self.ignores: frozenset[str] | None = None

    @property
    def gone(self) -> bool:
        return self.tracee.exit_code is not None

    @property
    def where(self) -> str:
        if self.gone:
            return steps.GONE
        return self.at or (points.BLOCKED if self.busy or self.progress.reading else steps.IDLE)

    def resume(self, *, fail: bool = False) -> None:
        self.at = None
        self.tracee.resume(fail=fail)

    def attend(self) -> bool:
        """Deal with the backend's stop, if it has stopped at a call."""
        call = self.tracee.poll()
        if call is None:
            return self.gone
        step = self.progress.point(call)
        if step is None or self.ignores is None or step in self.ignores:
            self.tracee.resume()
        else:
            self.at, self.call = step, call
        return True
