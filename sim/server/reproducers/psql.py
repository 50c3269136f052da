"""A schedule as a psql script, where no debugger is needed.

A transaction that has written waits for a synchronous standby just before others can see its
commit. With a standby that does not exist, that is a pause point which SQL alone can set and
release. We look for a run with no other pause that, on the model, fails in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, product
from math import inf
from typing import NamedTuple

from sim.core.trace import Backend, Step, Symptom
from sim.notify.machine import steps
from sim.notify.protocols.catalog import PG18
from sim.notify.protocols.protocol import Protocol
from sim.search.shrink import descend
from sim.server.reproducers import shell
from sim.server.stepping import sql
from sim.server.stepping.reference import Reference, symptom_under
from sim.server.stepping.schedule import STATEMENTS, Schedule, bare

_MOST_TRIES = 60
_MOST_STATEMENTS = 16
_HELD = """\
CREATE PROCEDURE pg_temp.await_hold(name text) LANGUAGE plpgsql AS $$ BEGIN
  WHILE NOT EXISTS (SELECT FROM pg_stat_activity
                    WHERE application_name = name AND wait_event = 'SyncRep') LOOP
    PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
  END LOOP;
END $$;"""


class _Act(NamedTuple):
    """A statement, which runs to its end or is held; or the release of one that is."""

    move: Step
    #: The step before which the model holds it.
    held_at: str | None = None
    release: bool = False


class _Race(NamedTuple):
    schedule: Schedule
    acts: list[_Act]
    symptom: Symptom
    #: After each act, the other sessions that read the queue.
    readers: list[list[str]]


def script(title: str, protocol: Protocol, schedule: Schedule, symptom: Symptom) -> str | None:
    statements = sum(each["step"] in STATEMENTS for each in schedule.moves)
    if statements > _MOST_STATEMENTS or any(each.get("injected") for each in schedule.moves):
        return None
    schedule, symptom = shell.renamed(schedule, symptom)
    name = symptom["property"]
    in_releases = bool(symptom_under(PG18, schedule, name))

    def attempt(schedule: Schedule, acts: list[_Act]) -> _Race | None:
        race = _play(protocol, schedule, acts, name, readers_first=False)
        # It must not hang on who is quicker after a signal, nor be some other fault.
        if race and _play(protocol, schedule, acts, name, readers_first=True):
            return race if bool(_play(PG18, schedule, acts, name, False)) == in_releases else None
        return None

    def simpler(race: _Race) -> Iterator[tuple[Schedule, list[_Act]]]:
        for act in race.acts:
            yield race.schedule, [each for each in race.acts if each.move is not act.move]
        active = {each.move["backend"] for each in race.acts}
        for gone in (each for each in race.schedule.backends if each["name"] not in active):
            rest = [each for each in race.schedule.backends if each is not gone]
            yield replace(race.schedule, backends=rest), race.acts

    helper = next(
        f"m{n or ''}"
        for n in range(99)
        if all(b["name"] != f"m{n or ''}" for b in schedule.backends)
    )
    backends = [*schedule.backends, Backend(name=helper, database="", channels=[])]
    small = replace(schedule, backends=backends, start=0, moves=[_small(m) for m in schedule.moves])
    tries = (
        attempt(each, acts)
        for each in (small, replace(schedule, backends=backends))
        for acts in islice(_coarse(each.moves, helper), _MOST_TRIES)
    )
    race = next(filter(None, tries), None)
    return race and _text(title, descend(race, simpler, lambda _, each: attempt(*each)))


def _small(move: Step) -> Step:
    return move | {"notify": [[c, sql.SMALL - 4] for c in dict(move.get("notify", ()))]}


def _coarse(moves: Sequence[Step], helper: str) -> Iterator[list[_Act]]:
    """Each statement where its first shared step is, and held or not until a later one."""
    ways: list[list[list[tuple[float, _Act]]]] = []
    usage = []
    for index, move in enumerate(moves):
        if index and move["state"]["tail"] != moves[index - 1]["state"]["tail"]:
            usage.append((index, _Act({"backend": helper, "step": steps.QUEUE_USAGE})))
        if move["step"] not in STATEMENTS:
            continue
        times: dict[str, float] = {}
        for later in (
            i for i in range(index + 1, len(moves)) if moves[i]["backend"] == move["backend"]
        ):
            if moves[later]["step"] in STATEMENTS:
                break
            times.setdefault(moves[later]["step"], later)
        plain, shared = bare(move), (steps.REGISTER, steps.APPEND_PAGE, steps.APPLY_LISTENS)
        start = min((times[each] for each in shared if each in times), default=index)
        ways.append([[(start, _Act(plain))]])
        if move["step"] == steps.PRE_COMMIT:
            if move.get("unlisten"):  # in an open transaction a signal waits, as in a slow commit
                begin = _Act({"backend": move["backend"], "step": steps.BEGIN})
                ways[-1].append([(index, begin), (start, _Act(plain))])
            # To the queue, a LISTEN that waits for the standby is as one before ApplyListens.
            for step in (steps.COMMIT, *[steps.APPLY_LISTENS] * (not move.get("notify"))):
                release = (times.get(step, inf), _Act(plain, step, release=True))
                ways[-1].append([(start, _Act(plain, step)), release])

    def unusual(way: tuple[list[tuple[float, _Act]], ...]) -> tuple[int, int]:
        held = [each[0][1].held_at for each in way]
        return held.count(steps.APPLY_LISTENS), held.count(steps.COMMIT)

    for way in sorted(islice(product(*ways), 5000), key=unusual):
        for extra in ([], usage) if usage else ([],):
            timed = sorted([*(act for each in way for act in each), *extra], key=lambda t: t[0])
            yield [act for _, act in timed]


def _play(
    protocol: Protocol, schedule: Schedule, acts: list[_Act], name: str, readers_first: bool
) -> _Race | None:
    model, held, readers = Reference(protocol, schedule), dict[str, str | None](), []
    names = [each["name"] for each in schedule.backends]
    for move, held_at, release in acts:
        who = move["backend"]
        held[who] = None if release else held_at
        alone = move["step"] == steps.QUEUE_USAGE and not model.allows(move)
        for each in [] if release else [move | {"step": steps.BEGIN}] * alone + [move]:
            if not model.allows(each):
                return None
            model.make(each)
        order, moved = sorted(names, key=lambda each: (each == who) == readers_first), []
        while ready := [m for n in order if (m := model.next_move(n)) and m["step"] != held.get(n)]:
            model.make(ready[0])
            moved.append(ready[0]["backend"])
        if alone:
            model.make(move | {"step": steps.END})
        if model.where(who) not in ((held[who],) if held[who] else (steps.IDLE, steps.GONE)):
            return None
        readers.append([each for each in names if each in moved and each != who])
    symptom = model.symptom(name)
    return symptom and _Race(schedule, acts, symptom, readers)


def _text(title: str, race: _Race) -> str | None:
    schedule, acts, symptom = race.schedule, race.acts, race.symptom
    if not (said := shell.verdict(symptom, schedule)):
        return None
    held = [each.move for each in acts if each.held_at and not each.release]
    more = ""
    if held:
        more = (
            "It names a synchronous standby that does not exist, to hold a commit, and resets that."
        )
    if any(each.held_at == steps.APPLY_LISTENS for each in acts):
        more += (
            " The held LISTEN is committed on disk but has not returned: releases deliver what "
            "is notified meanwhile."
        )
    heading = shell.heading(title, shell.PSQL, shell.settings_for(schedule), said, more)
    lines = shell.psql_opening(heading)
    if held:
        lines += [
            "SET synchronous_commit = local;",
            "SET statement_timeout = '30s';",
            r"\setenv PGOPTIONS '-c synchronous_commit=local'",
            _HELD,
            "ALTER SYSTEM SET synchronous_standby_names = 'absent';",
            "SELECT pg_reload_conf(), pg_sleep(1);",
        ]
    lines += [rf"\! mkdir -p {shell.FOLDER}", rf"\cd {shell.FOLDER}"]
    lines += [rf"\! {each}" for each in shell.opening(schedule)]
    lines += ["", *_acts(race, held), ""]
    lines += [rf"\! {each}" for each in shell.closing(schedule, symptom, said)]
    if held:
        lines += ["ALTER SYSTEM RESET synchronous_standby_names;", "SELECT pg_reload_conf();"]
    return "\n".join([*lines, ""])


def _acts(race: _Race, held: list[Step]) -> Iterator[str]:
    messages = iter(shell.messages((a.move for a in race.acts if not a.release), held))
    for act, readers in zip(race.acts, race.readers, strict=True):
        name = act.move["backend"]
        if act.release:
            yield f"-- {name} commits now."
            backend = f"pg_stat_activity WHERE application_name = '{name}'"
            yield f"SELECT pg_cancel_backend(pid) FROM {backend};"
            yield rf"\! sh await {name}"
        elif act.held_at:
            yield f"-- {name} waits for the standby, and others do not see its commit yet."
            yield rf"\! {shell.tell('send', name, next(messages))}"
            yield f"CALL pg_temp.await_hold('{name}');"
        else:
            yield rf"\! {shell.tell('run', name, next(messages))}"
        # An empty query returns once its backend has read the queue.
        yield from (rf"\! {shell.tell('run', each, ';')}" for each in readers)
