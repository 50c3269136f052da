"""Samples of statements, summed up as the entries of `effects`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence, Set
from statistics import fmean, median

from sim.core.run import Values
from sim.server.runs.observe import Sample
from sim.server.runs.own_channels import generalize
from sim.sql import statement as kinds

#: One of a scenario's `effects`, which sim.scenario.effects checks.
Entry = Values

_MOST_STATEMENTS = 100  # beyond which those that differ only in their values share an entry
_RARE = 0.025  # of runs; the server's own processes write WAL now and then
_LEAST_WAIT = 2 * 10**6  # ns; less is the noise of the machine


def effects_of(samples: Sequence[Sample], named: Set[str] = frozenset()) -> list[Entry]:
    """One entry a statement. In a script, one more for each step where it did something else."""
    many = len({each.keys[-1] for each in samples}) > _MOST_STATEMENTS
    by_key: dict[str, list[Sample]] = {}
    for sample in samples:
        for key in sample.keys:
            match = " ".join((re.split(r"['0-9]", key)[0] if many else key).split())
            by_key.setdefault(match, []).append(sample)
    generalize(by_key.values(), named)
    senders = Counter(pair for each in samples for pair in {sent[:2] for sent in each.sent})
    repeats = {sent[:2] for each in samples for sent in each.sent if sent[2]}
    constant = repeats | {pair for pair, count in senders.items() if count > 1}

    entries = []
    for match, own in by_key.items():
        by_step: dict[int | None, list[Sample]] = {}
        for sample in own:
            by_step.setdefault(None if many else sample.step, []).append(sample)
        alike: dict[str, tuple[Entry, list[int | None]]] = {}
        for step, group in by_step.items():
            entry = _what(group, own, constant)
            alike.setdefault(repr(entry), (entry, []))[1].append(step)
        *rare, (usual, _) = sorted(alike.values(), key=lambda each: len(each[1]))
        for entry, steps in rare:  # first, as the first of equal matches wins
            entries.append({"match": match, "steps": steps, **entry, **_times(own)})
        entries.append({"match": match, **usual, **_times(own)})
    return entries


def _what(group: list[Sample], every: list[Sample], constant: set[tuple[str, str | None]]) -> Entry:
    fine = [each for each in group if not each.error]
    if not fine:
        return {"error": group[0].error}
    notify: list[Entry] = []
    for channel in dict.fromkeys(sent[0] for each in fine for sent in each.sent):
        payloads = _payloads(fine, channel) or _payloads(every, channel) or [""]
        fixed = len(set(payloads)) == 1 and (channel, payloads[0]) in constant
        item: Entry = {"channel": channel, "bytes": round(fmean(len(p.encode()) for p in payloads))}
        if fixed and payloads[0]:
            item["payload"] = payloads[0]
        if (fixed or not item["bytes"]) and kinds.ANY_SESSION not in channel:
            count = fmean(any(sent[0] == channel for sent in each.sent) for each in fine)
        else:
            count = fmean(sum(c == channel and not had for c, _, had in each.sent) for each in fine)
        if count != 1:
            item["count"] = int(count) if count.is_integer() else round(count, 4)
        notify.append(item)
    share = fmean(each.writes for each in fine)
    writes = round(share, 2) if _RARE < share < 1 - _RARE else share > _RARE
    entry: Entry = {"writes": writes, "notify": notify}
    listening: dict[str, bool] = {}
    for kind, channel in fine[-1].actions:
        if kind == kinds.UNLISTEN_ALL:
            listening = {"*": False}
        else:
            listening[channel] = kind == kinds.LISTEN
    for key, wanted in (("unlisten", False), ("listen", True)):
        if channels := [channel for channel, state in listening.items() if state == wanted]:
            entry[key] = [each.split(kinds.OR) if kinds.OR in each else each for each in channels]
    return entry


def _payloads(samples: list[Sample], channel: str) -> list[str]:
    return [p for each in samples for c, p, _ in each.sent if c == channel and p is not None]


def _times(samples: list[Sample]) -> Entry:
    """Medians, as the first run fills the caches."""
    work, wait = (median(getattr(each, key) for each in samples) for key in ("work", "wait"))
    return {"time": _duration(work)} | ({"wait": _duration(wait)} if wait > _LEAST_WAIT else {})


def _duration(ns: float) -> str:
    us = int(float(f"{max(ns / 1000, 1):.2g}"))
    return f"{us // 1000}ms" if us >= 10_000 else f"{us}us"
