"""What went wrong on the server. These lines are written under default logging."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from sim.base.text import number, plural
from sim.core.findings import Finding, worst_first
from sim.logs.record import Record, stamp
from sim.logs.spool import Incident, Spool

#: PreCommit_Notify's LockSharedObject(DatabaseRelationId, InvalidOid, ...).
WRITER_LOCK = "AccessExclusiveLock on object 0 of class 1262 of database 0"
_WAIT = re.compile(rf"process (\d+) (still waiting for|acquired) {WRITER_LOCK} after ([\d.]+) ms")
_HOLDER = re.compile(r"(?:Process holding the lock: |with PID )(\d+)")
_FILLING = re.compile(r"NOTIFY queue is (\d+)% full")
_ONLY_COMMITS = re.compile(r"\s*(commit|end|notify)\b[^;]*;?\s*\Z", re.IGNORECASE)
_REFUSALS = (
    ("too many notifications in the NOTIFY queue", "queue-full", "54000"),
    ("payload string too long", "payload-too-long", "22023"),
    ("cannot PREPARE a transaction that has executed LISTEN", "prepared-transaction", "0A000"),
    *(
        (f"cannot execute {each} during recovery", "standby", "25006")
        for each in ("LISTEN", "NOTIFY", "UNLISTEN")
    ),
)
_ENDS_A_WAIT = {
    "canceling statement due to lock timeout": "55P03",
    "canceling statement due to statement timeout": "57014",
    "terminating connection due to transaction timeout": "25P04",
    "deadlock detected": "40P01",
}
_WARNING, _WAITED, _GAVE_UP = "warning", "wait", "timeout"
_MOST_PROCESSES = 10_000


class Incidents:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._waiting: dict[str, float] = {}  # for the writer lock: how many ms, by process

    def warning(self, record: Record) -> None:
        if filling := _FILLING.match(record.message):
            self._add(record, _WARNING, _holder(record), int(filling[1]))

    def wait(self, record: Record) -> None:
        """A line of log_lock_waits. One wait may be reported several times."""
        if not (match := _WAIT.match(record.message)):
            self._waiting.pop(record.pid, None)
            return
        ms, before = float(match[3]), self._waiting.pop(record.pid, None)
        self._add(record, _WAITED, _holder(record), ms, new=before is None or ms <= before)
        if match[2] != "acquired":
            self._waiting[record.pid] = ms

    def error(self, record: Record, *, in_commit: bool) -> str | None:
        """Its SQLSTATE, if LISTEN or NOTIFY is the cause. The trace tells what is `in_commit`."""
        waited = self._waiting.pop(record.pid, None) is not None
        for text, kind, sqlstate in _REFUSALS:
            if record.message.startswith(text):
                self._add(record, kind, int(record.pid) if record.pid.isdecimal() else None)
                return sqlstate
        ending = _ENDS_A_WAIT.get(record.message.rstrip())
        named = WRITER_LOCK in record.context or WRITER_LOCK in record.detail
        # Any other lock that a commit waits for is a deferred trigger's, which has a context.
        implied = ending == "55P03" and not record.context and _ONLY_COMMITS.match(record.statement)
        if not (ending and (waited or named or implied or in_commit)):
            return None
        if not waited:
            self._add(record, _WAITED, None)
        self._add(record, _GAVE_UP, None)
        return ending

    def _add(
        self, record: Record, kind: str, pid: int | None, size: float = 0, *, new: bool = True
    ) -> None:
        self._spool.note(Incident(record.at, kind, pid, size, new))


def _holder(record: Record) -> int | None:
    match = _HOLDER.search(record.detail)
    return int(match[1]) if match else None


@dataclass
class _Total:
    count: int = 0
    most: float = 0
    times: list[int] = field(default_factory=list)  # the first and the last
    processes: Counter[int] = field(default_factory=Counter)


def findings(incidents: Iterable[Incident]) -> list[Finding]:
    """`incidents` are in order of time."""
    totals: defaultdict[str, _Total] = defaultdict(_Total)
    for at, kind, pid, size, new in incidents:
        total = totals[kind]
        total.count, total.most = total.count + new, max(total.most, size)
        total.times[1:] = [at] * (1 if total.times else 2)
        if pid is not None and len(total.processes) < _MOST_PROCESSES:
            total.processes[pid] += 1
    found = []
    for kind, counted, blamed, describe in (
        ("queue-full", "queue-full", _WARNING, _queue_full),
        ("writer-lock", _WAITED, _WAITED, _writer_lock),
        *((each, each, each, None) for each in _PLAIN),
    ):
        if not (times := totals[counted].times + totals[blamed].times):
            continue
        count = totals[counted].count
        pid = next((each for each, _ in totals[blamed].processes.most_common(1)), None)
        if describe:
            sentence, advice = describe(totals, pid)
        else:
            cause, advice = _PLAIN[kind]
            sentence = f"The server refused {plural(count, 'statement')} {cause}"
            sentence += "." if pid is None else f", most often in process {pid}."
        finding = Finding(
            kind=kind, count=count, sentence=sentence, advice=advice, first=stamp(min(times)),
            last=stamp(max(times + totals[_GAVE_UP].times * (kind == "writer-lock"))),
        )  # fmt: skip
        if pid is not None:
            finding["pid"] = pid
        found.append(finding)
    return worst_first(found)


def _queue_full(totals: dict[str, _Total], pid: int | None) -> tuple[str, str]:
    refused, most = totals["queue-full"].count, totals[_WARNING].most
    sentence = (
        f"An outage: the NOTIFY queue was full, and the server refused {plural(refused, 'commit')}."
        if refused
        else f"The NOTIFY queue was {most:.0f}% full. At 100%, every commit that notifies fails."
    )
    who = "the listener that sits in a transaction or does not read its socket"
    if pid is not None:
        sentence += f" Process {pid} held it: a listener that was in a transaction or not reading."
        who = f"that session, with SELECT pg_terminate_backend({pid}) if it is still there"
    return sentence, (
        f"End {who}. Keep listening connections out of long transactions; "
        "idle_in_transaction_session_timeout enforces that."
    )


def _writer_lock(totals: dict[str, _Total], pid: int | None) -> tuple[str, str]:
    waits, failed = totals[_WAITED], totals[_GAVE_UP].count
    sentence = (
        f'{plural(waits.count, "commit")} waited for the writer lock (on "database 0"), which a '
        "transaction that notifies holds until it has committed"
    )
    sentence += f", for {number(waits.most)} ms or more at worst." if waits.most else "."
    if failed:
        sentence += f" {plural(failed, 'wait')} ended in a timeout or a deadlock, and so failed."
    if pid is not None:
        sentence += f" Process {pid} held it most often."
    return sentence, (
        "Find what makes the holder's commit slow, such as its WAL flush or a synchronous standby. "
        "Notify in fewer transactions, or in batches from one session that writes nothing."
    )


_PLAIN = {
    "payload-too-long": (
        "for a payload of 8,000 bytes or more",
        "Send a row's key, and let the listener fetch the row. The error undoes the whole "
        "transaction, with the write that fired a trigger.",
    ),
    "standby": (
        "that would LISTEN or NOTIFY, as it is a standby",
        "Connect those sessions to the primary, as with target_session_attrs=primary. "
        "Notifications are not replicated.",
    ),
    "prepared-transaction": (
        "that would PREPARE a transaction after LISTEN, UNLISTEN or NOTIFY",
        "Notify after COMMIT PREPARED, in a transaction of its own. Look for a trigger that "
        "notifies.",
    ),
}
