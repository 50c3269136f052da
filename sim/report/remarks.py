"""The sentences around the comparison table. Each function gives lines of text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, TypeVar

from sim.base.text import number, plural, printable, wrap
from sim.core.mechanism import Run
from sim.scenario.repeat import Invocation, spell

_NOISE = 0.03  # a smaller difference could be the seed's
_MOST_ITEMS = 6
_MOST_FACTS = 16
_MOST_TRACES = 2
Text = TypeVar("Text")
_SQLSTATES = {
    "22012": "division by zero",
    "22023": "bad channel or payload",
    "25001": "inside a transaction block",
    "25006": "read-only transaction",
    "25P01": "no transaction block",
    "25P02": "transaction already failed",
    "3B001": "no such savepoint",
    "42601": "syntax error",
    "54000": "queue full",
}
_EVIDENCE = {
    "matched": "Matched to recordings of a real build",
    "reconstructed": "Reconstructed from its description",
    "model only": "A model only",
}


def point(run: Run) -> str:
    """Where in the sweep a run is."""
    pairs = run.get("parameters", {}).items()
    return ", ".join(f"{key} = {_cut(spell(value), 60)}" for key, value in pairs)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."


def _names(runs: Iterable[Run]) -> str:
    return ", ".join(dict.fromkeys(run["protocol"] for run in runs))


def _some(items: Sequence[str]) -> str:
    more = f"; and {len(items) - _MOST_ITEMS:,} more" if items[_MOST_ITEMS:] else ""
    return "; ".join(items[:_MOST_ITEMS]) + more


def heading(data: Mapping[str, Any]) -> list[str]:
    inputs = data.get("inputs", {})
    return wrap(": ".join(filter(None, (inputs.get("name"), inputs.get("description")))))


def answer(runs: list[Run]) -> list[str]:
    """How the best safe protocols compare with the first one listed, at the last point."""
    last = [run for run in runs if point(run) == point(runs[-1])]
    if len(last) < 2:
        return []
    # In a fixed time a slower protocol sends less, so its total of wakeups would flatter it.
    alike = len({run["totals"].get("notifications") for run in last}) == 1
    per = "" if alike else " per notification"
    rate = "transactions" if last[0]["totals"].get("transactions_per_s") else "deliveries"
    sentences = [
        *_best(last, f"Fewest wakeups{per}", min, "wakeups", None if alike else "notifications"),
        *_best(last, f"Most {rate} a second", max, f"{rate}_per_s", None),
    ]
    if sentences and point(last[0]):
        sentences.insert(0, f"At {point(last[0])}:")
    if sentences and any(run["violations"] for run in last):
        sentences.append("Only protocols with no violation count as best.")
    return [line for sentence in sentences for line in wrap(sentence, "", "  ")]


def _best(
    runs: list[Run], label: str, choose: Callable[..., float], key: str, per: str | None
) -> list[str]:
    def measure(run: Run) -> float:
        totals = run["totals"]
        return float(totals.get(key) or 0) / ((totals.get(per) or 1) if per else 1)

    safe = [run for run in runs if not run["violations"]]
    base = measure(runs[0])
    best = choose(map(measure, safe), default=base)
    spread = runs[0].get("intervals", {}).get(key) if not per else None
    noise = max(_NOISE * base, (spread["high"] - spread["low"]) / 2 if spread else 0)
    if abs(best - base) <= noise or choose(best, base) != best:
        return []
    tied = [run for run in safe if abs(measure(run) - best) <= _NOISE * best]
    about = "about " if len(set(map(measure, tied))) > 1 else ""
    against = f"against {number(base)} for {runs[0]['protocol']}"
    return [f"{label}: {_names(tied)}, with {about}{number(best)} {against}."]


def outcomes(runs: list[Run]) -> Iterator[list[str]]:
    """What a script's clients saw: first under all protocols alike, then where they differ."""
    runs = [run for run in runs if "queue_usage" in run]
    facts = [_facts(run) for run in runs]
    by_protocols: dict[str, list[str]] = {_names(runs): []}
    for topic in dict.fromkeys(topic for own in facts for topic in own):
        seen = ([own.get(topic, ("", f"{topic}: none"))] for own in facts)
        for (_, text), group in _by_text(runs, seen).items():
            by_protocols.setdefault(_names(group), []).append(text)
    hint = " (steps count from 0)"
    for names, texts in by_protocols.items():
        if texts:
            who = "every protocol" if names == _names(runs) and runs[1:] else names
            where = f" at {point(runs[0])}" if point(runs[0]) else ""
            more = [f"and {len(texts) - _MOST_FACTS:,} more"] if texts[_MOST_FACTS:] else []
            lines = [
                line for text in texts[:_MOST_FACTS] + more for line in wrap(text, "  ", "    ")
            ]
            yield wrap(f"Under {who}{where}{hint}:") + lines
            hint = ""


def _facts(run: Run) -> dict[str, tuple[str, str]]:
    """By topic: all that there is to compare, and a short text."""
    facts = {}
    for sqlstate in dict.fromkeys(state for _, state in run.get("errors", ())):
        numbers = [step for step, state in run["errors"] if state == sqlstate]
        meaning = f" ({_SQLSTATES[sqlstate]})" if sqlstate in _SQLSTATES else ""
        facts[f"error {sqlstate}{meaning}"] = repr(numbers), _steps(numbers)
    if usage := run["queue_usage"]:
        shares = [f"{_percent(share)} at step {step}" for step, share in usage]
        facts["queue usage"] = repr(usage), _some(shares)
    if warnings := run.get("warnings"):
        facts["warnings"] = "", _some([f"step {step}, {message}" for step, message in warnings])
    for name, session in run.get("sessions", {}).items():
        if received := session.get("received"):
            steps = [
                f"{_some_messages([each[1:] for each in messages])} at step {step}"
                for step, messages in groupby(received, key=lambda each: each[0])
            ]
            count = f" ({len(received):,} in all)" if len(received) > 3 else ""
            facts[f"{name} received"] = str(hash(tuple(map(tuple, received)))), _some(steps) + count
    return {topic: (whole, f"{topic}: {text}") for topic, (whole, text) in facts.items()}


