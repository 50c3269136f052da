"""Why a script broke a property, and what to do about it.

The cause is read off the machine at the statement where the violation shows. A workaround or a
fix is offered only after the script has been run with it, and passed.
"""

from __future__ import annotations

import shlex
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from sim.base.errors import InputError
from sim.base.text import plural
from sim.core import manifest, trace_text
from sim.core.protocol import derived
from sim.core.registry import as_named, owner, resolve
from sim.core.run import Run, Violated
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend, Geometry
from sim.notify.protocols.catalog import BUNDLED, PG18_FIXED, PG19_FIXED
from sim.notify.protocols.protocol import Protocol
from sim.notify.protocols.schemes import IsAdvancing
from sim.notify.scripts.run import play, run_script
from sim.scenario import Scenario
from sim.scenario.scenario import Step
from sim.sql import parse

#: A longer script, in steps of the machine, is not run again and again.
LONGEST_TRIED = 20_000
_USAGE = "SELECT pg_notification_queue_usage()"
_SPARE = "notifysim_spare"  # as a session and as a channel
_RECOVERY = ("hold_tail", "when_full", "on_abort", "lagging_reader")


class _Trial(NamedTuple):
    said: str
    statements: list[tuple[str, str]]
    first: bool = False  # at the start of the script, not just before the failure


class _Moment(NamedTuple):
    """How things stand after a statement."""

    moves: int
    head: int
    tail: int
    committed: int  # notifications
    pending: frozenset[str]  # the victims whose wakeupPending is set


def run_advised(scenario: Scenario, protocol: Protocol) -> Run:
    """A script's run. Each violation has its `statement` and `advice`, each step its statement."""
    run = run_script(scenario, protocol)
    if run["violations"]:
        _Adviser(scenario, protocol, run["violations"]).advise()
    return run


