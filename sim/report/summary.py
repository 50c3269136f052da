"""What a check's or a hunt's result amounts to, in the words that every form of it uses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from sim.base.text import plural, some
from sim.core import registry
from sim.core.check import Check, CheckResult, traces_of, verdicts_of
from sim.core.mechanism import named

HOLDS, FAILS, UNTESTED, UNSEEN, OPEN = "holds", "FAILS", "not tested", "none found", "inconclusive"
EVIDENCE = {
    "matched": "matched to a real build",
    "reconstructed": "reconstructed from its description",
    "built": "our own design, also tried in a real build",
    "model only": "a model only",
}
T = TypeVar("T")
Key = TypeVar("Key")


def grouped(items: Iterable[T], key: Callable[[T], Key]) -> dict[Key, list[T]]:
    groups: dict[Key, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def hunted(check: Check) -> bool:
    return (
        check.get("method") == "hypothesis"
        or "schedules" in check
        or check.get("source") == "server"
    )


def words(check: Check) -> dict[str, str]:
    """The verdicts as people read them."""
    said = {"holds": HOLDS, "violated": FAILS, "inconclusive": UNSEEN if hunted(check) else OPEN}
    untested = check.get("untested", ())
    return {
        name: UNTESTED if name in untested and verdict == "holds" else said[verdict]
        for name, verdict in verdicts_of(check).items()
    }


def having(check: Check, word: str) -> list[str]:
    return [name for name, said in words(check).items() if said == word]


def overall(check: Check) -> str:
    return next((word for word in (FAILS, OPEN, UNSEEN, HOLDS) if having(check, word)), UNTESTED)


def counted(check: Check) -> list[str]:
    """The failures that count: against a baseline, only those that it does not share."""
    return list(check.get("regressions", having(check, FAILS)))


def telling(check: Check, failed: Sequence[str]) -> list[str]:
    """A temporal property mostly fails along with another, so is named only by itself."""
    return [name for name in failed if name in check["properties"]] or list(failed)


def baseline(checks: Sequence[Check]) -> str:
    return ", ".join({each["baseline"]["protocol"]: 0 for each in checks if "baseline" in each})


def findings(check: Check) -> list[tuple[str, list[str]]]:
    """The verdicts in short: phrases, each with the properties that it is about."""
    if "baseline" in check:
        theirs = check["baseline"].get("properties", {})
        fixed = [name for name in having(check, HOLDS) if theirs.get(name) == "violated"]
        found = [("BREAKS", counted(check)), ("fixes", fixed)]
        rest = OPEN if check.get("no_verdict") else "no regression" + " found" * hunted(check)
        found = [each for each in found if each[1]] or [(rest, [])]
        found += [("known, as in the baseline:", check["excused"])] if "excused" in check else []
    else:
        found = [(overall(check), having(check, FAILS))]
        if known := list({t["fault"]: 0 for t in traces_of(check).values() if "fault" in t}):
            found.append(("known fault:", known))
        if having(check, FAILS) and having(check, HOLDS) and not having(check, OPEN):
            found.append(("the rest hold", []))
    untested = having(check, UNTESTED)
    return [*found, (f"{UNTESTED}:", untested)] if untested else found


def statement(entry: Mapping[str, Any], name: str) -> str:
    """What a property promises. The entry is a check, or anything else that names its `model`."""
    mechanism = named(entry.get("model"))
    known = {**mechanism.properties, **mechanism.temporal, **entry.get("statements", {})}
    return str(known.get(name, ""))


def description(check: Check) -> str:
    bundled = named(check.get("model")).situations.get(check["situation"])
    return str(check.get("description") or (bundled.description if bundled else ""))


def subject(check: Check) -> str:
    """What was searched: a protocol, or a real server."""
    if check.get("source") == "server":
        return f"PostgreSQL {check.get('server_version', 'server')}"
    return str(check["protocol"])


def rule(entry: Mapping[str, Any]) -> str:
    """What the protocol of a check or a run does, in a sentence."""
    if entry.get("source") == "server":
        return "A real server."
    if "rule" in entry:
        return str(entry["rule"])
    base, _, changes = entry.get("spec", entry["protocol"]).partition(":")
    if changes:
        pairs = [each for each in changes.split(",") if not each.startswith("name=")]
        return f"{base} with {', '.join(pairs) or 'no change'}."
    return next((each.rule for each in registry.protocols() if each.name == base), "")


def method(check: Check) -> str:
    if hunted(check):
        return f"hunted with seed {check.get('seed')}"
    return "checked on the step machine" if check.get("engine") == "machine" else "checked by TLC"


def effort(check: Check) -> tuple[str, str]:
    unit = "schedules" if hunted(check) else "states"
    return unit, f"{check.get(unit, 0):,}"


def bounds_text(check: Mapping[str, Any]) -> str:
    pairs = check.get("bounds", {}).items()
    return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in pairs)


def bounds(checks: Sequence[Check]) -> Iterator[tuple[Check, str]]:
    """For each situation, one of its checks and its bounds, which a protocol may change."""
    for same in grouped(checks, lambda each: (each.get("model"), each["situation"])).values():
        usual, *others = sorted(grouped(same, bounds_text).items(), key=lambda e: -len(e[1]))
        own = (f"for {some(map(subject, group))}: {said}" for said, group in others)
        yield same[0], "; ".join([usual[0], *own])


def notes(checks: Sequence[Check]) -> list[str]:
    said = [
        f"The TLA+ of {each['protocol']}'s plugin replaces {', '.join(each['overrides'])}."
        for each in checks
        if each.get("overrides")
    ]
    said += [
        f"That the server comes to rest in {each['situation']} is shown only within smaller "
        f"bounds: {bounds_text({'bounds': each['termination_bounds']})}."
        for each in checks
        if "termination_bounds" in each
    ]
    said += [note for each in checks for note in each.get("notes", ())]
    said += [
        f"No verdict for {subject(each)} in {each['situation']}: {each['no_verdict']}."
        for each in checks
        if each.get("no_verdict")
    ]
    return list(dict.fromkeys(said))


def conclusion(data: CheckResult) -> str:
    checks, before = data["checks"], baseline(data["checks"])
    failed = sum(bool(counted(each)) for each in checks)
    unfinished = sum(bool(each.get("no_verdict")) for each in checks)
    on_server = any(each.get("source") == "server" for each in checks)
    models = plural(len(checks), "situation" if on_server else "model")
    kind, against = ("regression", f" against {before}") if before else ("violation", "")
    which = some({name: 0 for each in checks for name in counted(each)}, 4)
    said = [f"{kind.title()}s{against} in {failed} of {models}: {which}."] if failed else []
    traces = (traces_of(c).get(name) for c in checks for name in telling(c, counted(c)))
    causes = [trace.get("fault") if trace else None for trace in traces]
    if known := {each: 0 for each in causes if each}:
        share = "All" if all(causes) else "Some"
        said.append(f"{share} of the counterexamples show known faults: {some(known, 5)}.")
    if unfinished:
        said.append(f"No verdict in {unfinished} of {models}: the search is {OPEN} there.")
    said = said or [f"No {kind}{against} found in {models}."]
    if data.get("skipped"):
        said.append(f"--fail-fast left out {plural(data['skipped'], 'more model')}.")
    if shared := {n: 0 for each in checks for n in having(each, FAILS) if n not in counted(each)}:
        said.append(
            f"Not counted, as {before} fails in the same way or is undecided: {some(shared)}."
        )
    used = {word for each in checks for word in words(each).values()}
    if UNSEEN in used:
        said.append("A hunt tries only some schedules, so finding nothing proves nothing.")
    if HOLDS in used:
        said.append(f'"{HOLDS}" is within the bounds shown.')
    if UNTESTED in used:
        said.append(f'"{UNTESTED}": nothing in that model could have broken the property.')
    return " ".join(said)
