"""One run of a query: the functions that do something, and the limits on its work."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sim.sql import settings
from sim.sql.functions import Function
from sim.sql.lexer import OverLimit
from sim.sql.statement import Activity, Assignment, Evaluation, Notification, is_sendable
from sim.sql.values import Failure, Value

MAX_ROWS = 1_000_000
MAX_NODES = 20_000_000  # evaluated in one statement, over all its rows
MAX_WORK = 256 << 20  # characters that one statement may build
_SAMPLE = 8  # rows
_LONGEST_SLEEP = 10**9  # seconds


class Execution:
    """With `sampled`, it runs only a few rows of each set, to learn how much the whole is."""

    def __init__(self, *, sampled: bool = False) -> None:
        self.nodes = 0  # of the statement's expressions
        self.sampled = sampled
        self.sessions: Sequence[Activity] = ()
        self.own = Activity(0, "", "", "", "")
        self.foreign = False
        self.note = ""
        self.start(())

    def start(self, parameters: Sequence[object]) -> None:
        self.parameters = parameters
        self.notify: list[Notification] = []
        self.sets: tuple[Assignment, ...] = ()
        self.victims: set[int] = set()
        self.usage = False
        self.sleep = self.work = self.rows = 0
        self.thinned: dict[object, float] = {}  # by how much, at each call of a set's function

    def result(self, error: str | None) -> Evaluation:
        estimate = self._estimate() if self.thinned else None
        if error:
            return Evaluation((), error, self.sleep, self.usage, (), estimate and (0, 0))
        return Evaluation(tuple(self.notify), None, self.sleep, self.usage, self.sets, estimate)

    def _estimate(self) -> tuple[int, int]:
        """The calls of pg_notify and the bytes that they send, had no row been left out."""
        scale = math.prod(self.thinned.values())
        self._check(self.work * scale, self.rows * scale / len(self.thinned))
        size = sum(each.size for each in self.notify)
        return round(len(self.notify) * scale), round(size * scale)

    def spend(self, value: Value) -> Value:
        if isinstance(value, str):
            self.work += len(value)
            if self.work > MAX_WORK:
                self._check(self.work, 0)
        return value

    def take_rows(self, site: object, rows: Sequence[Any]) -> Sequence[Any]:
        count = len(rows[: MAX_ROWS + 1])  # len() refuses a vast range
        self._check(0, count)
        if self.sampled and count > _SAMPLE:
            self.thinned[site] = count / _SAMPLE
            rows = [rows[(count - 1) * each // (_SAMPLE - 1)] for each in range(_SAMPLE)]
        self.rows += len(rows)
        self._check(0, self.rows / 2)  # a set within a set counts its rows and the outer ones
        return rows

    def _check(self, work: float, rows: float) -> None:
        if work > MAX_WORK:
            raise OverLimit(f"one statement is over the limit of {MAX_WORK >> 20} MiB of text")
        if rows > MAX_ROWS:
            raise OverLimit(f"one statement is over the limit of {MAX_ROWS:,} rows")
        if (rows - 1) * self.nodes > MAX_NODES:
            raise OverLimit(f"rows times the statement's terms is over the limit of {MAX_NODES:,}")

    def pg_notify(self, channel: str | None, payload: str | None) -> str:
        notification = Notification.of(channel or "", payload or "")
        if not is_sendable(notification):
            raise Failure("22023")
        self.notify.append(notification)
        return ""

    def pg_notification_queue_usage(self) -> None:
        self.usage = True

    def pg_sleep(self, seconds: Decimal | None) -> str:
        self.sleep += round(min(max(seconds or 0, 0), _LONGEST_SLEEP) * 10**9)
        return ""

    def set_config(self, name: str | None, value: str | None, local: bool | None) -> str | None:
        if name is None:
            raise Failure("22004")
        name = name.lower()
        try:
            self.sets += settings.assignment(name, value, bool(local))
        except settings.BadValue as error:
            raise Failure("22023", error.cause) from None
        self.note = self.note or settings.ignored(name, value)
        self.foreign |= settings.needs_rights(name, value) or name in settings.OURS
        return value

    def pg_terminate_backend(self, pid: int | None, _: int = 0) -> bool:
        if pid is not None:
            self.victims.add(pid)
        return True


#: The functions that do something. Each takes the Execution first; "?" is an unknown value.
VOLATILE: dict[str, Function] = {
    "pg_notify": ("text text", "void", Execution.pg_notify),
    "pg_notification_queue_usage": ("", "?", Execution.pg_notification_queue_usage),
    "pg_sleep": ("float", "void", Execution.pg_sleep),
    "set_config": ("text text boolean", "?", Execution.set_config),
    "pg_terminate_backend": ("pid bigint?", "boolean", Execution.pg_terminate_backend),
}
#: Known only to a statement that ends sessions, as it runs when the others are known.
ABOUT_SESSION: dict[str, Function] = {
    "pg_backend_pid": ("", "pid", lambda run: run.own.pid),
    "current_database": ("", "text", lambda run: run.own.datname),
}
