"""Why notifications reached nobody, which names were cut, and what a pooler did."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sim.base.text import number, plural, printable, some, wrap
from sim.core.run import PoolFigures, Run, Simulated, Unheard
from sim.notify.unheard.causes import NO_LISTENER, POOLER, REASONS
from sim.report.markup import Markup, Section, join, note, prose, tag
from sim.report.remarks import modelled, names, point
from sim.report.summary import grouped

_MOST_OF_A_KIND = 3
_HIDE_LISTENERS = ("listeners", "listened_channels")  # of the facts that an import leaves open
Found = list[tuple[Run, Unheard]]


class _Loss(NamedTuple):
    headline: str
    sentence: str
    statement: str
    advice: str


def _amount(values: Sequence[float], noun: str = "") -> str:
    """The least and the most of several runs."""
    ends = dict.fromkeys(map(number, (min(values), max(values))))
    return f"{' to '.join(ends)} {noun}{'s' * bool(noun and [*ends] != ['1'])}".rstrip()


def _counted(found: Found, runs: list[Run]) -> tuple[str, str]:
    """How many on which channels, and in which runs unless in all."""
    by_run = grouped(found, lambda pair: id(pair[0])).values()
    channels = dict.fromkeys(each["channel"] for _, each in found)
    named = some((repr(each) if each else "further channels" for each in channels), 3)
    counts = [sum(each["count"] for _, each in same) for same in by_run]
    having = [same[0][0] for same in by_run]
    where = ""
    if names(having) != names(runs):
        where += f" under {names(having)}"
    if len(points := dict.fromkeys(map(point, having))) < len(set(map(point, runs))):
        where += f" at {some(points, 2, '; ')}"
    return f"{_amount(counts, 'notification')} on {named}", where


def _found(data: Simulated) -> tuple[list[Run], dict[str, Found], str]:
    runs = modelled(data["runs"])
    every = [(run, each) for run in runs for each in run.get("unheard", ())]
    unseen = any(each["name"] in _HIDE_LISTENERS for each in data.get("unknowns", ()))
    return runs, grouped(every, lambda pair: pair[1]["reason"]), " that is known" * unseen


def _losses(data: Simulated) -> Iterator[_Loss]:
    runs, by_reason, known = _found(data)
    for reason in (each for each in REASONS if each in by_reason and each != NO_LISTENER):
        channels = list(grouped(by_reason[reason], lambda pair: pair[1]["channel"]).values())
        for found in channels if len(channels) <= _MOST_OF_A_KIND else [by_reason[reason]]:
            what, where = _counted(found, runs)
            first = found[0][1]
            step = f"statement {first['step']}, " if "step" in first else ""
            sql = first.get("statement", "disconnects" * bool(step))
            example = f"On {first['channel']!r}, for one: " * (len(channels) > _MOST_OF_A_KIND)
            yield _Loss(
                f"{what} reached {'no listener' + known if known else 'nobody'}{where}.",
                example + first.get("sentence", ""),
                sql and f"{step}{first.get('session')}: {sql}",
                first.get("advice", ""),
            )


def _quiet(data: Simulated) -> str:
    runs, by_reason, known = _found(data)
    if NO_LISTENER not in by_reason:
        return ""
    what, where = _counted(by_reason[NO_LISTENER], runs)
    return f"No listener{known}{where}: {what}."


def _others(data: Simulated) -> list[str]:
    runs, by_reason, _ = _found(data)
    cut = list({each["sentence"]: 0 for run in runs for each in run.get("cut_names", ())})
    said = cut[:_MOST_OF_A_KIND]
    if more := len(cut) - len(said):
        said.append(f"Names are cut on {plural(more, 'more channel')}; --json has them.")
    pools = [pair for run in runs for pair in run.get("pools", {}).items()]
    for (group, _), same in grouped(pools, lambda pair: (pair[0], pair[1]["mode"])).items():
        said += _pool(group, [each for _, each in same], advised=POOLER in by_reason)
    return said


def _pool(group: str, runs: list[PoolFigures], *, advised: bool) -> Iterator[str]:
    """Where others heard what the pool lost, no reason has `advised` what to change."""
    facts = []
    if any(values := [each["dropped"] for each in runs]):
        facts.append(f"dropped {_amount(values, 'notification')}")
    if any(values := [each["misdelivered"] for each in runs]):
        facts.append(f"passed {_amount(values, 'notification')} to the wrong client")
    if any(values := [each["listening"] for each in runs]):
        facts.append(f"left {_amount(values, 'backend')} listening with no client")
    if any(values := [each["waiting"] for each in runs]):
        facts.append(f"had {_amount(values, 'client')} waiting for a backend at the end")
    if facts:
        listed = " and ".join(filter(None, (", ".join(facts[:-1]), facts[-1])))
        lost = not advised and any(each["dropped"] or each["misdelivered"] for each in runs)
        advice = " To hear them, connect directly or through a pool in session mode." * lost
        yield f"The {runs[0]['mode']} pool of {group} {listed}.{advice}"


def lead(data: Simulated) -> Iterator[list[str]]:
    """The paragraphs that come before the table."""
    for loss in _losses(data):
        yield [
            *wrap(loss.headline),
            *wrap(loss.sentence, "  "),
            *[f"    {printable(loss.statement)}"] * bool(loss.statement),
            *wrap(loss.advice, "  "),
        ]
    yield from map(wrap, _others(data))


def quiet_line(data: Simulated) -> list[str]:
    """It is normal for many applications that nobody listens."""
    return wrap(_quiet(data))


def quiet_note(data: Simulated) -> Markup:
    return join([note(_quiet(data))])


def section(data: Simulated) -> Section:
    parts = [
        tag("p", loss.headline, class_="answer")
        + tag("p", loss.sentence)
        + join([tag("p", tag("code", loss.statement)) if loss.statement else None])
        + tag("p", tag("b", "What to change: "), prose(loss.advice))
        for loss in _losses(data)
    ]
    heading = "Notifications that reached nobody" if parts else "Who hears what"
    return Section("unheard", heading, join([*parts, *(tag("p", e) for e in _others(data))]))
