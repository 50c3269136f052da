"""results/watermark-built.md: a build of watermark beside its base, with many idle listeners."""

from __future__ import annotations

import os

from sim.base.errors import NoVerdict
from sim.base.files import write_atomically
from sim.report import review as words
from sim.server.review import costs
from sim.server.review.result import BASE, PATCHED, SIDES
from sim.server.template import Server
from tools.studies import markdown, parser_of

IDLE = 1000
_WORKLOADS = ("idle-listeners", "overlapping-notifiers", "listen-churn")


def main(argv: list[str]) -> int:
    parser = parser_of("watermark-built", __doc__)
    parser.add_argument("base", metavar="BASE_BIN_DIR")
    parser.add_argument("patched", metavar="WATERMARK_BIN_DIR")
    args = parser.parse_args(argv)
    workloads = [each for each in costs.WORKLOADS if each.name in _WORKLOADS]
    servers = {BASE: Server(args.base), PATCHED: Server(args.patched)}
    measured = costs.measure(servers, None, workloads, IDLE)
    if measured.failure:
        raise NoVerdict(measured.failure)
    rows = (
        [
            c["workload"],
            c["measure"],
            *(" ".join(words.figure(c, s)).strip() for s in SIDES),
            words.change(c),
        ]
        for c in measured.costs
    )
    page = markdown.page(
        "A build of watermark beside its base",
        "python -m tools.studies watermark-built BASE_BIN_DIR WATERMARK_BIN_DIR",
        f"[The design](../docs/findings/watermark.md) in the benchmark of "
        f"[`review`](../docs/reference/review.md#costs), at {measured.options[BASE]}, on "
        f"{os.cpu_count()} cores that the clients share. {words.method(measured.costs, IDLE)}",
        markdown.table(["Workload", "Measure", "Base", "`watermark`", "Verdict"], rows),
    )
    write_atomically(args.results / "watermark-built.md", page)
    return int(any(each["worse"] for each in measured.costs))
