"""What a result says beside its figures: what is going wrong, and what is not known."""

from __future__ import annotations

from typing import NotRequired

from typing_extensions import TypedDict  # pydantic cannot read typing's before Python 3.12

#: The least and the most that a figure can be. None is no upper bound.
Range = list[float | None]
#: By the name of a figure. A figure with no entry is exact.
Ranges = dict[str, Range]

#: The kinds of finding, the worst first.
SEVERITY = (
    "queue-full", "standby", "pooler", "queue-held", "payload-too-long", "prepared-transaction",
    "writer-lock",
)  # fmt: skip


class Finding(TypedDict):
    """Something that is going wrong on a user's server."""

    kind: str
    sentence: str
    advice: NotRequired[str]  # what to do
    count: NotRequired[int]
    pid: NotRequired[int]
    first: NotRequired[str]  # the times at which it was first and last seen
    last: NotRequired[str]


def worst_first(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: SEVERITY.index(each["kind"]))


def spelled(span: Range) -> str:
    low, high = span
    return f"{low:,.0f} or more" if high is None else f"{low:,.0f} to {high:,.0f}"
