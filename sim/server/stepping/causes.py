"""The step at which a run goes wrong, and the known fault that this is, if it is one.

Unlike the oracle, this reads positions. It looks at one listener and one notification, so that
another loss in the same run is not taken for a known one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from sim.core.trace import Step
from sim.notify import faults
from sim.notify.machine import steps
from sim.server.stepping.clients import SteppedViolation
from sim.server.stepping.run import SteppedRun
from sim.server.stepping.schedule import PAGE


class Cause(NamedTuple):
    at: int  # an index into the run's steps
    said: str
    fault: str | None = None


def cause_of(run: SteppedRun, violation: SteppedViolation) -> Cause | None:
    found = _Steps(run, violation)
    if not found.made:
        return None
    match violation.property:
        case "NoLost" | "NoStranded" if violation.number:
            return _of_missing(_Missing(run, violation))
        case "NoTruncatedRead" if (at := found.last(steps.TRUNCATE)) is not None:
            deletes = Cause(at, f"deletes a page that {violation.backend} has yet to read")
            return _moved_while_reading(found, at) or deletes
        case "NoDuplicate":
            back = (i for i in found.all(None) if 0 <= found.pos(i) < found.pos(i - 1))
            return next((Cause(i, f"{found.victim}'s position moves back") for i in back), None)
        case "CommitOrder":
            return _overtaking(found)
        case "NoTailPin":
            return _of_pin(found)
        case "QueueRecovers":
            return _of_refusal(found, run.schedule.max_pages)
    return None


class _Steps:
    def __init__(self, run: SteppedRun, violation: SteppedViolation) -> None:
        self.run = run
        self.made = run.steps[: violation.step]
        self.victim = violation.backend
        self.property = violation.property

    def all(self, step: str | None, name: str | None = None, start: int = 0) -> list[int]:
        return [
            index
            for index, each in enumerate(self.made[start:], start)
            if step in (None, each["step"]) and name in (None, each["backend"])
        ]

    def last(self, step: str, name: str | None = None) -> int | None:
        return max(self.all(step, name), default=None)

    def statement(self, index: int) -> dict[str, int]:
        """When the statement that is sent at that index first takes each of its steps."""
        taken: dict[str, int] = {}
        for later in self.all(None, self.made[index]["backend"], index + 1):
            if self.made[later]["step"] in steps.STATEMENTS:
                break
            taken.setdefault(self.made[later]["step"], later)
        return taken

    def pos(self, index: int) -> int:
        """The victim's after that step, or -1 if it is not registered."""
        state = self.made[index]["state"] if index >= 0 else self.run.first_state
        return int(state["slots"].get(self.victim, {"pos": -1})["pos"])

    def failed_read(self, name: str) -> int | None:
        """Where the session's last read has failed, if it has."""
        failed, begun = self.last(steps.READ_ERROR, name), self.last(steps.BEGIN_READ, name)
        return failed if failed is not None and failed > (begun or 0) else None


class _Missing(_Steps):
    """The life of a notification that the victim has not got."""

    def __init__(self, run: SteppedRun, violation: SteppedViolation) -> None:
        super().__init__(run, violation)
        number = self.number = violation.number
        sent = next(i for i, each in enumerate(self.made) if number in each.get("numbers", ()))
        self.sender = self.made[sent]["backend"]
        self.channel = run.clients.sent[number][1].channel
        self.taken = self.statement(sent)
        self.entry: int | None = None
        if (appended := self.taken.get(steps.APPEND_PAGE)) is not None:
            self.entry = _position(
                self.made[sent], number, self.made[appended - 1]["state"]["head"]
            )

    def first(self, test: Callable[[int], bool]) -> int | None:
        return next(filter(test, range(1, len(self.made))), None)

    def signalled(self, start: int, name: str | None = None) -> bool:
        signals = self.all(steps.SEND_SIGNAL, name, start)
        return any(self.made[index].get("target") == self.victim for index in signals)


def _of_missing(lost: _Missing) -> Cause | None:
    if known := _first_listen(lost) or _staged_listen(lost) or _failed_read(lost):
        return known
    what, entry = f"notification {lost.number}", lost.entry
    if entry is not None and (at := lost.first(lambda i: lost.pos(i) > entry)):
        return Cause(at, f"{lost.victim}'s position is now past {what}")
    if (chosen := lost.taken.get(steps.CHOOSE_TARGETS)) is None:
        return None
    reads = [index for index in lost.all(None, lost.victim, chosen) if lost.signalled(chosen)]
    if reads:
        return Cause(reads[-1], f"{lost.victim} stops here, short of {what}")
    return Cause(chosen, f"{lost.victim} is not signalled for {what}")


