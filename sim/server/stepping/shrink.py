"""Simpler forms of a schedule that fails on a server."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from sim.notify.machine import steps
from sim.server.stepping.schedule import STATEMENTS, Move, Schedule
from sim.server.stepping.sql import SMALL

_LISTS = ("notify", "listen", "unlisten")


def size(schedule: Schedule) -> tuple[int, ...]:
    moves = schedule.moves
    return (
        len(moves),
        len(schedule.backends) + sum(len(each["channels"]) for each in schedule.backends),
        sum(len(move.get(key, ())) for move in moves for key in (*_LISTS, "actions", "undone")),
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
        if moves[index]["step"] in (*STATEMENTS, steps.ABORT, steps.READ_ERROR):
            yield replace(schedule, moves=_without(moves, index))
    for index, move in enumerate(moves):
        for lighter in _lighter(move):
            yield replace(schedule, moves=[*moves[:index], lighter, *moves[index + 1 :]])
    for each in backends:
        for channel in each["channels"]:
            fewer = {**each, "channels": [c for c in each["channels"] if c != channel]}
            yield replace(schedule, backends=[fewer if b is each else b for b in backends])
    if schedule.start:
        yield replace(schedule, start=0)
    for tidier in _tidier(moves):
        yield replace(schedule, moves=tidier)


def _without(moves: list[Move], index: int) -> list[Move]:
    """Nor the steps that follow from it, up to the backend's next read or statement."""
    own = [i for i in range(index, len(moves)) if moves[i]["backend"] == moves[index]["backend"]]
    end = next((i for i in own[1:] if moves[i]["step"] in (*STATEMENTS, steps.WAKE)), len(moves))
    return [move for i, move in enumerate(moves) if i not in own or i >= end]


def _lighter(move: Move) -> Iterator[Move]:
    if "undone" in move:
        yield {key: value for key, value in move.items() if key != "undone"}
    if "actions" in move:
        yield {key: value for key, value in move.items() if key != "actions"}
    for key in _LISTS[:1] if "actions" in move else _LISTS:
        items = move.get(key, [])
        half = len(items) // 2
        if half > 1:
            yield from (move | {key: items[:half]}, move | {key: items[half:]})
        if sum(len(move.get(each, ())) for each in _LISTS) > 1 and len(items) < 8:
            yield from (move | {key: items[:i] + items[i + 1 :]} for i in range(len(items)))
    if any(size > SMALL for _, size in move.get("notify", ())):
        yield move | {"notify": [[channel, SMALL] for channel, _ in move["notify"]]}


def _turns(moves: Sequence[Move]) -> list[list[Move]]:
    return [list(turn) for _, turn in groupby(moves, key=lambda move: move["backend"])]


def _tidier(moves: list[Move]) -> Iterator[list[Move]]:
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
