"""A trace, as results and files hold it. Saved ones are checked against these definitions."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

Size = Annotated[int, Field(ge=1, le=2**31)]
#: The values whose changes a trace shows. Each mechanism, and each position scheme, has its own.
Frame = dict[str, Any]
#: JSON has a list where Python would have a pair.
Pair = Annotated[list[Any], Field(min_length=2, max_length=2)]


class Arguments(TypedDict, total=False):
    """A move's argument. All but the first are the notify queue's."""

    arg: int
    target: str  # of SendSignal
    notify: list[Pair]  # channel and size
    listen: list[str]
    unlisten: list[str]
    actions: list[Pair]  # verb and channel, where their order matters
    socket_room: int


class Narration(TypedDict, total=False):
    """What only a step that is shown has."""

    number: int  # in the whole run, where steps are left out
    source: str
    note: str
    changes: list[str]
    state: Frame  # after the step. A position is page * page_size + offset
    reading: list[int]
    sent: list[int]
    statement: int  # of a script
    cause: str  # why this is the step that goes wrong


class OnServer(TypedDict, total=False):
    """What only a step on a real server has, or one that is meant for it."""

    sql: str  # in a script
    undone: Arguments  # what its statement rolls back
    numbers: list[int]  # of its notifications
    undone_numbers: list[int]
    injected: bool  # an error is made to strike in its place
    next: str  # its backend's next step
    heard: list[Pair]  # a session, and what its client got
    origin: int | None  # the step of another trace that it stands for


class Step(Arguments, Narration, OnServer, total=False):
    backend: Required[str]
    step: Required[str]


class Backend(TypedDict, total=False):
    name: Required[str]
    database: str
    channels: list[str]  # before the first step


class Geometry(TypedDict):
    page_size: Size
    min_entry: Size
    segment_pages: Size
    cleanup_delay: Size
    max_pages: Size


class Setting(TypedDict, total=False):
    """How things stand before the first step."""

    setting: str
    geometry: Geometry
    backends: list[Backend]


class Symptom(TypedDict):
    """What a violation looks like to the session that suffers it."""

    property: str
    victim: str
    received: list[int]  # the numbers of its notifications
    missing: int
    refusals: int  # how often it has been told that the queue is full
    pages: int  # how far behind a pinned tail is, at least


class Sign(TypedDict):
    """What psql shows of a script's violation: `text`, `count` times or in that place."""

    victim: str
    kind: Literal["heard", "order", "errors", "value", "crash", "hang"]
    text: str
    count: int


class Trace(Setting, total=False):
    format: Required[int]
    revision: int  # of the mechanism's steps; 1 if missing
    protocol: Required[str]  # what --protocol would take
    model: str  # the mechanism. All but `notify` have `bounds` in place of `geometry`
    situation: str
    bounds: dict[str, int]
    property: str | None
    message: str
    victim: str
    fault: str  # the name of its cause, if that is a known one
    excused: list[str]  # the known faults that were passed over on the way
    complete: bool  # false if it has only the steps that are shown
    steps: Required[list[Step]]
    # Of a real server.
    source: str
    server_version: str
    start: int
    known: str  # the same as `fault`
    compared_with: str  # the model that ran in lockstep
    symptom: Symptom
    sign: Sign
    max_pages: int  # only a script has this
