"""A server's run beside a model's. Scripts must agree exactly; workloads are only shown."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from math import isclose
from textwrap import shorten
from typing import Any, NamedTuple

from sim.base.text import grid, plural, printable, wrap
from sim.core.run import Run, Values

_TOTALS = ("notifications", "deliveries", "wakeups", "needless_wakeups")
_RATES = ("transactions", "transactions_per_s")
_MOST_ROWS = 24  # of those that agree, and of those that differ
_FAR = 1.25  # a workload's figure is marked if the model's is this many times more or less


class Row(NamedTuple):
    what: str
    server: Any
    model: Any
    agrees: bool


def differences(server_run: Run, model_run: Run) -> list[Values]:
    """Where two runs of a script disagree. For workloads, whose timing varies, nowhere."""
    if not _is_script(server_run):
        return []
    return [
        {"what": row.what, "server": row.server, "model": row.model}
        for row in _script_rows(server_run, model_run)
        if not row.agrees
    ]


def side_by_side(server_run: Run, model_run: Run) -> str:
    """A plain-text table with the differences marked, and a verdict below it."""
    script = _is_script(server_run)
    rows = list((_script_rows if script else _workload_rows)(server_run, model_run))
    agreeing = [index for index, row in enumerate(rows) if row.agrees]
    differing = [index for index, row in enumerate(rows) if not row.agrees]
    shown = [rows[index] for index in sorted(agreeing[:_MOST_ROWS] + differing[:_MOST_ROWS])]

    server, model = f"PostgreSQL {server_run['server_version']}", f"model {model_run['protocol']}"
    cells = [
        [what, _cell(left), _cell(right), "" if agrees else _mark(script, left, right)]
        for what, left, right, agrees in shown
    ]
    lines = grid(["", server, model, ""], cells, left=(0, 3))
    if len(shown) < len(rows):
        lines.append(f"... and {len(rows) - len(shown)} more rows; --json has them all")

    replaced = server_run.get("replaced", ())
    if not script:
        checked = ", ".join(server_run["checked"])
        verdict = (
            "A workload's figures are shown, not judged; `calibrate` fits the model to this "
            f"machine. The server's clients checked {checked}."
        )
    elif differing:
        verdict = f"{server} and {model} disagree in {plural(len(differing), 'place')}."
    elif replaced:
        verdict = f"{server} and {model} show no difference, but that proves little."
    else:
        verdict = f"{server} and {model} agree."
    remarks = [verdict, *server_run.get("notes", ())]
    if replaced:
        more = f" and {plural(len(replaced) - 1, 'other statement')}" if replaced[1:] else ""
        first = shorten(printable(" ".join(replaced[0].split())), 60, placeholder="...")
        remarks.insert(
            1,
            f"In place of {first}{more} the server ran stand-ins, which only do what the model "
            "takes them to do. With a `schema` it runs your statements as written.",
        )
    elif differing and model_run.get("assumed"):
        remarks.append("`import SCENARIO --server` observes what the model has only assumed.")
    below = [line for text in remarks for line in wrap(text)]
    return "\n".join([*lines, "", *below])


def _is_script(run: Run) -> bool:
    return "queue_usage" in run


def _exact(what: str, server: Any, model: Any) -> Row:
    return Row(what, server, model, server == model)


def _script_rows(server: Run, model: Run) -> Iterator[Row]:
    for key in _TOTALS:
        if key in server["totals"]:
            yield _exact(key.replace("_", " "), server["totals"][key], model["totals"][key])
    yield _exact("errors", len(server["errors"]), len(model["errors"]))
    for step, left, right in _by_step(server["errors"], model["errors"]):
        yield _exact(f"statement {step}: error", left, right)
    for step, left, right in _by_step(server["queue_usage"], model["queue_usage"]):
        # Before 17 the divisor is 1,048,575 pages, one less than today's default.
        same = None not in (left, right) and isclose(left, right, rel_tol=1e-6)
        yield Row(f"statement {step}: queue usage", left, right, same)
    ends = (
        [[(step, name), code] for step, name, code in run.get("ended", ())]
        for run in (server, model)
    )
    for (step, name), left, right in _by_step(*ends):
        yield _exact(f"statement {step}: {name} is ended", left, right)
    made_up = model.get("made_up", ())  # the channels whose payloads come from `effects`
    for name in {**server["sessions"], **model["sessions"]}:
        ours, theirs = (run["sessions"].get(name, {}) for run in (server, model))
        for key in ("wakeups", "deliveries"):
            yield _exact(f"{name}: {key}", ours.get(key), theirs.get(key))
        pairs = zip_longest(*(map(list, each.get("received", ())) for each in (ours, theirs)))
        for number, (left, right) in enumerate(pairs, 1):
            alike = left and right and left[:2] == right[:2] and left[1] in made_up
            if left != right and not alike:  # the rest would only be shifted
                yield Row(f"{name}: delivery {number}", left, right, False)
                break


def _by_step(*sides: list[list[Any]]) -> Iterator[tuple[Any, Any, Any]]:
    """Pair [step, value] lists. A step of several statements may have several values."""
    values: dict[Any, tuple[list[Any], list[Any]]] = {}
    for side, pairs in enumerate(sides):
        for step, value in pairs:
            values.setdefault(step, ([], []))[side].append(value)
    for step in sorted(values):
        for left, right in zip_longest(*values[step]):
            yield step, left, right


def _workload_rows(server: Run, model: Run) -> Iterator[Row]:
    def rows(
        prefix: str, keys: tuple[str, ...], ours: Mapping[str, Any], theirs: Mapping[str, Any]
    ) -> Iterator[Row]:
        for key in keys:
            left, right = ours.get(key), theirs.get(key)
            if left is not None and right is not None and (left or right):
                what = prefix + key.replace("_per_s", "/s").replace("_", " ")
                yield Row(what, left, right, max(left, right) <= _FAR * min(left, right))

    yield from rows(
        "", (*_RATES, "failed_transactions", *_TOTALS), server["totals"], model["totals"]
    )
    for name, ours in server["sessions"].items():
        keys = ("transactions_per_s", "deliveries_per_s", "wakeups")
        yield from rows(f"{name}: ", keys, ours, model["sessions"].get(name, {}))
    for name, pool in server.get("pools", {}).items():
        figures = ("backends", "listening", "dropped", "misdelivered", "waiting")
        yield from rows(f"{name}'s pool: ", figures, pool, model.get("pools", {}).get(name, {}))


def _mark(script: bool, server: Any, model: Any) -> str:
    return f"<- model {model / server:,.2f}x" if server and model and not script else "<- differs"


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        step, channel, payload = value
        return f"statement {step} {_cut(channel)} '{_cut(payload)}'"
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _cut(text: str) -> str:
    return text if len(text) <= 12 else f"{text[:9]}..."
