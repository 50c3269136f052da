"""A worker's counterexample as a psql script, with one psql for each connection."""

from __future__ import annotations

from collections.abc import Iterator
from textwrap import wrap

from sim.base.text import printable
from sim.core import trace_text
from sim.core.saved import Saved
from sim.server.reproducers import shell
from sim.server.reproducers.psql import AWAIT_HOLD
from sim.server.workers import sql
from sim.worker import machine as m

_STANDBY = "synchronous_standby_names"
_OF = "FROM pg_stat_activity WHERE application_name = '{}';"


def script(saved: Saved) -> str:
    machine = saved.model.machine()
    assert isinstance(machine, m.Workers)
    names = list(machine.workers)
    held = any(move.step == m.PRE_COMMIT for move in saved.moves)
    pooled = machine.protocol.pool == "transaction"
    said = shell.Verdict(
        "and with a sound worker, no job is left waiting",
        "a job waits, and no notification comes for it",
        f"[ $(psql -XAtc '{sql.COUNT}') -gt 0 ] && [ $(cat {' '.join(f'{n}.out' for n in names)} "
        f"| grep -c ^Async) -le {sum(move.step == m.RECEIVE for move in saved.moves)} ]",
    )
    more = "It names a synchronous standby that does not exist, to hold a commit. " * held
    more += "Export POOLER as the connection string of a pooler in transaction mode." * pooled
    title = f"{saved.data['protocol']} violates {m.NO_STRANDED_JOB}"
    lines = shell.psql_opening(shell.heading(title, shell.PSQL, {}, said, more))
    lines += ["SET synchronous_commit = local;", r"\setenv PGOPTIONS '-c synchronous_commit=local'"]
    lines.append(f"{sql.CREATE};")
    if held:
        lines += [AWAIT_HOLD, f"ALTER SYSTEM SET {_STANDBY} = 'absent';"]
        lines.append("SELECT pg_reload_conf(), pg_sleep(1);")
    lines += [rf"\! mkdir -p {shell.FOLDER}", rf"\cd {shell.FOLDER}"]
    lines += [rf"\! {each}" for each in (*shell.helpers(), "rm -f *.out")]
    lines += [rf"\! touch {name}.out {name}.done" for name in names]
    lines += [rf"\! sh open {name}" for name in (m.PRODUCER, "fetcher")]
    for name in (name for name in names if machine.workers[name].connection == "up"):
        lines += [_open(name, pooled), _run(name, sql.LISTEN)]
    for move, step in zip(saved.moves, saved.data["steps"], strict=True):
        note = f": {trace_text.details(step)}" if step.get("note") else ""
        lines += [
            "",
            *(f"-- {e}" for e in wrap(printable(f"{move.backend}, {move.step}{note}"), 76)),
        ]
        lines += _statements(machine, move.backend, move.step, move.arg)
        machine.make(move)

    # psql shows notifications only after a statement.
    connected = [name for name in names if machine.workers[name].connection == "up"]
    everyone = [m.PRODUCER, "fetcher", *connected]
    lines += ["", "SELECT pg_sleep(0.5);", *(rf"\! sh close {name}" for name in everyone)]
    failed = "grep -Eq 'psql: error|not found|ERROR|FATAL' *.out"
    verdict = said._replace(sound="no job is stranded")
    lines += [rf"\! {shell.show(everyone)}", rf"\! {shell.conclusion(failed, verdict)}"]
    lines += [f"ALTER SYSTEM RESET {_STANDBY};", "SELECT pg_reload_conf();"] * held
    return "\n".join([*lines, "DROP TABLE race_jobs;", ""])


def _open(name: str, pooled: bool) -> str:
    # Without the pooler the session would be a sound one, so its lack must spoil the verdict.
    needed = f'[ -n "$POOLER" ] || echo "ERROR: POOLER is not set" >>{name}.out'
    through = f'{needed}; PGOPTIONS= sh open {name} "$POOLER"'
    return rf"\! {through}" if pooled else rf"\! sh open {name}"


def _run(name: str, *statements: str) -> str:
    return rf"\! {shell.tell('run', name, shell.as_message(statements))}"


def _statements(machine: m.Workers, name: str, step: str, count: int) -> Iterator[str]:
    if step == m.INSERT:
        yield _run(name, *sql.insert(machine.protocol, count))
    elif step == m.PRE_COMMIT:
        yield rf"\! {shell.tell('send', name, shell.as_message(sql.HOLD))}"
        yield f"CALL pg_temp.await_hold('{name}');"
    elif step == m.COMMIT and machine.phase != "inserted":
        yield from (f"SELECT pg_cancel_backend(pid) {_OF.format(name)}", rf"\! sh await {name}")
    elif step == m.CRASH:
        yield rf"\! sh close {name}; sh open {name}"
    elif step == m.ADVANCE_TAIL:
        yield f"{sql.ADVANCE_TAIL};"
    elif step in (m.START, m.RECONNECT):
        yield _open(name, machine.protocol.pool == "transaction")
    elif step in (m.DISCONNECT, m.GO_SILENT):
        yield from (rf"\! sh send {name} '\q'; sh await {name}", "SELECT pg_sleep(0.2);")
    elif step == m.SELECT:
        yield _run("fetcher", sql.FETCH)
    elif step == m.RECEIVE:
        yield from ("SELECT pg_sleep(0.2);", _run(name, ""))
    elif step in _PLAIN:
        yield _run(name, _PLAIN[step])


_PLAIN = {m.COMMIT: "COMMIT", m.NOTIFY: sql.NOTIFY, m.LISTEN: sql.LISTEN, m.BARRIER: sql.BARRIER}
