"""Simpler forms of a schedule that fails on a server."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from typing import TypeVar

from sim.core.trace import Backend, Step
from sim.notify.machine import steps
from sim.search.shrink import with_lighter, without_each, without_work
from sim.server.stepping.schedule import Schedule
from sim.server.stepping.sql import SMALL

Item = TypeVar("Item")


def size(schedule: Schedule) -> tuple[int, ...]:
    moves = schedule.moves
    return (
        len(moves),
        len(schedule.backends) + sum(len(each["channels"]) for each in schedule.backends),
        sum(_items(m) + len(m.get("actions", ())) + len(m.get("undone", ())) for m in moves),
        sum(size for move in moves for _, size in move.get("notify", ())),
        bool(schedule.start),
        len(_turns(moves)),
    )


def simpler(schedule: Schedule) -> Iterator[Schedule]:
    """The boldest first. Moves that no longer fit are left out when it is played."""
    backends, moves = schedule.backends, list(schedule.moves)
    for gone in backends:
        rest = [each for each in moves if gone["name"] not in (each["backend"], each.get("target"))]
        yield replace(schedule, backends=[b for b in backends if b is not gone], moves=rest)
    for index in reversed(range(len(moves))):
        if moves[index]["step"] in (*steps.STATEMENTS, steps.ABORT, steps.READ_ERROR):
            yield replace(
                schedule, moves=without_work(moves, index, itemgetter("backend"), _starts)
            )
    for lighter in with_lighter(moves, _lighter):
        yield replace(schedule, moves=lighter)
    for fewer in with_lighter(backends, _on_fewer_channels):
        yield replace(schedule, backends=fewer)
    if schedule.start:
        yield replace(schedule, start=0)
    for tidier in _tidier(moves):
        yield replace(schedule, moves=tidier)


def _on_fewer_channels(backend: Backend) -> Iterator[Backend]:
    return (backend | {"channels": each} for each in without_each(backend["channels"]))


def _starts(move: Step) -> bool:
    return move["step"] in (*steps.STATEMENTS, steps.WAKE)


def _items(move: Step) -> int:
    return sum(map(len, (move.get("notify", ()), move.get("listen", ()), move.get("unlisten", ()))))


def _lighter(move: Step) -> Iterator[Step]:
    def fewer(items: list[Item]) -> Iterator[list[Item]]:
        if (half := len(items) // 2) > 1:
            yield from (items[:half], items[half:])
        if _items(move) > 1 and len(items) < 8:
            yield from without_each(items)

    for key in ("undone", "actions"):
        if key in move:
            del (lighter := move.copy())[key]
            yield lighter
    yield from (move | {"notify": each} for each in fewer(move.get("notify", [])))
    if "actions" not in move:
        yield from (move | {"listen": each} for each in fewer(move.get("listen", [])))
        yield from (move | {"unlisten": each} for each in fewer(move.get("unlisten", [])))
    if any(size > SMALL for _, size in move.get("notify", ())):
        yield move | {"notify": [[channel, SMALL] for channel, _ in move["notify"]]}


def _turns(moves: Sequence[Step]) -> list[list[Step]]:
    return [list(turn) for _, turn in groupby(moves, key=lambda move: move["backend"])]


def _tidier(moves: list[Step]) -> Iterator[list[Step]]:
    """Two turns of one backend joined, at the place of either."""
    turns = _turns(moves)
    for first, turn in enumerate(turns):
        later = (
            i for i in range(first + 1, len(turns)) if turns[i][0]["backend"] == turn[0]["backend"]
        )
        if (second := next(later, None)) is not None:
            both, between = [turn, turns[second]], turns[first + 1 : second]
            for middle in (both + between, between + both):
                yield [m for each in (*turns[:first], *middle, *turns[second + 1 :]) for m in each]
