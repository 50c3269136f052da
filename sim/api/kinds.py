"""The kinds of result: for each, its shape, its text, its page and its exit status."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from sim.api.export import Named, reproducers
from sim.core.check import CheckResult, traces_of
from sim.core.run import Simulated
from sim.live.result import Diagnosis
from sim.logs.result import ImportResult
from sim.notify.timed.capacity.result import Capacities
from sim.report import (
    capacity_page,
    capacity_text,
    check_page,
    check_text,
    diagnosis,
    imported,
    review,
    review_page,
    run_page,
    run_text,
    summary,
)
from sim.report.page import frame
from sim.scenario.repeat import Invocation
from sim.server.review import result as reviewed

Data = TypeVar("Data")


@dataclass(frozen=True, kw_only=True)
class ResultKind(Generic[Data]):
    #: The type against which a saved one is checked.
    shape: type[Data]
    text: Callable[[Data], str]
    page: Callable[[Data], str]
    exit_status: Callable[[Data], int]
    #: What becomes the rows of result.csv.
    entries: Callable[[Data], Sequence[Mapping[str, Any]]]
    traces: Callable[[Data], Iterator[Named]] = lambda _: iter(())
    #: What else --out saves, by the file's name.
    files: Callable[[Data], Mapping[str, str]] = lambda _: {}


def _simulation_page(data: Simulated) -> str:
    lead = data.get("inputs", {}).get("description", "")
    return frame(run_page.title(data), lead, run_page.sections(data), data.get("version"))


def _run_status(runs: Sequence[Any]) -> int:
    return int(any(run["violations"] or run.get("differences") for run in runs))


def _run_traces(data: Simulated) -> Iterator[Named]:
    for run in data["runs"]:
        for each in run["violations"]:
            if each.get("trace"):
                yield (run["protocol"], each["property"]), each["trace"]


def _check_page(data: CheckResult) -> str:
    title, lead = check_page.title(data["checks"]), summary.conclusion(data)
    return frame(
        title,
        lead,
        check_page.sections(data, reproducers(_check_traces(data))),
        data.get("version"),
    )


def _check_status(data: CheckResult) -> int:
    if any(map(summary.counted, data["checks"])):
        return 1
    return 3 if any(each.get("no_verdict") for each in data["checks"]) else 0


def _check_traces(data: CheckResult) -> Iterator[Named]:
    for check in data["checks"]:
        for name, trace in traces_of(check).items():
            yield (check["protocol"], check["situation"], name), trace


def _review_traces(data: reviewed.ReviewResult) -> Iterator[Named]:
    for group, faults in reviewed.groups(data["review"]).items():
        for each in faults:
            yield (group, each["fault"] or each["property"]), each["trace"]


KINDS: dict[str, ResultKind[Any]] = {
    "simulation": ResultKind[Simulated](
        shape=Simulated,
        text=lambda data: str(run_text.Text(data, Invocation.from_json(data.get("inputs", {})))),
        page=_simulation_page,
        exit_status=lambda data: _run_status(data["runs"]),
        entries=lambda data: data["runs"],
        traces=_run_traces,
    ),
    "check": ResultKind[CheckResult](
        shape=CheckResult,
        text=check_text.render,
        page=_check_page,
        exit_status=_check_status,
        entries=lambda data: data["checks"],
        traces=_check_traces,
    ),
    "review": ResultKind[reviewed.ReviewResult](
        shape=reviewed.ReviewResult,
        text=review.text,
        page=lambda data: review_page.page(data, reproducers(_review_traces(data))),
        exit_status=lambda data: reviewed.exit_status(data["review"]),
        entries=review.entries,
        traces=_review_traces,
    ),
    "capacity": ResultKind[Capacities](
        shape=Capacities,
        text=capacity_text.text,
        page=capacity_page.page,
        exit_status=capacity_text.exit_status,
        entries=capacity_text.entries,
    ),
    "diagnosis": ResultKind[Diagnosis](
        shape=Diagnosis,
        text=diagnosis.text,
        page=diagnosis.page,
        exit_status=diagnosis.exit_status,
        entries=lambda data: [{key: each for key, each in data.items() if key != "scenario"}],
        files=lambda data: {"scenario.yaml": data["scenario"]},
    ),
    "import": ResultKind[ImportResult](
        shape=ImportResult,
        text=imported.text,
        page=imported.page,
        exit_status=lambda _: (
            0
        ),  # a finding is of the past, and the next command needs the scenario
        entries=lambda data: [data],
    ),
}
#: Results saved with no `kind` have one of these lists.
_BY_LIST = {"checks": "check", "capacities": "capacity", "runs": "simulation"}


def kind_of(data: Mapping[str, Any]) -> str | None:
    name = data.get("kind") or next((_BY_LIST[key] for key in _BY_LIST if key in data), None)
    return name if isinstance(name, str) and name in KINDS else None