def _percent(share: float) -> str:
    return f"{100 * share:.5f}%" if 0 < share < 1e-5 else f"{number(100 * share)}%"


def _some_messages(messages: list[list[str]]) -> str:
    shown = [
        f"{channel} '{_cut(payload, 15)}'" if payload else channel
        for channel, payload in messages[:3]
    ]
    return ", ".join(shown) + (f" and {len(messages) - 3:,} more" if messages[3:] else "")


def _steps(numbers: list[int]) -> str:
    numbers = sorted(set(numbers))
    spans = []
    for _, pairs in groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0]):
        span = [step for _, step in pairs]
        spans.append(f"{span[0]} to {span[-1]}" if span[1:] else str(span[0]))
    return ("steps " if numbers[1:] else "step ") + _some(spans).replace(";", ",")


def _by_text(runs: list[Run], texts: Iterable[Iterable[Text]]) -> dict[Text, list[Run]]:
    groups: dict[Text, list[Run]] = {}
    for run, own in zip(runs, texts, strict=True):
        for text in own:
            groups.setdefault(text, []).append(run)
    return groups


def bottlenecks(runs: list[Run]) -> list[str]:
    """What limits a workload, at the last point of its sweep, and its warnings at any point."""
    timed = [run for run in runs if "queue_usage" not in run]
    last = [run for run in timed if point(run) == point(runs[-1]) and run.get("bottleneck")]
    lines = []
    if last:
        lines += wrap(
            f"What limits it at {point(last[0])}:" if point(last[0]) else "What limits it:"
        )
    for text, group in _by_text(last, ([_sentence(run["bottleneck"])] for run in last)).items():
        lines += wrap(f"{_names(group)}: {text}", "  ", "    ")
    warned = [run for run in timed if "half_full_at_s" in run.get("queue", {})]
    for run in warned[:_MOST_ITEMS]:
        when = number(max(0, run["queue"]["half_full_at_s"]))
        lines += wrap(f"Warning, {_label(run)}: the queue is 50% full after {when} s.", "", "  ")
    if warned[_MOST_ITEMS:]:
        lines.append(f"{plural(len(warned) - _MOST_ITEMS, 'more run')} warned; see --json.")
    return lines


def _sentence(bottleneck: Any) -> str:
    return str(bottleneck.get("sentence") if isinstance(bottleneck, dict) else bottleneck)


def small_print(runs: list[Run]) -> list[str]:
    sentences = []
    if any("needless_wakeups" in run["totals"] for run in runs):
        sentences.append("A needless wakeup delivers nothing.")
    if any(not run["violations"] for run in runs):
        sentences.append("ok: no violation in this run; `check` tries every schedule.")
    if profiles := {run["profile"]["name"]: None for run in runs if "profile" in run}:
        cores = {run["profile"].get("cores") for run in runs if "profile" in run}
        count = f" with {plural(only, 'core')}" if len(cores) == 1 and (only := cores.pop()) else ""
        sentences.append(f"Times are predicted from the profile {', '.join(profiles)}{count}.")
    if any("intervals" in run for run in runs):
        sentences.append("+- is the 95% confidence interval over replications.")
    labels = _by_text(runs, ([run["evidence"]] if "evidence" in run else [] for run in runs))
    sentences += [f"{_EVIDENCE.get(key, key)}: {_names(group)}." for key, group in labels.items()]
    sentences += list(_by_text(runs, (run.get("notes", ()) for run in runs)))[:_MOST_ITEMS]
    return wrap(" ".join(sentences))


def _label(run: Run) -> str:
    name = "the server" if run.get("source") == "server" else run["protocol"]
    return f"{name} at {point(run)}" if point(run) else name


def violations(runs: list[Run], invocation: Invocation) -> Iterator[list[str]]:
    """The steps that led to each property's first violation, and commands that repeat them."""
    cases: dict[str, list[tuple[Run, dict[str, Any]]]] = {}
    for run in runs:
        for each in run["violations"]:
            cases.setdefault(each["property"], []).append((run, each))
    for name, found in cases.items():
        traces = len(found) if len(found) <= _MOST_TRACES else 1
        for run, each in found[:traces]:
            lines = wrap(f"{name} is violated by {_label(run)}: {each.get('message')}.", "", "  ")
            if each.get("trace"):
                from sim.core.lanes import render

                lines += ["", render(each["trace"]).rstrip("\n"), ""]
            yield [*lines, "To repeat it:", f"  {printable(invocation.command(run))}"]
        others = [list(same) for _, same in groupby((run for run, _ in found[traces:]), key=point)]
        for same in others[:_MOST_ITEMS]:
            where = f" at {point(same[0])}" if point(same[0]) else ""
            lines = wrap(f"{name} is also violated by {_names(same)}{where}. To repeat it:")
            yield [*lines, f"  {printable(invocation.command(*same))}"]
        if others[_MOST_ITEMS:]:
            more = plural(len(others) - _MOST_ITEMS, "more point")
            yield [f"{name} is violated at {more}; --json and --out have them all."]


def against_server(runs: list[Run]) -> Iterator[list[str]]:
    real = None
    for run in runs:
        if run.get("source") == "server":
            real = run
        elif real is not None:
            from sim.server import side_by_side

            yield [*wrap(point(run)), side_by_side(real, run)]