class _Adviser:
    def __init__(self, scenario: Scenario, protocol: Protocol, violations: list[Violated]) -> None:
        self.scenario, self.protocol = scenario, protocol
        self.script = scenario.script or ()
        self.violations = {each["property"]: each for each in violations}
        self.m = Machine(protocol, Geometry.of(scenario.settings))
        self.past: list[_Moment] = []
        self.errors: list[Any] = []
        self.trials: dict[str, list[_Trial]] = {}

    def advise(self) -> None:
        self.errors = play(self.scenario, self.m, self._after)["errors"]
        ends = [each.moves for each in self.past]
        for name, violation in self.violations.items():
            for number, step in trace_text.shown_steps(violation["trace"]):
                step["statement"] = bisect_left(ends, number)
            advice, at = violation["advice"], violation["statement"]
            if self.m.moves <= LONGEST_TRIED:
                advice["workaround"] = self._workaround(name, at) + self._recovery(at)
                advice |= self._fix(name)

    def _after(self, index: int) -> None:
        m = self.m
        victims = (m.backends.get(each["backend"]) for each in self.violations.values())
        pending = frozenset(b.name for b in victims if b and b.wakeup_pending)
        self.past.append(_Moment(m.moves, m.head, m.tail, m.notifications, pending))
        for name in m.monitor.violations.keys() - self.trials.keys():
            violation = self.violations[name]
            victim = m.backends.get(violation["backend"])
            where = f"In statement {index}" if self.script[index:] else "After the script"
            cause = f"{where}, {violation['message']}. {self._cause(violation, victim)}".strip()
            violation |= {"statement": index, "advice": {"cause": cause}}
            self.trials[name] = list(self._candidates(victim))

    def _since(self, holds: Callable[[_Moment], object]) -> int:
        """The statement since which this has been so."""
        return max((i + 1 for i, each in enumerate(self.past) if not holds(each)), default=0)

    def _pinning(self) -> Backend | None:
        """A listener that is a full queue behind."""
        m, slowest = self.m, self.m.slowest_listener()
        far = slowest and m.lag(m.positions.hold_of(m)(slowest)) >= m.geometry.max_pages
        return slowest if far else None

    def _cause(self, violation: Violated, victim: Backend | None) -> str:
        m, name = self.m, violation["property"]
        if name == "QueueRecovers":
            filled = self._since(lambda each: each.head == m.head)
            failed = any(each.txn.aborted and each.end == m.head for each in m.entries.values())
            said = f"Statement {filled} filled the queue"
            said += " and then failed, which leaves its entries there." if failed else "."
            if holder := self._pinning():
                return (
                    f"{said} The listener {holder.name} sleeps at the tail, and no signal is on "
                    "its way to make it read on."
                )
            return (
                f"{said} No listener holds the tail, yet it stays {plural(m.lag(m.tail), 'page')} "
                "behind: committing NOTIFYs move it, and a full queue lets none commit."
            )
        if victim and victim.wakeup_pending and name == "NoStranded":
            since = self._since(lambda each: violation["backend"] in each.pending)
            return (
                f"Its wakeupPending has been set since statement {since}, with no read to clear "
                "it. Notifiers take that for a signal on its way, and send none."
            )
        for number, step in trace_text.shown_steps(violation["trace"]):
            if "cause" in step:
                what = f"{step['backend']}'s {step['step']}"
                return f"It goes back to step {number}, {what}: {step['cause']}."
        return ""

    def _candidates(self, victim: Backend | None) -> Iterator[_Trial]:
        call = f"call `{_USAGE}` in any session, which moves the tail"
        yield _Trial(call, [(_SPARE, _USAGE)])
        listener = self._pinning() or victim
        if listener and listener.channels:
            who = listener.name.partition("#")[0]  # a later connection has a number
            channels = ['"' + each.replace('"', '""') + '"' for each in sorted(listener.channels)]
            said = f"have {who} also LISTEN on a spare channel, so that it never gives up its slot"
            yield _Trial(said, [(who, f"LISTEN {_SPARE}")], first=True)
            yield _Trial(f"end {who}'s open transaction", [(who, "COMMIT")])
            said = f"NOTIFY {channels[0]} now and then, which makes {who} catch up"
            yield _Trial(said, [(_SPARE, f"NOTIFY {channels[0]}")])
            again = [(who, "UNLISTEN *"), *((who, f"LISTEN {each}") for each in channels)]
            said = f"have {who} UNLISTEN and LISTEN again, which drops what it has not read"
            yield _Trial(f"{said}; then {call}", [*again, (_SPARE, _USAGE)])

    def _outcome(self, scenario: Scenario, protocol: Protocol) -> tuple[set[str], list[Any]]:
        machine = Machine(protocol, self.m.geometry)
        run = play(scenario, machine)
        return set(machine.monitor.violations), run["errors"]

    def _workaround(self, name: str, at: int) -> str:
        earlier = {each for each, told in self.violations.items() if told["statement"] <= at}
        failed = sum(step < at for step, _ in self.errors)
        for said, statements, first in self.trials[name]:
            place = 0 if first else at
            try:
                added = [Step(who, parse(sql)) for who, sql in statements]
                script = [*self.script[:place], *added, *self.script[place : at + 1]]
                databases = self.scenario.databases | {_SPARE: self._database(name)}
                changed = replace(self.scenario, script=tuple(script), databases=databases)
                found, errors = self._outcome(changed, self.protocol)
            except InputError:
                continue
            if found <= earlier - {name} and len(errors) <= failed:
                return f"Before statement {place}, {said}. With that, statement {at} passes."
        return "None of those that we try helps."

    def _database(self, name: str) -> str:
        return self.scenario.database(self.violations[name]["backend"].partition("#")[0])

    def _recovery(self, at: int) -> str:
        """Where a script that had a NOTIFY refused goes on to commit one."""
        later = list(enumerate(self.past))[at:]
        moved = next((i for i, each in later if each.tail > later[0][1].tail), None)
        sent = next((i for i, each in later if each.committed > later[0][1].committed), None)
        refused = (each := self.violations.get("QueueRecovers")) and each.get("statement") == at
        if not refused or moved is None or sent is None:
            return ""
        return f" Statement {moved} of this script moves the tail, so statement {sent} succeeds."

    def _fix(self, name: str) -> dict[str, str]:
        for said, fixed in self._fixes(name):
            if self._outcome(self.scenario, fixed)[0] <= self.violations.keys() - {name}:
                fix = {"fix": f"{said} With that, {name} holds throughout this script."}
                bundled = any(each.name == fixed.spec.partition(":")[0] for each in BUNDLED)
                if bundled and as_named(fixed):
                    fix["fix"] += " `check` tries the changed protocol in every schedule."
                    fix["command"] = shlex.join(["python", "-m", "sim", "check", fixed.spec])
                return fix
        return {"fix": "None of the changes that we try helps."}

    def _fixes(self, name: str) -> Iterator[tuple[str, Protocol]]:
        if name == "QueueRecovers":
            fixed = PG19_FIXED if isinstance(self.protocol.positions, IsAdvancing) else PG18_FIXED
            said = (
                "In the server, advance the tail before refusing a NOTIFY, but never past the "
                "writer's batch, and signal the listeners once an aborted transaction has ended"
            )
            if fixed is PG19_FIXED:
                said += ", and signal a listener that is far behind even while it reads"
            changes = {key: getattr(fixed, key) for key in _RECOVERY}
            changed = derived(self.protocol, changes, None)
            yield f"{said}.", fixed if changed.choices() == fixed.choices() else changed
        ours, tried = _parameters(self.protocol), set()
        # A switch of a design with few faults on record is less likely to trade one for another.
        faults = Counter(
            row["protocol"]
            for row in manifest.known(owner(self.protocol))
            for verdict in row["properties"].values()
            if verdict == "violated"
        )
        for other in sorted(BUNDLED, key=lambda e: (e.evidence != "matched", faults[e.name])):
            for key, value in _parameters(other).items():
                if ours.get(key, value) != value and key not in tried:
                    tried.add(key)
                    said = (
                        f"In the protocol, set {key[1]}={str(value).lower()}, as {other.name} has."
                    )
                    yield said, derived(self.protocol, {key[1]: value}, None)
        for other in map(resolve, ("pg19", "pg18")):
            yield f"Use the rules of {other.name}.", other


def _parameters(protocol: Protocol) -> dict[tuple[str, str], bool]:
    """The switches of its parts, by kind and name."""
    parts = protocol.parts().values()
    pairs = (((part.kind, key), value) for part in parts for key, value in asdict(part).items())
    return {key: value for key, value in pairs if isinstance(value, bool)}
