"""A check's or a hunt's result as text: a matrix of verdicts per protocol, then traces."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from sim.base.text import grid, plural, printable
from sim.core import lanes as text

Check = dict[str, Any]
_EVIDENCE = {"matched": "matched to a real build"}
#: With more counterexamples than this, the first for each protocol and property is shown.
_MOST_TRACES = 4


def render(data: dict[str, Any]) -> str:
    checks = data["checks"]
    parts = [_matrix(list(each)) for _, each in groupby(checks, key=lambda c: c["protocol"])]
    parts += _traces(checks)
    notes = [
        f"No verdict for {c['protocol']} in {c['situation']}: {c['no_verdict']}."
        for c in checks
        if c.get("no_verdict")
    ]
    # Bounds below the cleanup delay would let any design pass.
    shallow = [
        c
        for c in checks
        if "AppendPage" in c.get("reached", ())
        and "Truncate" not in c["reached"]
        and c["properties"]["NoTruncatedRead"] == "holds"
    ]
    notes += [
        f"{name} deleted no page in {', '.join(c['situation'] for c in each)}, so "
        "NoTruncatedRead was not put to the test there. Raise --entries for that."
        for name, each in groupby(shallow, key=lambda c: c["protocol"])
    ]
    return "\n\n".join([*parts, *map(text.paragraph, [*notes, conclusion(checks)])])


def verdicts(check: Check) -> dict[str, str]:
    return dict(check["properties"] | check.get("claims", {}))


def bounds_text(check: Check) -> str:
    pairs = check.get("bounds", {}).items()
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in pairs)


def _matrix(checks: list[Check]) -> str:
    first = checks[0]
    hunted = first.get("method") == "hypothesis"
    words = {"holds": "holds", "violated": "FAILS", "inconclusive": "-" if hunted else "?"}
    rows = [
        [name, *(words[verdicts(c).get(name, "inconclusive")] for c in checks)]
        for name in verdicts(first)
    ]
    count = "schedules" if hunted else "states"
    rows += [[], [count, *(f"{c.get(count, 0):,}" for c in checks)]]
    for bound in dict.fromkeys(name for c in checks for name in c.get("bounds", {})):
        rows.append([bound.replace("_", " "), *(str(c["bounds"].get(bound, "")) for c in checks)])
    headings = ["", *(c["situation"].replace("-", "-\n") for c in checks)]
    evidence = first.get("evidence", "")
    label = f" ({_EVIDENCE.get(evidence, evidence)})" if evidence else ""
    how = f"hunted with seed {first.get('seed')}" if hunted else "checked by TLC"
    title = printable(f"{first['protocol']}{label}, {how}")
    return "\n".join([title, *grid(headings, rows, left={0})])


def _traces(checks: list[Check]) -> list[str]:
    found = [
        (check, name, trace)
        for check in checks
        # A claim's counterexample mostly repeats a property's, so it shows only by itself.
        for name, trace in (
            check.get("counterexamples") or check.get("claim_counterexamples", {})
        ).items()
    ]
    shown = found
    if len(found) > _MOST_TRACES:
        firsts = {(check["protocol"], name): (check, name, t) for check, name, t in found[::-1]}
        shown = [each for each in found if firsts[each[0]["protocol"], each[1]][0] is each[0]]
    parts = [
        f"{text.render(trace)}\n\nRepeat: {printable(check.get('command', ''))}"
        for check, _, trace in shown
    ]
    if len(shown) < len(found):
        left = plural(len(found) - len(shown), "more counterexample")
        parts.append(f"{left}: name a --situation, or save them all with --out DIR.")
    return parts


def conclusion(checks: list[Check]) -> str:
    failed = sum("violated" in verdicts(c).values() for c in checks)
    open_ = sum(bool(c.get("no_verdict")) for c in checks)
    models = plural(len(checks), "model")
    hunted = any(c.get("method") == "hypothesis" for c in checks)
    said = f"Violations in {failed} of {models}." if failed else f"No violation found in {models}."
    if open_:
        said += f" {open_} inconclusive (?)."
    if hunted:
        return f"{said} A hunt is not exhaustive: - means only that nothing was found."
    held = any("holds" in verdicts(c).values() for c in checks)
    return f'{said} "holds" is within the bounds shown.' if held else said
