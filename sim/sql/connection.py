"""What a backend keeps between statements: the transaction block, its settings and two lists."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from sim.sql import statement as kinds
from sim.sql.binder import Binder
from sim.sql.savepoints import Savepoints
from sim.sql.settings import CHARACTERISTICS, DEFAULTS, TIMEOUTS
from sim.sql.statement import Activity, Assignment, Notification, Statement

NOT_IN_BLOCK = "25P01"
IN_FAILED_BLOCK = "25P02"
ACTIVE_TRANSACTION = "25001"
READ_ONLY = "25006"
NO_SUCH_SAVEPOINT = "3B001"
NO_TWO_PHASE = "55000"
CANCELED = "57014"
LOCK_NOT_AVAILABLE = "55P03"
TERMINATED = "57P01"
#: The errors after which the server closes the connection, with their causes.
FATAL = {
    TERMINATED: "pg_terminate_backend",
    "25P03": "idle_in_transaction_session_timeout",
    "25P04": "transaction_timeout",
    "57P05": "idle_session_timeout",
}
_SQLSTATES = {cause: sqlstate for sqlstate, cause in FATAL.items()}
_ENDS = (kinds.COMMIT, kinds.ROLLBACK, kinds.PREPARE_TRANSACTION)
_LEAVE_FAILURE = (*_ENDS, kinds.ROLLBACK_TO, kinds.SYNTAX_ERROR)
#: The queries for which PlannedStmtRequiresSnapshot is false. NOTIFY has no verb.
_NO_SNAPSHOT = frozenset(("", "show", "lock", "fetch", "move", "checkpoint"))

Values = dict[str, bool | int | str]


class Commit(NamedTuple):
    notify: tuple[Notification, ...]
    actions: tuple[tuple[str, str], ...]  # LISTEN, UNLISTEN or UNLISTEN_ALL, and the channel
    wrote: bool
    flush: bool  # it waits for the WAL flush
    replicates: bool  # and for a synchronous standby


class _Settings(NamedTuple):
    """Never changed in place, so that a rollback can put the old ones back."""

    now: Values
    later: Values  # once the transaction has committed; SET LOCAL leaves these
    timed: bool  # some timeout is set

    @classmethod
    def of(cls, now: Values, later: Values) -> _Settings:
        return cls(now, later, any(now[name] for name in TIMEOUTS))

    @classmethod
    def afresh(cls, values: Values) -> _Settings:
        """As a transaction finds them."""
        return cls.of(
            values | {name: values[f"default_{name}"] for name in CHARACTERISTICS}, values
        )


class _Savepoint(NamedTuple):
    notifies: int
    actions: int
    settings: _Settings


_NOTHING = None, None
_EMPTY = None, Commit((), (), False, False, False)
_USUAL = _Settings.afresh(DEFAULTS)


class Connection:
    """Follows xact.c and postgres.c through statements, and says what each commit holds.

    With `observed` a real server has run them, perhaps since before we looked. Then the caller
    says which failed, and none fails otherwise.
    """

    def __init__(
        self,
        defaults: Mapping[str, bool | int | str] | None = None,
        number: int = 0,
        *,
        observed: bool = False,
        listened: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        self.in_block = False
        self.failed = False
        self.skipping = False  # the rest of a message in which a statement has failed
        self.raises: str | None = None  # the SQLSTATE that the next statement has run into
        #: pg_stat_activity, its own row last, as the transaction first read it and keeps it.
        self.activity: list[Activity] = []
        self._observed = observed
        self._binder = Binder(number, lenient=observed, listened=listened)
        self._defaults = DEFAULTS | dict(defaults) if defaults else DEFAULTS
        self.settings = _Settings.afresh(self._defaults) if defaults else _USUAL
        self._at_start = self._before_commit = self.settings
        self._notifies: dict[Notification, None] = {}  # pendingNotifies
        self._actions: list[tuple[str, str]] = []  # pendingActions
        self._savepoints = Savepoints[_Savepoint]()
        self.wrote = False  # in the open transaction, which so has an XID
        self._snapshot = False  # FirstSnapshotSet
        self._now = 0
        self._expires: int | None = None  # by transaction_timeout
        self._commit_limits: tuple[int, int | None] = 0, None  # lock_timeout, and `_expires`

    def admit(self, statement: Statement, now: int = 0) -> Statement:
        """The statement as it will run if it starts now, in ns."""
        if statement.effect or statement.kind == kinds.EXECUTE:
            statement = self._binder.bind(statement)
        self._now = now
        if self.skipping or self.failed or (statement.writes and self._read_only(statement)):
            idle = statement.sleep or statement.work or statement.usage or statement.terminates
            if idle and not self._observed:
                return statement._replace(sleep=0, work=0, usage=False, terminates=None)
        elif self.settings.timed and not self._observed:
            return self._limited(statement, now)
        return statement

    def deadline(self, now: int) -> tuple[int, str] | None:
        """When and how the server ends the session if it is idle from now on."""
        name = "idle_in_transaction_session_timeout" if self.in_block else "idle_session_timeout"
        limit = int(self.settings.now[name])
        ends = [(now + limit, _SQLSTATES[name])] if limit else []
        if self.in_block and self._expires is not None:
            ends.append((self._expires, _SQLSTATES["transaction_timeout"]))
        return min(ends, default=None)

    def lock_deadline(self, now: int) -> tuple[int, str] | None:
        """When and how a wait for a lock fails, if the last commit begins it now.

        finish_xact_command has switched statement_timeout off by then.
        """
        limit, expires = self._commit_limits
        ends = [(now + limit, LOCK_NOT_AVAILABLE)] if limit else []
        if expires is not None:
            ends.append((expires, _SQLSTATES["transaction_timeout"]))
        return min(ends, default=None)

    def execute(
        self, statement: Statement, error: str | None = None
    ) -> tuple[str | None, Commit | None]:
        """The SQLSTATE if it fails, and the commit if it makes one."""
        if self.skipping:
            self.skipping = statement.more
            return _NOTHING
        if statement.effect or statement.kind == kinds.EXECUTE:
            statement = self._binder.bind(statement)
        kind = statement.kind
        if not (error or self._observed):
            error = self._refusal(statement)
        if not error:
            if kind in _ENDS:
                return self._end(statement)
            error = self._apply(statement)
            if error and self._observed:
                error = None
        if error:
            self.fail()
            self.skipping = statement.more
            return error, None
        return _NOTHING if self.in_block or statement.more else self._commit()

    def fail(self) -> None:
        """A statement has failed."""
        if not self.in_block:
            self.rollback()
        elif self._savepoints:
            self.failed, self.settings = True, self._savepoints[-1][1].settings
        else:
            self.failed, self.settings, self._expires = True, self._at_start, None

    def refuse_commit(self, statement: Statement) -> None:
        """The commit that this statement made has failed after all."""
        self._at_start = self._before_commit
        self.rollback()
        self.skipping = statement.more

    def rollback(self) -> None:
        self._finish(self._at_start.later)

    def _limited(self, statement: Statement, now: int) -> Statement:
        if self._expires is None and (whole := int(self.settings.now["transaction_timeout"])):
            self._expires = now + whole
        limits = []
        if self._expires is not None:
            limits.append((max(0, self._expires - now), _SQLSTATES["transaction_timeout"]))
        if own := int(self.settings.now["statement_timeout"]):
            limits.append((own, CANCELED))
        work = statement.work or 0
        if not limits or statement.sleep + work < min(limits)[0]:
            return statement
        limit, sqlstate = min(limits)
        work = min(work, limit)
        return statement._replace(sleep=limit - work, work=work, error=sqlstate, usage=False)

    def _read_only(self, statement: Statement) -> bool:
        parsed = not (statement.error or "").startswith("42")
        return statement.writes and parsed and bool(self.settings.now["transaction_read_only"])

    def _refusal(self, statement: Statement) -> str | None:
        raises, self.raises = self.raises, None
        if self.failed and statement.kind not in _LEAVE_FAILURE:
            return IN_FAILED_BLOCK
        if statement.writes and self._read_only(statement):
            return READ_ONLY
        if statement.in_block is not None and statement.in_block != (
            self.in_block or statement.joined
        ):
            return NOT_IN_BLOCK if statement.in_block else ACTIVE_TRANSACTION
        if statement.chain and not self.in_block:
            return NOT_IN_BLOCK
        if statement.kind in (kinds.PREPARE, kinds.DEALLOCATE):
            self._snapshot = True
        return statement.error or raises

    def _apply(self, statement: Statement) -> str | None:
        kind = statement.kind
        if kind == kinds.QUERY:
            self.wrote |= statement.writes
            self._snapshot |= statement.name not in _NO_SNAPSHOT
            for each in statement.notify:
                self._notifies[each] = None
            if statement.actions:
                self._actions += statement.actions
        elif kind in (kinds.LISTEN, kinds.UNLISTEN, kinds.UNLISTEN_ALL):
            self._actions.append((kind, statement.name))
        elif kind in (kinds.PREPARE, kinds.DEALLOCATE):
            return self._binder.apply(statement)
        elif kind == kinds.DISCARD_ALL:
            self._binder.apply(statement)
            self._actions.append((kinds.UNLISTEN_ALL, ""))
        elif kind not in (kinds.BEGIN, kinds.SET):
            return self._savepoint(kind, statement.name)
        for assignment in statement.sets:
            if error := self._set(assignment):
                return error
        self.in_block |= kind == kinds.BEGIN
        return None

    def _end(self, statement: Statement) -> tuple[str | None, Commit | None]:
        kind, ending = statement.kind, self.settings.now
        if kind == kinds.PREPARE_TRANSACTION:
            if self._observed or not (self.in_block or statement.joined):
                kind = kinds.COMMIT
            elif not self.failed:
                self.rollback()
                self.skipping = statement.more
                return NO_TWO_PHASE, None
        outcome: tuple[None, Commit | None] = _NOTHING
        if kind == kinds.COMMIT and not self.failed:
            outcome = self._commit()
        else:
            self.rollback()
        if statement.chain:
            now, later, _ = self.settings
            kept = {name: ending[name] for name in CHARACTERISTICS}
            self.settings = self._at_start = _Settings.of(now | kept, later)
            self.in_block = True
            self._start_timer()
        return outcome

    def _set(self, assignment: Assignment) -> str | None:
        name, value, local = assignment
        now, later, _ = self.settings
        if name in CHARACTERISTICS:
            value = DEFAULTS[f"default_{name}"] if value is None else value
            loosens = now[name] and not value if name == "transaction_read_only" else False
            changes = name == "transaction_isolation" and value != now[name]
            if (self._snapshot or self._savepoints) and (
                loosens or changes or name == "transaction_deferrable"
            ):
                return ACTIVE_TRANSACTION
            self.settings = _Settings.of(now | {name: value}, later)
            return None
        new = self._defaults
        if name != "all":
            new = {name: new[name] if value is None else value}
        self.settings = _Settings.of(now | new, later if local else later | new)
        self._start_timer()
        return None

    def _start_timer(self) -> None:
        whole = int(self.settings.now["transaction_timeout"])
        self._expires = (self._expires or self._now + whole) if whole else None

    def _savepoint(self, kind: str, name: str) -> str | None:
        if not (self.in_block or self._observed):
            return NOT_IN_BLOCK
        self.in_block = True
        here = _Savepoint(len(self._notifies), len(self._actions), self.settings)
        point = self._savepoints.follow(kind, name, here)
        if point is None:
            if not self._observed:
                return NO_SUCH_SAVEPOINT
            point = _Savepoint(0, 0, self._at_start)  # it was made before we looked
            self._savepoints[:] = [(name, point)] * (kind == kinds.ROLLBACK_TO)
        if kind == kinds.SAVEPOINT:
            return None
        if kind == kinds.RELEASE:
            outer = {"transaction_read_only": point.settings.now["transaction_read_only"]}
            self.settings = self.settings._replace(now=self.settings.now | outer)
            return None
        # The first of equal notifications is the one kept, so cutting one list at the
        # savepoint's mark gives what async.c gets from a list per subtransaction.
        while len(self._notifies) > point.notifies:
            self._notifies.popitem()
        del self._actions[point.actions :]
        self.settings = point.settings
        self.failed = False
        return None

    def _commit(self) -> tuple[None, Commit]:
        outcome = _EMPTY
        if self._notifies or self._actions or self.wrote:
            wrote, level = self.wrote, self.settings.now["synchronous_commit"]
            waits = wrote and level != "off", wrote and level == "on"
            outcome = None, Commit(tuple(self._notifies), tuple(self._actions), wrote, *waits)
            self._commit_limits = int(self.settings.now["lock_timeout"]), self._expires
        self._before_commit = self._at_start
        self._finish(self.settings.later)
        return outcome

    def _finish(self, values: Values) -> None:
        if self.settings is not self._at_start or self.in_block:
            self.settings = self._at_start = _afresh(self._at_start, values)
        self.in_block = self.failed = self.wrote = self._snapshot = False
        if self.activity:
            self.activity = []
        self._expires = None
        self._notifies.clear()
        self._actions.clear()
        self._savepoints.clear()


def _afresh(old: _Settings, values: Values) -> _Settings:
    if old is _USUAL and values is DEFAULTS:
        return old
    same = values is old.later and all(
        old.now[name] == values[f"default_{name}"] for name in CHARACTERISTICS
    )
    return old if same else _Settings.afresh(values)
