"""results/wakeups.*: how often each protocol wakes listeners that want nothing."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sim.api import simulation
from sim.api.result import Result
from sim.base.files import write_atomically
from sim.base.text import number, plural
from sim.core.run import Run
from sim.notify.protocols.catalog import BUNDLED
from sim.report.safety import Safety
from tools.studies import markdown

Row = dict[str, str]
SCENARIO = "overlapping-notifiers"
PICTURED = ("pg18", "alt1", "alt2", "hybrid", "pg19", "watermark")
EVERY = tuple(protocol.name for protocol in BUNDLED)
NOTIFIERS = (1, 8, 64)
IDLE = (10, 100, 1000)
COMMITS, MORE_COMMITS = 640, 3840
#: Idle listeners are woken all together, so fewer wakeups each than this are a poor sample.
_FEW_WAKEUPS = 15
_TABLED = 100  # idle listeners


def simulate(protocols: Sequence[str], idle: int, notifiers: int) -> list[Run]:
    point = {"sessions.notifiers.count": notifiers, "sessions.idle.count": idle}

    def runs(names: Sequence[str], commits: int) -> dict[str, Run]:
        each = {"sessions.notifiers.transactions": commits // notifiers}
        each |= {"sensitivity": False, "replications": 1}
        made = (
            simulation.run(SCENARIO, protocols=names, overrides=point | each).runs if names else []
        )
        return {one["protocol"]: one | {"parameters": point} for one in made}

    short = runs(protocols, COMMITS)
    rare = [name for name, one in short.items() if one["totals"]["wakeups"] < _FEW_WAKEUPS * idle]
    return list((short | runs(rare, MORE_COMMITS)).values())


def row(one: Run) -> Row:
    values: dict[str, Any] = {
        "protocol": one["protocol"],
        "evidence": one["evidence"],
        "profile": one["profile"]["name"],
        "seed": one["seed"],
        "idle_listeners": one["parameters"]["sessions.idle.count"],
        "notifiers": one["parameters"]["sessions.notifiers.count"],
        **{key: one["totals"][key] for key in ("transactions", "wakeups", "peak_queue_pages")},
        "transactions_per_s": round(one["totals"]["transactions_per_s"]),
        "violations": " ".join(each["property"] for each in one["violations"]),
    }
    return {key: str(value) for key, value in values.items()}


def page(rows: Sequence[Row]) -> str:
    safety = Safety(
        {
            "protocol": each["protocol"],
            "violations": [{"property": name} for name in each["violations"].split()],
        }
        for each in rows
    )
    at = {(r["protocol"], int(r["idle_listeners"]), int(r["notifiers"])): r for r in rows}

    def rate(each: Row) -> str:
        return number(1000 * int(each["wakeups"]) / int(each["transactions"]) / _TABLED)

    def line(name: str) -> list[str]:
        own = [at[name, _TABLED, notifiers] for notifiers in NOTIFIERS]
        standing = safety.standings[name]
        label = f"`{name}` {standing.mark}".rstrip()
        broken = ", ".join(dict.fromkeys([*standing.found, *standing.seen]))
        return [label, own[0]["evidence"], *map(rate, own), broken]

    headings = [plural(count, "notifier") for count in NOTIFIERS]
    return markdown.page(
        "Wakeups of idle listeners",
        "python -m tools.studies results wakeups",
        "Each commit sends 1,000 bytes on a channel that nobody listens on. Each idle listener has "
        "a channel of its own, so every wakeup is needless. "
        f"A run has {COMMITS} commits, or {MORE_COMMITS:,} where wakeups are rare. "
        f"The scenario is `{SCENARIO}`, with seed {rows[0]['seed']}. How far notifiers overlap is "
        f"predicted from the cost profile `{rows[0]['profile']}`; [overlap.md](overlap.md) "
        "compares such counts with real servers'. [wakeups.csv](wakeups.csv) has every run.",
        "![Wakeups per commit against the number of idle listeners](wakeups.png)",
        f"## Wakeups per listener per 1,000 commits, with {_TABLED} listeners",
        markdown.table(["Protocol", "Evidence", *headings, "Unsafe because of"], map(line, EVERY)),
        " ".join([*safety.key(), "[verdicts.md](verdicts.md) gives the situations and bounds."]),
    )


def picture(runs: list[Run]) -> bytes:
    from sim.report.canvas import Chart

    shown = sorted(
        (one for one in runs if one["protocol"] in PICTURED),
        key=lambda one: PICTURED.index(one["protocol"]),
    )
    chart = Result({"runs": shown}).plot("wakeups", x="sessions.idle.count", per="transactions")
    for axes, notifiers in zip(chart.axes, NOTIFIERS, strict=True):
        axes.set_title(plural(notifiers, "notifier"), fontsize=10)
        axes.set_xlabel("idle listeners, log scale", fontsize=9)
        axes.set_ylabel("")
        # Lines at zero hide each other.
        here = [one for one in shown if one["parameters"]["sessions.notifiers.count"] == notifiers]
        waking = {one["protocol"] for one in here if one["totals"]["wakeups"]}
        if never := [name for name in PICTURED if name not in waking]:
            axes.text(0.5, 0.06, f"none: {', '.join(never)}", transform=axes.transAxes, ha="center")
    chart.axes[0].set_ylabel("needless wakeups per commit, log scale", fontsize=9)
    assert isinstance(chart, Chart)
    return chart.as_png()


def files() -> dict[str, str | bytes]:
    runs = [
        one
        for notifiers in NOTIFIERS
        for idle in IDLE
        for one in simulate(EVERY if idle == _TABLED else PICTURED, idle, notifiers)
    ]
    rows = list(map(row, runs))
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return {"wakeups.csv": text.getvalue(), "wakeups.md": page(rows), "wakeups.png": picture(runs)}


def as_claimed(rows: Sequence[Row]) -> bool:
    """19 wakes idle listeners far less than 18, but still does under overlap; watermark never."""
    woken = {
        (each["protocol"], each["notifiers"]): float(each["wakeups"]) / float(each["transactions"])
        for each in rows
        if each["idle_listeners"] == str(_TABLED)
    }
    pg18, pg19, watermark = (woken[name, "8"] for name in ("pg18", "pg19", "watermark"))
    return pg18 / 10 > pg19 > watermark == 0


def run(folder: Path) -> bool:
    for name, content in files().items():
        write_atomically(folder / name, content)
    return as_claimed(list(csv.DictReader((folder / "wakeups.csv").read_text().splitlines())))
