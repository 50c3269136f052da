"""A protocol beside the one that it changes: only what the change breaks counts against it.

A failure is excused only if it is the baseline's own: it has a known cause that the baseline
shows in the same model or, where its cause has no name, the baseline fails on the same schedule.
The search is then repeated without the excused failures, which may have hidden others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

from sim.core.check import Check, Verdict, traces_of, verdicts_of, violated
from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.core.replay import follow
from sim.core.saved import open_trace
from sim.core.trace import Trace

#: A search of one model. It takes `enough` and `shared`.
Searcher = Callable[..., Check]


class _Baseline:
    def __init__(self, search: Searcher, model: Model) -> None:
        self.search, self.model = search, model
        self.searched = False
        #: Properties for which it could not take the schedule that it was asked about.
        self.departed: set[str] = set()
        self._faults: set[str] = set()
        self._complete = False

    @cached_property
    def check(self) -> Check:
        self.searched = True
        return self.search(self.model)

    def run(self, model: Model, moves: Sequence[Move]) -> tuple[dict[str, str], bool]:
        """What fails on this schedule, by which known fault; and whether it took every move."""
        machine = replace(model, protocol=self.model.protocol).machine()
        failed: dict[str, str] = {}
        followed = True

        def note(move: Move) -> None:
            for name in (*machine.violations, *machine.broken(move)):
                failed.setdefault(name, machine.fault(name))

        for move in moves:
            if follow(machine, move):
                note(move)
            else:
                followed = False
        while rest := machine.next_move():
            machine.take(rest)
            note(rest)
        return failed, followed

    def shares(self, name: str, model: Model, moves: Sequence[Move]) -> bool:
        failed, followed = self.run(model, moves)
        if name not in failed and not followed:
            self.departed.add(name)
        return name in failed

    def has(self, fault: str, trace: Trace) -> bool:
        saved = open_trace(trace, protocol=self.model.protocol)
        self._faults |= {*self.run(saved.model, saved.moves)[0].values()} - {""}
        if fault not in self._faults:
            self._faults |= _faults(self.check)
        # One of its faults may stand before another.
        while fault not in self._faults and self._faults and not self._complete:
            more = _faults(self.search(replace(self.model, excused=frozenset(self._faults))))
            self._faults |= more
            self._complete = not more
        return fault in self._faults


def _faults(check: Check) -> set[str]:
    return {trace["fault"] for trace in traces_of(check).values() if "fault" in trace}


def judge(search: Searcher, model: Model, baseline: Model | None, *, fail_fast: bool) -> Check:
    """The model's check, with its `regressions` if there is a baseline."""
    enough = (lambda _: True) if fail_fast else None
    if baseline is None:
        return search(model, enough=enough)

    theirs = _Baseline(search, baseline)
    searches = [search(model, enough=enough)]
    unnamed: set[str] = set()  # properties that the baseline breaks for a cause with no name

    def shared(name: str, within: Model, moves: Sequence[Move]) -> bool:
        return name in unnamed and theirs.shares(name, within, moves)

    while traces := traces_of(searches[-1]):
        faults = {t["fault"] for t in traces.values() if "fault" in t and theirs.has(t["fault"], t)}
        names = {
            name
            for name, trace in traces.items()
            if name not in unnamed and trace.get("fault") not in faults
            if _also_fails(theirs, model, name, trace)
        }
        settled = [n for n, t in traces.items() if n not in names and t.get("fault") not in faults]
        if not (faults or names) or (fail_fast and settled):
            break
        unnamed |= names
        model = replace(model, excused=model.excused | faults)
        searches.append(search(model, enough=enough, shared=shared))
    else:
        settled = []

    check = _merged(searches)
    # With --fail-fast the baseline is searched only if there is something to excuse.
    check["baseline"] = {"protocol": baseline.protocol.name}
    if theirs.searched or not fail_fast:
        check["baseline"]["properties"] = verdicts_of(theirs.check)
    if model.excused:
        check["excused"] = sorted(model.excused)
    if settled and theirs.searched and "no_verdict" in theirs.check:
        check["no_verdict"] = f"the baseline has none: {theirs.check['no_verdict']}"
        settled = []
    if doubtful := [name for name in settled if name in theirs.departed]:
        check["no_verdict"] = (
            f"{baseline.protocol.name} breaks {doubtful[0]} too, but cannot take the steps of "
            "this counterexample, and its cause has no name by which to compare the two"
        )
    return check | {"regressions": [name for name in settled if name not in doubtful]}


def _also_fails(theirs: _Baseline, model: Model, name: str, trace: Trace) -> bool:
    """Does the baseline break the property, and not only through a known fault?"""
    if "fault" in trace:
        return False
    saved = open_trace(trace, protocol=theirs.model.protocol)
    # Only an exhaustive model judges temporal properties, and a hunt's trace has its own bounds.
    within = model if name in model.mechanism.temporal else saved.model
    if theirs.run(within, saved.moves)[0].get(name) == "":
        return True
    own = traces_of(theirs.check).get(name)
    return own is not None and "fault" not in own


def _keeping(failed: list[str], later: dict[str, Verdict]) -> dict[str, Verdict]:
    return {name: "violated" if name in failed else each for name, each in later.items()}


def _merged(searches: list[Check]) -> Check:
    """The first search, with the latest counterexample to each property."""
    check, last = searches[0], searches[-1]
    for later in searches[1:]:
        failed = violated(check)
        check["properties"] = _keeping(failed, later["properties"])
        check["counterexamples"] |= later["counterexamples"]
        if "claims" in later:
            check["claims"] = _keeping(failed, later["claims"])
            check["claim_counterexamples"] |= later["claim_counterexamples"]
    if len(searches) > 1 and "reached" in last:
        check["reached"] = sorted({*check["reached"], *last["reached"]})
        check["untested"] = [name for name in last["untested"] if name not in violated(check)]
        check["states"] = max(check["states"], last["states"])
    if "no_verdict" in last:
        check["no_verdict"] = last["no_verdict"]
    return check
