"""Logs as operators have them. Those with a real count come from 18.6 and its clients."""

import errno
import json
import shutil

import postgast
import pytest

import sim
from tests.logs.helpers import HERE, events, replay, says, sent, span, totals

CASES = HERE / "cases"


@pytest.fixture
def case(tmp_path):
    def imported(name, **options):
        [file] = CASES.glob(f"{name}.*")
        return sim.import_logs(file, tmp_path / name, **options)

    return imported


def found(imported):
    return [(each["kind"], each["count"], each.get("pid")) for each in imported.data["findings"]]


@pytest.mark.parametrize(
    ("name", "real", "guess", "between"),
    [
        ("row-trigger-trace", 5, 5, None),
        ("pipeline", 5, 100, [0, 100]),
        ("bind-error", 10, 10, [0, 10]),
        ("cut-array", 201, 1, [1, None]),
        ("exception-both", 11, 21, [11, 21]),
        ("sample-xact", 1000, 109, [109, None]),
        ("slow-only-log-duration", 100, 100, [5, None]),
        ("cut-head", 10, 10, [7, 10]),
        ("chat", 1802, 1802, None),
        ("reconnect-gap", 10, 10, None),
        ("pooler", 100, 100, None),
    ],
)
def test_notifications(name, real, guess, between, case):
    imported = case(name)
    assert (imported.data["notifications"], span(imported)) == (guess, between)
    low, high = between or (guess, guess)
    assert low <= real <= (high or real)
    if between:  # and the guess is not printed as a count
        assert says(imported, f"Notifications {low:,} {'to' if high else 'or more'}")


@pytest.mark.parametrize(
    ("name", "finding", "sqlstate"),
    [
        ("queue-full", ("queue-full", 155, 13680), "54000"),
        ("lock-waits", ("writer-lock", 3, 2580), "55P03"),
        ("long-payloads", ("payload-too-long", 4, 27361), "22023"),
    ],
)
def test_an_incident_is_a_finding_and_fails_in_the_replay(name, finding, sqlstate, case):
    imported = case(name)
    assert found(imported) == [finding] and str(imported).startswith("What went wrong")
    assert (imported.data["failed_transactions"], imported.data["rollbacks"]) == (finding[1], 0)
    run = replay(imported, unknowns={})
    assert run["sqlstates"] == {sqlstate: finding[1]}
    assert run["totals"]["failed_transactions"] == finding[1]


def test_incidents_under_default_logging(log):
    lock = "AccessExclusiveLock on object 0 of class 1262 of database 0"
    imported = log(f"""
        1 ERROR:  cannot execute LISTEN during recovery
        2 ERROR:  cannot PREPARE a transaction that has executed LISTEN, UNLISTEN, or NOTIFY
        3 WARNING:  NOTIFY queue is 61% full
        3 DETAIL:  The server process with PID 77 is among those with the oldest transactions.
        4 LOG:  process 4 still waiting for {lock} after 1000.1 ms
        4 LOG:  process 4 still waiting for {lock} after 1200.1 ms
        4 LOG:  process 4 acquired {lock} after 1500.1 ms
        4 ERROR:  canceling statement due to lock timeout
        4 STATEMENT:  UPDATE t SET a = 1
        5 ERROR:  canceling statement due to lock timeout
        5 STATEMENT:  COMMIT
        6 LOG:  process 6 still waiting for ShareLock on transaction 9 after 1000.1 ms
        6 ERROR:  canceling statement due to lock timeout
    """)
    assert found(imported) == [
        ("queue-full", 0, 77), ("standby", 1, 1), ("prepared-transaction", 1, 2),
        ("writer-lock", 2, None),
    ]  # fmt: skip
    assert replay(imported, unknowns={})["sqlstates"] == {"25006": 1, "0A000": 1, "55P03": 1}
    only_a_warning = log("3 WARNING:  NOTIFY queue is 61% full")
    assert says(only_a_warning, "was 61% full") and totals(only_a_warning)["transactions"] == 0


def test_findings_keep_to_the_window(case):
    assert found(case("queue-full", end="02:46:05.100")) == [("queue-full", 0, 13680)]
    assert found(case("queue-full", start="03:46:06+01:00"))[0][1] < 155


@pytest.mark.parametrize("name", ["function-writes", "insert-writes"])
def test_the_xid_on_a_commit_line_shows_the_flush(name, case):
    imported = case(name)
    assert (imported.data["flushes"], span(imported, "flushes")) == (160, None)


def test_a_commit_may_not_flush(case, log):
    imported = case("async-commit-trace")
    assert (imported.data["flushes"], span(imported, "flushes")) == (0, [0, 20])
    write = "1 LOG:  statement: BEGIN; INSERT INTO t VALUES (1); NOTIFY c; COMMIT\n"
    off = '9 LOG:  parameter "synchronous_commit" changed to "off"\n'
    assert log(write + off + write + write).data["flushes"] == 1
    assert span(log(write.replace("INSERT INTO t VALUES (1)", "SELECT f()")), "flushes") == [0, 1]


