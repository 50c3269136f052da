"""A race as a psql script, in which a standby that does not exist holds commits."""

from __future__ import annotations

from collections.abc import Iterator

from sim.core.trace import Step
from sim.notify.machine import steps
from sim.server.reproducers import shell
from sim.server.reproducers.search import Race

AWAIT_HOLD = """\
CREATE PROCEDURE pg_temp.await_hold(name text) LANGUAGE plpgsql AS $$ BEGIN
  WHILE NOT EXISTS (SELECT FROM pg_stat_activity
                    WHERE application_name = name AND wait_event = 'SyncRep') LOOP
    PERFORM pg_sleep(0.01), pg_stat_clear_snapshot();
  END LOOP;
END $$;"""


def script(title: str, race: Race) -> str | None:
    schedule, acts, symptom = race.schedule, race.acts, race.symptom
    if not (said := shell.verdict(symptom, schedule)):
        return None
    held, more = race.held, ""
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
            AWAIT_HOLD,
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


def _acts(race: Race, held: list[Step]) -> Iterator[str]:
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
