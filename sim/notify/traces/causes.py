"""The step of a model's trace at which things go wrong, which is often long before it shows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sim.core.machine import Move, Violation
from sim.notify import faults
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Entry, Transaction

#: How many moves had been made with that step, and what it does wrong.
Cause = tuple[int, str]


class QueueState(NamedTuple):
    tail: int
    stop_page: int
    #: By registered listener: where its next read would start.
    resume: dict[str, int]
    reading: frozenset[str]


class NarratedStep(NamedTuple):
    """One narrated step."""

    number: int
    move: Move
    txn: Transaction | None
    sent: Sequence[Entry]
    before: QueueState
    after: QueueState


def look(m: Machine, watched: Collection[Backend]) -> QueueState:
    resume = {b.name: m.positions.resume(m, b) for b in watched if b.registered}
    reading = frozenset(b.name for b in watched if b.pc in steps.MID_READ)
    return QueueState(m.tail, m.stop_page, resume, reading)


def cause_of(m: Machine, seen: Sequence[NarratedStep], violation: Violation) -> Cause | None:
    """None if that step is not among those that were narrated."""
    past = _Past(m, [each for each in seen if each.number <= violation.move], violation)
    if violation.fault in (faults.FAILED_READ, faults.STUCK_ADVANCING):
        stuck = violation.fault == faults.STUCK_ADVANCING
        then = "isAdvancing stays set" if stuck else "is not tried again"
        return past.own(f"the read fails, and {then}", steps.READ_ERROR)
    match violation.property:
        case "NoLost" | "NoStranded":
            return _of_missing(past)
        case "NoTruncatedRead":
            return _of_bad_read(past)
        case "NoDuplicate":
            return _of_duplicate(past)
        case "OnlyCommitted":
            return past.own(f"delivers {past.what}, which it must not")
        case "CommitOrder":
            return _of_order(past)
        case "NoTailPin":
            said = f"leaves {past.victim} behind, and does not wake it"
            return past.last(said, lambda s: s.move.step == steps.CHOOSE_TARGETS)
        case "QueueRecovers":
            leaves = ", and leaves it so" * (violation.fault == faults.FULL_QUEUE)
            return past.own(f"finds the queue full{leaves}", steps.APPEND_PAGE)
    return past.own(f"makes {violation.property} false")  # a plugin's invariant


class _Past:
    def __init__(self, m: Machine, seen: Sequence[NarratedStep], violation: Violation) -> None:
        self.m, self.seen = m, seen
        self.violation, self.victim = violation, violation.backend
        #: The position that the violation is about, and the notification there.
        self.at, self.entry = m.monitor.subjects.get(violation.property, (-1, None))
        self.what = f"the notification at {m.monitor.place(self.at)}"

    def last(self, said: str, test: Callable[[NarratedStep], bool]) -> Cause | None:
        return next(((each.number, said) for each in reversed(self.seen) if test(each)), None)

    def own(self, said: str, *among: str) -> Cause | None:
        """The victim's last step, of those if any are named."""
        return self.last(
            said, lambda s: s.move.backend == self.victim and (not among or s.move.step in among)
        )

    def senders(self, said: str, step: str) -> Cause | None:
        """That step of the notification's own transaction."""
        if (entry := self.entry) is None:
            return None
        return self.last(said, lambda s: s.txn is entry.txn and s.move.step == step)

    def beyond(self, look: QueueState) -> bool:
        return look.resume.get(self.victim, -1) > self.at

    def passing(self, s: NarratedStep) -> bool:
        return self.beyond(s.after) and not self.beyond(s.before)


def _of_missing(past: _Past) -> Cause | None:
    victim, what = past.victim, past.what
    if past.violation.fault == faults.FIRST_LISTEN:
        said = f"the tail passes {what}, which has yet to commit"
        return past.last(said, lambda s: s.before.tail <= past.at < s.after.tail)
    if past.violation.fault == faults.STAGED_LISTEN:
        said = f"passes over {victim}, whose LISTEN has committed but is not yet applied"
        return past.senders(said, steps.CHOOSE_TARGETS)
    if past.violation.property == "NoLost":
        return past.last(f"{victim}'s position is now past {what}", past.passing)
    chosen = past.senders(f"{victim} is not signalled for {what}", steps.CHOOSE_TARGETS)
    if chosen is None:
        return past.senders(f"commits {what}, and signals nobody", steps.COMMIT)
    stops = f"{victim} stops here, short of {what}"
    ends = past.own(stops, steps.READ_PAGE, steps.READ_ENTRY), past.own(stops)
    return next((each for each in ends if each and each[0] > chosen[0]), chosen)


def _of_bad_read(past: _Past) -> Cause | None:
    victim, page = past.victim, past.at // past.m.page_size
    begun = past.own("", steps.BEGIN_READ, steps.REGISTER) or (0, "")

    def moved(s: NarratedStep) -> bool:
        return s.before.resume.get(victim) != s.after.resume.get(victim)

    def overtaken(s: NarratedStep) -> bool:
        during = s.number > begun[0] and victim in s.before.reading
        return during and s.move.backend != victim and past.passing(s)

    if page >= past.m.stop_page:
        return past.last(
            f"puts {victim} where no entry starts",
            lambda s: moved(s) and s.after.resume.get(victim) == past.at,
        )
    if ahead := past.last(f"moves {victim} past page {page}, which it is still to read", overtaken):
        return ahead
    deleted = past.last(
        f"deletes a page that {victim} has yet to read",
        lambda s: s.before.stop_page <= page < s.after.stop_page,
    )
    back = past.last(
        f"{victim}'s position moves back to page {page}",
        lambda s: past.beyond(s.before) and victim in s.after.resume and not past.beyond(s.after),
    )
    return back or deleted


def _of_duplicate(past: _Past) -> Cause | None:
    victim = past.victim
    got = [s.number for s in past.seen if s.move.backend == victim and past.entry in s.sent]

    def leaves_before(s: NarratedStep) -> bool:
        was_fine = past.beyond(s.before) or victim not in s.before.resume
        ended = victim in s.before.reading and victim not in s.after.reading
        before = victim in s.after.resume and not past.beyond(s.after)
        return len(got) > 1 and got[-2] < s.number < got[-1] and before and (was_fine or ended)

    said = f"leaves {victim} before {past.what}, which it already has"
    return past.last(said, leaves_before) or past.own(f"delivers {past.what} again")


def _of_order(past: _Past) -> Cause | None:
    """The victim got an entry of a later commit first. Is that the order of the queue?"""
    late = past.entry
    got = [e for s in past.seen if s.move.backend == past.victim for e in s.sent]
    if late and any(e.txn.rank > late.txn.rank and e.at < late.at for e in got):
        return past.senders("commits before a transaction whose entries come first", steps.COMMIT)
    return past.last(
        f"delivers {past.what} too late", lambda s: s.move.backend == past.victim and late in s.sent
    )