def test_idle_listeners_are_a_range_until_they_are_given(case):
    imported = case("chat", end="5s")
    count = imported.data["notifications"]
    assert span(imported, "listeners") == [0, None]
    assert replay(imported)["ranges"]["deliveries"] == [0, None]
    users = {"users": {"count": 61, "setup": "LISTEN user_:client_id"}}
    run = replay(imported, sessions=users, traffic__assume__payload=150)
    assert run["totals"]["deliveries"] == count and "deliveries" not in run.get("ranges", {})


def test_the_window_is_where_the_traffic_is(case, log):
    inside = case("trace-inside-longer-log")
    assert inside.data["seconds"] == pytest.approx(0.62, abs=0.01)
    assert span(inside, "listeners") == [0, 3]  # the connections that were open by then
    assert case("open-fatal").data["seconds"] == pytest.approx(3, abs=0.01)
    on = '9 LOG:  parameter "log_statement" changed to "all"\n'
    off = '9 LOG:  parameter "log_statement" removed from configuration file, reset to default\n'
    slow = "2 LOG:  duration: 1.0 ms  statement: NOTIFY slow\n"
    burst, idle = "1 LOG:  statement: NOTIFY c\n" * 10, "9 LOG:  checkpoint\n" * 200
    twice = log(slow + idle + on + burst + off + idle + on + burst + off + idle + slow)
    assert (twice.data["notifications"], span(twice)) == (20, None)
    assert says(twice, "leaves out 2 transactions") and says(twice, "1 period in which")
    assert twice.data["seconds"] == pytest.approx(0.18, abs=0.01)


def test_a_trace_that_goes_on_after_its_reset_is_named(log):
    on = '9 LOG:  parameter "trace_notify" changed to "on"\n'
    off = '9 LOG:  parameter "trace_notify" removed from configuration file, reset to default\n'
    calls = ("Async_Notify(c)", "PreCommit_Notify", "AtCommit_Notify")
    commit = "".join(f"1 3/1 DEBUG:  {each}\n" for each in calls)
    imported = log(on + commit + off + "7 4/0 DEBUG:  ProcessIncomingNotify\n" * 150)
    assert says(imported, "goes on after its reset, in process 7")
    assert imported.data["wakeup_lines"] == 0


def test_time_that_runs_backwards_or_repeats_is_refused(case, write, tmp_path):
    with pytest.raises(sim.InputError, match=r"log:2: the log is out of order"):
        case("backwards")
    with pytest.raises(sim.InputError, match="covers the same time"):
        sim.import_logs(write((CASES / "bind-error.log").read_bytes() * 2, "a"), tmp_path)


def test_bytes_that_are_not_utf_8(case, write, tmp_path):
    imported = case("latin1")
    assert sent(imported) == [("café_crème", 1), ("café_crème", 5)]
    assert totals(imported)["deliveries"] == 2
    line = b"2026-03-01 12:00:00.000 UTC [9] LOG:  statement: NOTIFY c, '" + b"\xe9" * 7999 + b"'\n"
    assert sent(sim.import_logs(write(line, "a"), tmp_path)) == [("c", 7999)]


def test_the_traffic_keeps_who_did_what_and_who_left(case, log):
    kept = [(each.verb, each.details.pid) for each in events(case("reconnect-gap"))]
    assert [each for each in kept if each[0] != "commit"] == [
        ("connect", 2371), ("connect", 2372), ("disconnect", None), ("connect", 2404),
    ]  # fmt: skip
    reset = log("1 LOG:  statement: LISTEN c\n1 LOG:  statement: DISCARD ALL")
    assert events(reset)[-1].details.actions == (("UNLISTEN *", ""),)


def test_the_vxid_shows_a_block_that_began_before_the_log(log):
    text = "1 3/7 LOG:  statement: NOTIFY a\n1 3/7 LOG:  statement: ROLLBACK\n"
    text += "1 3/8 LOG:  statement: NOTIFY b"
    assert (sent(log(text)), span(log(text))) == ([("b", 0)], None)
    assert span(log(text.replace(" 3/7", "").replace(" 3/8", ""))) == [1, 2]


TRIGGER = "effects: [{match: INSERT INTO jobs, notify: [{channel: 'q_${lane}', bytes: 9}]}]"


