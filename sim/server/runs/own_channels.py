"""Channels that differ from one session to the next, though the statement that LISTENs does not."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence, Set
from itertools import zip_longest
from os.path import commonprefix

from sim.server.runs.observe import Sample
from sim.sql import statement as kinds
from sim.sql.statement import ANY_SESSION, OR, OWN_SESSION

_LONGEST_PREFIX = 45  # bytes, which leaves room for a number in a channel's 63


def generalize(statements: Iterable[Sequence[Sample]], named: Set[str]) -> None:
    """Rewrite the samples of each statement so that they hold for all sessions that run it.

    A channel that one session has to itself becomes a pattern, which stays right with more
    sessions. One that several share, or that some statement has `named`, keeps its name, and the
    sessions take the names in turn.
    """
    groups = [[each for each in samples if each.step is None] for samples in statements]
    patterns: dict[str, str] = {}
    owners: dict[str, int] = {}
    for samples in groups:
        for kind in (kinds.LISTEN, kinds.UNLISTEN):
            fine = [each for each in samples if not each.error]
            for family in _families(fine, kind):
                if kind == kinds.LISTEN and _private(family) and named.isdisjoint(dict(family)):
                    taken = {patterns.get(name) for each in fine[:1] for _, name in each.actions}
                    pattern = _pattern([name for name, _ in family if name], taken)
                    patterns |= {name: pattern for name, _ in family if name}
                    owners |= dict(family)
    for samples in groups:
        for each in samples:
            each.actions = [(kind, patterns.get(name, name)) for kind, name in each.actions]
        _take_turns([each for each in samples if not each.error])
        own = all(
            owners.get(name, each.pid) == each.pid for each in samples for name, *_ in each.sent
        )
        mark = OWN_SESSION if own else ANY_SESSION
        for each in samples:
            each.sent = [
                (patterns.get(name, name).replace(OWN_SESSION, mark), payload, had)
                for name, payload, had in each.sent
            ]


def _families(samples: Sequence[Sample], kind: str) -> list[list[tuple[str, int]]]:
    """The first channel of each run that not all runs have, with its pid; the second; and so on."""
    runs = [dict.fromkeys(name for verb, name in each.actions if verb == kind) for each in samples]
    common = {
        name
        for name in (runs[0] if runs else ())
        if all(name in run for run in runs) and str(samples[0].pid) not in re.findall(r"\d+", name)
    }
    rest = ([name for name in run if name not in common] for run in runs)
    pids = [each.pid for each in samples]
    return [list(zip(names, pids, strict=True)) for names in zip_longest(*rest, fillvalue="")]


def _private(family: list[tuple[str, int]]) -> bool:
    owners = dict(family)
    return "" not in owners and all(owners[name] == pid for name, pid in family)


def _pattern(names: list[str], taken: Set[str | None]) -> str:
    prefix = re.split(r"\d", commonprefix(names))[0]  # noqa: RUF071 (these are no paths)
    pattern = prefix.encode()[:_LONGEST_PREFIX].decode(errors="ignore") + OWN_SESSION
    return pattern if pattern not in taken else f"{pattern}_{len(taken)}"


def _take_turns(samples: list[Sample]) -> None:
    """Give every sample the same actions, with a choice where the sessions' last runs differ."""
    last = list({each.pid: each for each in samples}.values())
    if not last:
        return
    actions = [each for each in last[0].actions if all(each in other.actions for other in last)]
    for kind in (kinds.UNLISTEN, kinds.LISTEN):
        families = ([name for name, _ in family] for family in _families(last, kind))
        actions += [(kind, OR.join(names)) for names in families if len(set(names)) > 1]
    for each in samples:
        each.actions = actions