def _first_listen(lost: _Missing) -> Cause | None:
    made, entry, sessions = lost.made, lost.entry, lost.run.clients.sessions
    if entry is None or not (passed := lost.first(lambda i: made[i]["state"]["tail"] > entry)):
        return None
    database = sessions[lost.sender].database
    unwatched = all(sessions[each].database != database for each in made[passed]["state"]["slots"])
    registered = lost.all(steps.REGISTER, lost.victim, passed)
    in_time = registered and registered[0] < lost.taken.get(steps.COMMIT, 0)
    if not (unwatched and in_time and made[passed]["backend"] != lost.sender):
        return None
    said = f"the tail passes notification {lost.number}, which has yet to commit"
    return Cause(passed, said, faults.FIRST_LISTEN)


def _staged_listen(lost: _Missing) -> Cause | None:
    chosen = lost.taken.get(steps.CHOOSE_TARGETS, -1)
    sent = [index for index in lost.all(steps.PRE_COMMIT, lost.victim) if index < chosen]
    if not sent or lost.channel not in lost.made[sent[-1]].get("listen", ()):
        return None
    taken = lost.statement(sent[-1])
    window = taken.get(steps.COMMIT, chosen) < chosen < taken.get(steps.APPLY_LISTENS, chosen)
    if not (window and steps.STAGE_LISTEN in taken and _is_new(lost, sent[-1])):
        return None
    said = f"passes over {lost.victim}, whose LISTEN has committed but is not yet applied"
    return Cause(chosen, said, faults.STAGED_LISTEN)


def _is_new(lost: _Missing, sent: int) -> bool:
    """Was the victim not on the channel before that LISTEN?"""
    (first,) = (each for each in lost.run.schedule.backends if each["name"] == lost.victim)
    listening = lost.channel in first["channels"]
    for index in lost.all(steps.PRE_COMMIT, lost.victim):
        move, taken = lost.made[index], lost.statement(index)
        if index < sent and steps.COMMIT in taken and steps.ABORT not in taken:
            listening |= lost.channel in move.get("listen", ())
            listening &= lost.channel not in move.get("unlisten", ())
    return not listening


def _failed_read(lost: _Missing) -> Cause | None:
    failed, begun = lost.failed_read(lost.victim), lost.last(steps.BEGIN_READ, lost.victim) or 0
    if failed is None or lost.taken.get(steps.CHOOSE_TARGETS, begun) >= begun:
        return None
    if lost.property != "NoStranded":
        return None
    return Cause(failed, "the read fails, and is not tried again", faults.FAILED_READ)


def _moved_while_reading(found: _Steps, truncated: int) -> Cause | None:
    """The tail follows the slot, so moving a reader's slot is what frees its page."""
    begun = found.last(steps.BEGIN_READ, found.victim)
    for at in found.all(steps.CHOOSE_TARGETS, start=begun) if begun is not None else ():
        if at < truncated and found.pos(at) // PAGE > found.pos(at - 1) // PAGE >= 0:
            return Cause(at, f"moves {found.victim} past a page that it is still to read")
    return None


def _overtaking(found: _Steps) -> Cause | None:
    batches = [found.statement(index) for index in found.all(steps.PRE_COMMIT)]
    spans = [(b[steps.APPEND_PAGE], b.get(steps.COMMIT)) for b in batches if steps.APPEND_PAGE in b]
    for first, late in spans:
        for second, early in spans:
            if late and early and first < second < early < late:
                name = found.made[first]["backend"]
                return Cause(early, f"commits before {name}, whose entries come first")
    return None


def _of_pin(found: _Steps) -> Cause | None:
    slots = found.made[-1]["state"]["slots"]
    holder = min(slots, key=lambda name: slots[name]["pos"], default=None)
    if holder and (failed := found.failed_read(holder)) is not None:
        return Cause(failed, "the read fails, and isAdvancing stays set", faults.STUCK_ADVANCING)
    if holder and (chosen := found.last(steps.CHOOSE_TARGETS)) is not None:
        return Cause(chosen, f"leaves {holder} behind")
    return None


def _of_refusal(found: _Steps, max_pages: int) -> Cause | None:
    taken = found.statement(found.last(steps.PRE_COMMIT, found.victim) or 0)
    if (refused := taken.get(steps.APPEND_PAGE)) is None:
        return None
    state = found.made[refused]["state"]
    if state["head"] // PAGE - state["tail"] // PAGE < max_pages:
        return Cause(refused, "takes the queue to be full, which it is not")
    if taken.keys() & {steps.ADVANCE_TAIL, steps.SEND_SIGNAL}:
        return Cause(refused, "finds the queue full")
    return Cause(refused, "finds the queue full, and leaves it so", faults.FULL_QUEUE)


def _position(statement: Step, number: int, head: int) -> int:
    """Where a notification's entry is, if its batch starts at `head`."""
    for each, (_, size) in zip(statement["numbers"], statement["notify"], strict=True):
        if head % PAGE + size > PAGE:
            head += -head % PAGE
        if each == number:
            break
        head += size
    return head
