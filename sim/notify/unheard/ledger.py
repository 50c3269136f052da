"""Following each committed notification until a client reads it, or nobody can any more.

This watches the machine from outside, so a search has no more states for it. A notification that
a faulty protocol loses gets no reason here: it is a violation.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from sim.core.run import CutName
from sim.notify.unheard import causes
from sim.notify.unheard.causes import NOBODY, Cause, CauseCount, Said, Tallies
from sim.sql import names
from sim.sql import statement as kinds
from sim.sql.statement import Statement

if TYPE_CHECKING:
    from sim.notify.machine.machine import Machine
    from sim.notify.machine.session import Session
    from sim.notify.machine.state import Backend, Entry, Transaction

Key = tuple[str, str]  # a database and a channel
#: What a backend does as its client leaves, which no client has sent.
ON_EXIT = Statement(kinds.UNLISTEN_ALL, "")
_FIRST_SWEEP = 1024
_MOST_REMEMBERED = 100_000  # channels that have lost their listeners
_ALL = kinds.UNLISTEN_ALL, ""


class Caller:
    """The client whose statements a backend runs. Behind a pooler that changes."""

    __slots__ = ("asked", "name", "said")

    def __init__(self, name: str, *, pooled: bool = False) -> None:
        self.name = name
        #: In a transaction pool, the channels that it takes itself to listen on.
        self.asked: set[str] | None = set() if pooled else None
        self.said: dict[tuple[str, str], Said] = {}  # by verb and channel, until they commit


class Ledger:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.step: int | None = None
        self.callers: dict[Backend, Caller] = {}
        #: Not yet read by any client: how many listeners may still get it, or why none will. Even
        #: then a later LISTEN may bring it, in a backend that is behind in the queue.
        self.unread: dict[Entry, int | Cause] = {}
        self._audience = machine.monitor.audience
        self._names = names.LongNames()
        self._listens: dict[str, dict[Key, Said]] = {}  # the latest, by the channel in lower case
        self._gone: dict[Key, Cause] = {}
        self._tallies: Tallies = {}
        self._channels: Counter[str] = Counter()  # of `_tallies`, by reason
        self._sweep_at = _FIRST_SWEEP
        machine.on_commit = self._commit

    def watch(self, session: Session, caller: Caller) -> None:
        self.callers[session.backend] = caller
        session.on_statement = partial(self._statement, session)

    def forget(self) -> None:
        """The warm-up is over."""
        self.unread.clear()
        self._tallies.clear()
        self._channels.clear()

    def tallies(self) -> Tallies:
        """Once all is quiet."""
        self._sweep(everything=True)
        return self._tallies

    def cut_names(self) -> list[CutName]:
        return [
            CutName(channel=channel, written=written, sentence=names.sentence(channel, written))
            for channel, written in self._names.cut().items()
        ]

    # What a driver tells.

    def lost(self, entries: Iterable[Entry], cause: Cause) -> None:
        """One of their listeners will not get these."""
        unread = self.unread
        for entry in entries:
            if isinstance(left := unread.get(entry), int):
                unread[entry] = left - 1 or cause

    def dropped(self, entry: Entry) -> None:
        """A pooler has kept it from the client whose LISTEN it answers."""
        if entry in self.unread:
            key = entry.database or "", entry.channel
            said = self._listens.get(entry.channel.lower(), {}).get(key)
            if said is None and key in self._gone:
                said = self._gone[key].said
            self.lost([entry], Cause(causes.POOLER, said or Said("a client")))

    def waits(self, name: str, database: str, statement: Statement) -> None:
        """A client has sent this, and its pool has no backend for it."""
        for verb, channel in _actions(statement):
            if verb == kinds.LISTEN:
                cause = Cause(causes.POOLER, Said(name, statement.text), waits=True)
                self._remember((database, channel), cause)

    def disconnected(self, name: str) -> Cause:
        return Cause(causes.DISCONNECTED, Said(name, "", self.step))

    def exits(self, backend: Backend, unsent: Iterable[Entry] = ()) -> None:
        """Before the machine hears of it."""
        cause = self.disconnected(self.callers.pop(backend).name)
        self.lost(unsent, cause)
        self._leave(backend, dict.fromkeys(self.machine.monitor.listening.get(backend, ()), cause))

    # What the sessions and the machine tell.

    def _statement(self, session: Session, statement: Statement) -> None:
        self._names.read(statement)
        if statement.kind == kinds.QUERY and not statement.actions:
            return
        caller, in_block = self.callers[session.backend], session.connection.in_block
        said = _said(caller.name, statement.text, self.step)
        if not (in_block or statement.joined):
            caller.said.clear()
        for action in _actions(statement):
            caller.said[action], (verb, channel) = said, action
            if in_block and verb == kinds.LISTEN:
                self._remember((session.backend.database, channel), Cause(causes.UNCOMMITTED, said))
            if caller.asked is None:
                continue
            if verb == kinds.LISTEN:
                caller.asked.add(channel)
            else:
                caller.asked -= {channel} if channel else caller.asked

    def _commit(self, backend: Backend, txn: Transaction) -> None:
        """Just before the monitor changes the audience."""
        database, audience, unread = backend.database, self._audience, self.unread
        changes = bool(txn.listen or txn.unlisten)
        if changes:
            self._change(backend, txn)
        for entry in txn.entries:
            key = database, entry.channel
            listeners = len(audience.get(key, ()))
            if changes:
                listens = backend in audience.get(key, ())
                will = (listens or key[1] in txn.listen) and key[1] not in txn.unlisten
                listeners += will - listens
            if not entry.sent_to:
                unread[entry] = listeners or self._gone.get(key) or self._near_miss(key)
        if len(unread) > self._sweep_at:
            self._sweep()

    def _change(self, backend: Backend, txn: Transaction) -> None:
        caller = self.callers[backend]
        unsaid = _said(caller.name, "", self.step)
        for channel in txn.listen - txn.unlisten if txn.unlisten else txn.listen:
            key, said = (backend.database, channel), caller.said.get((kinds.LISTEN, channel))
            self._listens.setdefault(channel.lower(), {})[key] = said or unsaid
            self._gone.pop(key, None)
        if txn.unlisten:
            leaving, of_all = {}, caller.said.get(_ALL, unsaid)
            for channel in txn.unlisten:
                leaving[channel] = _left(caller.said.get((kinds.UNLISTEN, channel), of_all))
            self._leave(backend, leaving)
        caller.said.clear()

    def _leave(self, backend: Backend, channels: dict[str, Cause]) -> None:
        for entry in backend.owed.values() if channels else ():
            if cause := channels.get(entry.channel):
                self.lost([entry], cause)
        for channel in sorted(channels):
            key = backend.database, channel
            listeners = self._audience.get(key, ())
            if len(listeners) == 1 and backend in listeners:
                self._remember(key, channels[channel])
                alike = self._listens.get(folded := channel.lower(), {})
                alike.pop(key, None)
                if not alike:
                    self._listens.pop(folded, None)
            elif not listeners and backend.txn and channel in backend.txn.listen:
                self._remember(key, channels[channel])

    def _remember(self, key: Key, cause: Cause) -> None:
        if len(self._gone) > 2 * _MOST_REMEMBERED:
            self._gone = dict(list(self._gone.items())[_MOST_REMEMBERED:])
        self._gone.pop(key, None)
        self._gone[key] = cause

    def _near_miss(self, key: Key) -> Cause:
        if not (alike := self._listens.get(key[1].lower())):
            return NOBODY
        other = min(alike, key=lambda each: (each[0] != key[0], each[1] != key[1]))
        reason = causes.LETTER_CASE if other[0] == key[0] else causes.OTHER_DATABASE
        return Cause(reason, alike[other], other, key[0])

    def _sweep(self, *, everything: bool = False) -> None:
        """Count those that no backend can read any more, so that memory follows the queue's."""
        m, unread = self.machine, self.unread
        resume = (m.positions.resume(m, each) for each in m.listeners)
        horizon = min(resume, default=m.head)
        counts: Counter[tuple[str, str]] = Counter()
        for entry, cause in list(unread.items()):
            at = entry.at if entry.at >= 0 else entry.txn.before
            if not isinstance(cause, int) and (everything or 0 <= at < horizon):
                del unread[entry]
                key = cause.reason, entry.channel
                if key not in self._tallies:
                    self._channels[cause.reason] += 1
                    if self._channels[cause.reason] > causes.MOST_CHANNELS:
                        key = cause.reason, ""
                    self._tallies.setdefault(key, CauseCount(0, cause))
                counts[key] += 1
        for key, count in counts.items():
            self._tallies[key] = CauseCount(
                self._tallies[key].total + count, self._tallies[key].first
            )
        self._sweep_at = 2 * len(unread) + len(m.listeners) + _FIRST_SWEEP


# A loop repeats its statements, and to find a tuple is quicker than to make one.
_said = lru_cache(maxsize=1024)(Said)


@lru_cache(maxsize=1024)
def _left(said: Said) -> Cause:
    return Cause(causes.UNLISTENED if said.text else causes.DISCONNECTED, said)


def _actions(statement: Statement) -> Iterable[tuple[str, str]]:
    if statement.kind == kinds.QUERY:
        return statement.actions
    return [_ALL if statement.kind == kinds.DISCARD_ALL else (statement.kind, statement.name)]
