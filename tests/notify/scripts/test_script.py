"""Sessions and the script driver, where the recordings say nothing."""

from random import Random

import pytest

import sim
from sim.notify.machine.machine import Machine
from sim.notify.machine.session import Session
from sim.notify.machine.steps import IDLE
from sim.sql import parse

PAGE = "SELECT pg_notify('c', repeat('x', 7990) || i) FROM generate_series(1, {}) i"


def run(*steps, protocol="pg18", **keys):
    script = [dict([step.split(": ", 1)]) for step in steps]
    return sim.run({"script": script, **keys}, protocols=[protocol]).runs[0]


def test_statements_of_one_step_commit_one_by_one():
    result = run("l: LISTEN c", "n: NOTIFY c; NOTIFY c; NOTIFY \"\"; NOTIFY c, 'x'")
    assert result["sessions"]["l"]["received"] == [[1, "c", ""], [1, "c", ""], [1, "c", "x"]]
    assert result["sessions"]["l"]["wakeups"] == 3
    assert result["errors"] == [[1, "42601"]]


def test_a_session_comes_back_as_a_fresh_backend():
    result = run(
        "l: LISTEN c", "n: NOTIFY c, 'a'", "l: BEGIN; NOTIFY c, 'lost'", "l: \\q", "l: \\q",
        "l: COMMIT", "n: NOTIFY c, 'b'", "l: LISTEN c", "n: NOTIFY c, 'c'",
    )  # fmt: skip
    assert result["sessions"]["l"]["received"] == [[1, "c", "a"], [8, "c", "c"]]
    assert (result["sessions"]["l"]["wakeups"], result["violations"]) == (2, [])


def test_counters_stop_with_the_script_but_the_check_goes_on():
    held = run("l: LISTEN c; BEGIN", "n: NOTIFY c")
    assert (held["totals"]["deliveries"], held["sessions"]["l"]["received"]) == (0, [])
    assert held["violations"] == []
    deaf = ["l: LISTEN c; BEGIN", "n: NOTIFY c", "l: UNLISTEN c; COMMIT; LISTEN c; BEGIN"]
    stranded = run("k: LISTEN c", *deaf, "n: NOTIFY c", protocol="alt1")
    assert [each["property"] for each in stranded["violations"]] == ["NoStranded"]


@pytest.mark.parametrize(("before", "errors"), [("LISTEN x; UNLISTEN x", 1), ("SELECT 1", 2)])
def test_an_empty_unlisten_advances_the_tail_only_after_a_listen(before, errors):
    steps = f"n: {before}", f"n: {PAGE.format(70)}", "n: UNLISTEN *", "m: NOTIFY c"
    assert len(run(*steps, settings={"max_notify_queue_pages": 64})["errors"]) == errors


def test_fill_warning_names_the_slowest_listener_at_most_every_five_seconds():
    result = run(
        "quick: LISTEN c", "slow: LISTEN c; BEGIN", f"n: {PAGE.format(30)}", f"n: {PAGE.format(9)}",
        "n: NOTIFY c", "n: SELECT pg_sleep(5); NOTIFY c",
        settings={"max_notify_queue_pages": 64},
    )  # fmt: skip
    assert [step for step, _ in result["warnings"]] == [3, 5]
    assert "50% full; slow is" in result["warnings"][0][1]


def test_variables_belong_to_their_session():
    result = run("l: LISTEN c", "n: \\set x 2", "m: NOTIFY c, ':x'", "n: NOTIFY c, ':x'")
    assert [each[2] for each in result["sessions"]["l"]["received"]] == [":x", "2"]


@pytest.mark.parametrize(
    ("sql", "flushes"),
    [
        ("NOTIFY c", 0),
        ("DELETE FROM t", 1),
        ("BEGIN; DELETE FROM t; NOTIFY c; COMMIT; NOTIFY c", 1),
        ("BEGIN; DELETE FROM t; ROLLBACK; NOTIFY c", 0),
        ("SET synchronous_commit = off; DELETE FROM t; RESET ALL; DELETE FROM t", 1),
        ("BEGIN; SET LOCAL synchronous_commit = off; DELETE FROM t; END; DELETE FROM t", 1),
        ("BEGIN; SET synchronous_commit = off; ROLLBACK; DELETE FROM t", 1),
    ],
)
def test_which_commits_flush(sql, flushes):
    machine = Machine(sim.protocol("pg18"))
    session = Session(machine, machine.connect("n"))
    seen = 0
    for statement in parse(sql).run({}, Random(1)):
        session.execute(statement)
        seen += session.flush
        while session.backend.pc is not IDLE:
            machine.step(session.backend)
        session.finish()
    assert (seen, machine.quiet()) == (flushes, True)