def test_effects_fit_triggers_beside_stray_trace_lines(log, write):
    text = """
        3 DEBUG:  Async_Notify(debugging)
        3 DEBUG:  PreCommit_Notify
        3 DEBUG:  AtCommit_Notify
        1 LOG:  statement: LISTEN q_a
        2 LOG:  statement: INSERT INTO jobs (lane) VALUES ('a'), ('b')
        2 LOG:  execute s: INSERT INTO "jobs" (id, lane) VALUES ($1, $2)
        2 DETAIL:  Parameters: $1 = '7', $2 = 'c'
    """
    imported = log(text, effects=write(TRIGGER))
    assert sent(imported)[1:] == [("q_a", 9), ("q_b", 9), ("q_c", 9)] and span(imported) is None
    assert span(log(text)) == [1, None]
    debugging = "9 DEBUG:  checkpoint record is at 0/1" + text  # so all sessions may be traced
    assert span(log(debugging, effects=write(TRIGGER))) == [1, 4]
    with pytest.raises(sim.InputError, match="'insert into jobs' matches nothing"):
        log(text.replace("jobs", "jobs_log"), effects=write(TRIGGER))


def test_an_effect_settles_what_the_trace_leaves_open(case, write):
    effects = write("effects: [{match: undone, notify: [{channel: jobs, payload: y}]}]")
    imported = case("exception-both", effects=effects)
    assert (imported.data["notifications"], span(imported)) == (11, None)


def test_a_mistyped_database_is_refused(case):
    with pytest.raises(sim.InputError, match="did you mean 'shop'"):
        totals(case("compose"), traffic__database="shpo")


def test_a_large_insert_is_never_parsed(log, monkeypatch):
    parse = postgast.parse
    monkeypatch.setattr(postgast, "parse", lambda sql: pytest.fail() if sql[999:] else parse(sql))
    rows = ", ".join(f"({n}, 'pg_notify({n}); NOTIFY x')" for n in range(20_000))
    imported = log(f"1 LOG:  statement: BEGIN; INSERT INTO t VALUES {rows}; NOTIFY c; COMMIT")
    assert (sent(imported), imported.data["flushes"]) == ([("c", 0)], 1)


def test_the_result_is_saved_and_opens_again(cli, tmp_path):
    ran = cli("import", CASES / "queue-full.log.gz", "--out", tmp_path, "--json")
    saved = sim.load_result(tmp_path)
    assert (ran.status, saved.kind) == (0, "import")
    assert ran.json | {"scenario": "scenario.yaml"} == json.loads(saved.to_json())
    assert "Process 13680" in (tmp_path / "report.html").read_text() == saved.to_html()


def test_a_full_disk_is_no_verdict_and_loses_nothing(cli, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert cli("import", CASES / "compose.log", "--out", tmp_path).status == 0
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    monkeypatch.setattr(shutil, "copyfile", full)
    ran = cli("import", CASES / "latin1.log", "--out", tmp_path)
    assert ran.status == 3 and "No space left" in ran.err
    assert {each: each.read_bytes() for each in tmp_path.iterdir() if each.is_file()} == before


def test_write_tla_keeps_edits(cli, tmp_path):
    command = "check", "pg18", "--situation", "steady", "--write-tla", tmp_path
    module = tmp_path / cli(*command).out.split()[0]
    module.write_text("mine")
    assert "earlier" in cli(*command).err
    assert (tmp_path / "earlier/1" / module.name).read_text() == "mine" != module.read_text()


def test_what_is_sent_between_two_connections_is_unheard(case):
    run = replay(case("reconnect-gap"))
    [unheard] = run["unheard"]
    assert (unheard["channel"], unheard["count"], unheard["reason"]) == ("jobs", 4, "disconnected")
    assert (run["totals"]["missed"], run["totals"]["deliveries"]) == (4, 6)


def test_no_log_shows_a_pooler_so_deliveries_are_a_range(case):
    imported = case("pooler")
    assert replay(imported)["ranges"]["deliveries"][0] == 0
    assert says(sim.run(imported.scenario, jobs=1), "give `traffic.pool`")
    direct = replay(imported, traffic__pool="none", unknowns={})
    assert direct["totals"]["deliveries"] == 100 and "ranges" not in direct
    pooled = replay(imported, traffic__pool={"mode": "transaction", "size": 10})
    assert pooled["totals"]["deliveries"] == 0
    assert [(each["reason"], each["count"]) for each in pooled["unheard"]] == [("pooler", 100)]
    assert pooled["totals"]["wakeups"] == direct["totals"]["wakeups"]
    assert totals(imported, traffic__pool={"mode": "session"})["deliveries"] == 100
    with pytest.raises(sim.InputError, match="raise `size`"):
        replay(imported, traffic__pool={"mode": "session", "size": 1})


def test_an_import_names_channels_that_collide(write, tmp_path):
    line = "2026-01-01 00:00:0{0}.000 UTC [{0}] LOG:  statement: LISTEN " + "c" * 63 + "{0}\n"
    log = write(line.format(1) + line.format(2), "long.log")
    assert says(sim.import_logs(log, tmp_path / "out"), "Names collide")
    assert not says(sim.import_logs(log, tmp_path / "other", anonymize=True), "ccc")
