"""The spec's state graph against the step machine's."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from sim.api.searching import run_jobs
from sim.core.mechanism import Model
from sim.core.registry import resolve
from sim.notify.checking.situations import SITUATIONS
from sim.notify.machine.steps import SOURCE
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.catalog import BUNDLED
from sim.report.summary import bounds_text
from sim.search import graphs
from tools.studies import markdown, parser_of, publish

#: Every position scheme and every other choice, each in a situation that uses it, and every
#: situation.
_SAMPLE = (
    "pg18/steady", "pg19/joining", "pg19-landed/read-error", "direct/first-listen",
    "alt1-v19/steady", "alt1/aborts", "alt2/pages", "alt3/databases", "alt3-v19/peers",
    "hybrid/relisten", "advancing-till/steady", "v23/steady", "v25/steady", "v31/mixed",
    "single-listener/crowd", "multicast:threshold=1/channels", "bgworker/laggards",
    "state-machine/in-transaction", "latency-target/aborted-listen", "skip-ranges/newcomers",
    "out-of-order/aborts", "pg19-short-lock/aborts", "wal/steady", "watermark/databases",
    "pg19:when_full=advance-tail,on_abort=signal/full", "pg18:on_abort=signal-early/full",
)  # fmt: skip


def models(*, every: bool = False) -> list[Model]:
    pairs = [(resolve(p), s) for p, _, s in (each.partition("/") for each in _SAMPLE)]
    if every:
        pairs += [(p, name) for p in BUNDLED for name, s in SITUATIONS.items() if s.exhaustive]
    return [NOTIFY.tiny(NOTIFY.model(protocol, name, {})) for protocol, name in pairs]


def run(folder: Path, *, every: bool = False) -> bool:
    work = [partial(graphs.compare, model) for model in models(every=every)]
    return write(folder, run_jobs("state graphs", work, progress=True))


def main(argv: list[str]) -> int:
    parser = parser_of("state-graphs", __doc__)
    parser.add_argument("--all", action="store_true", help="every protocol in every situation")
    given = parser.parse_args(argv)
    return 0 if run(given.results, every=given.all) else 1


def write(folder: Path, rows: list[graphs.Comparison]) -> bool:
    def cells(row: graphs.Comparison) -> list[Any]:
        verdict = "equal" if row["equal"] else f"**differ**: {row['difference']}"
        sizes = row["states"], row["transitions"]
        return [f"`{row['protocol']}`", row["situation"], verdict, *sizes, bounds_text(row)]

    equal = sum(row["equal"] for row in rows)
    states = sum(row["states"] for row in rows)
    transitions = sum(row["transitions"] for row in rows)
    missed = [step for step in SOURCE if all(step not in row["steps"] for row in rows)]
    publish(
        folder,
        "state-graphs",
        rows,
        "The spec's state graphs and the simulator's",
        f"{equal} of {len(rows)} pairs of graphs are equal, with {states:,} states and "
        f"{transitions:,} transitions in all. No interleaving is left out.",
        "By default this is a sample, with every situation and every position scheme at least "
        "once; `--all` adds every protocol in every situation. The tests compare more, for the "
        "queue's usage and the example plugins. "
        + (f"The steps not taken here: {', '.join(missed)}." if missed else "Every step is taken."),
        markdown.table(
            ["Protocol", "Situation", "Graphs", "States", "Transitions", "Bounds"], map(cells, rows)
        ),
    )
    return equal == len(rows)
