"""Logs in, the right counts out. The .gz files are logs of 18.6, beside what its clients saw."""

import gzip
import io
import json
import sys
from pathlib import Path

import pytest

import sim
from sim.api.importing import import_logs
from tests.logs.helpers import ALL, HERE, events, lines, replay, says, sent, span, totals, truth


@pytest.mark.parametrize("name", ALL)
def test_a_real_log_replays_as_it_happened(name, tmp_path):
    imported, real = import_logs(HERE / f"{name}.log.gz", tmp_path), truth(name)
    for protocol, within in (("pg18", 0.03), ("pg19-landed", 0.1)):
        found = totals(imported, protocol)
        assert found["notifications"] == real["notifications"] == imported.data["notifications"]
        assert found["deliveries"] == real["deliveries"]
        assert found["wakeups"] == pytest.approx(real["wakeups"][protocol], rel=within)
        assert found["transactions"] == imported.data["transactions"]


@pytest.mark.parametrize(
    "file", ["statements.json", "durations.csv", "traced.json", "trace-only.csv"]
)
def test_the_formats_agree(file, tmp_path):
    other = import_logs(HERE / f"{file}.gz", tmp_path / "a")
    stderr = import_logs(HERE / f"{Path(file).stem}.log.gz", tmp_path / "b")
    assert sent(other) == sent(stderr)
    for key in ("connections", "listeners", "transactions", "rollbacks", "databases"):
        assert other.data[key] == stderr.data[key]


def test_deliveries_do_not_depend_on_the_speed(tmp_path):
    imported = import_logs(HERE / "statements.log.gz", tmp_path)
    found = totals(imported, "pg19", speed=100_000)
    assert found["deliveries"] == truth("statements")["deliveries"]


def test_rotated_files_may_be_cut_anywhere_and_come_in_any_order(write, tmp_path):
    whole = lines("statements")
    detail = next(n for n in range(400, 999) if b"DETAIL" in whole[n])
    tab = next(n for n in range(999, 1500) if whole[n].startswith(b"\t"))
    files = [
        write(b"".join(whole[tab:]), "a.log"),
        write(gzip.compress(b"".join(whole[:detail])), "b"),
        write(b"", "empty.log"),
        write(b"".join(whole[detail:tab]).replace(b"\n", b"\r\n"), "c.log"),
    ]
    expected = sent(import_logs(HERE / "statements.log.gz", tmp_path / "whole"))
    assert sent(import_logs(files, tmp_path / "parts")) == expected


@pytest.mark.parametrize("second", ["00", "09"])
def test_a_file_given_twice_is_refused(second, write, tmp_path):
    line = "2026-03-01 10:00:{}.000 UTC [1] LOG:  statement: NOTIFY c, '{}'\n"
    file = write(line.format("00", "a") + line.format(second, "b"), "a.log")
    with pytest.raises(sim.InputError, match="covers the same time"):
        import_logs([file, file], tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "  \n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: f"Monday's log\n\n{text}".encode("utf-8-sig"),
    ],
)
def test_a_log_as_people_save_it(saved, write, tmp_path):
    imported = import_logs(write(saved(b"".join(lines("traced")).decode()), "a"), tmp_path)
    assert imported.data["notifications"] == truth("traced")["notifications"]


def test_json_from_a_latin_1_database(write, tmp_path):
    text = b"".join(lines("statements", "json")).decode().encode("latin-1")
    assert import_logs(write(text, "a"), tmp_path).data["notifications"] == 266


def test_standard_input(cli, monkeypatch, tmp_path):
    data = (HERE / "durations.log.gz").read_bytes()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
    assert cli("import", "-", "--out", tmp_path, "--json").json["notifications"] == 234


@pytest.mark.parametrize(
    ("name", "suffix"), [("traced", "log"), ("traced", "json"), ("durations", "csv")]
)
def test_a_last_line_cut_short_is_skipped_with_a_note(name, suffix, write, tmp_path):
    some = lines(name, suffix)[:900]
    while not some[-1].startswith((b"2026", b"{")) or b"DETAIL" in some[-1]:
        some.pop()
    cut = import_logs(write(b"".join(some)[:-40], "cut"), tmp_path / "a")
    whole = import_logs(write(b"".join(some[:-1]), "whole"), tmp_path / "b")
    assert sent(cut) == sent(whole)
    assert says(cut, "cut short") and not says(whole, "cut short")


def test_an_error_on_a_last_line_with_no_newline_is_found(write, tmp_path):
    pasted = b"2026-03-01 10:00:00.000 UTC [1] ERROR:  too many notifications in the NOTIFY queue"
    imported = import_logs(write(pasted, "pasted.log"), tmp_path / "a")
    assert [(e["kind"], e["count"]) for e in imported.data["findings"]] == [("queue-full", 1)]


def test_half_a_gzip_file_gives_what_it_holds(write, tmp_path):
    imported = import_logs(write((HERE / "traced.log.gz").read_bytes()[:9000], "a"), tmp_path)
    assert 100 < imported.data["notifications"] < 376 and says(imported, "cut short")


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (b"", (), "the file is empty"),
        (b"hello\nworld\n", (), "no PostgreSQL log"),
        (bytes(range(256)) * 9, (), "no PostgreSQL log"),
        (b'{"a": 1}\n', (), "no PostgreSQL log"),
        (b"2026-03-01 10:00:00.000 UTC [1] LOG:  statement: SELECT 1\n", (), "no LISTEN or NOTIFY"),
        (b"2026-03-01 10:00:00.000 UTC [1] LOG:  checkpoint\n", (), "shows no statements"),
        (b"2026-13-01 10:00:00.000 UTC [1] LOG:  statement: NOTIFY c\n", (), "time stamp"),
        (b"\n<1> LOG:  statement: NOTIFY c\n", (), "x.log:2: the line does not start with"),
        (b"2026-03-01 10:00:00 UTC 17 42 LOG:  statement: NOTIFY c\n", (), "--prefix"),
        (b'2026-03-01 10:00:00 UTC,"a"\r2026-03-01 10:00:01 UTC,"b\nc"\r', (), "CR alone"),
        (b"PK\x03\x04" + bytes(40), (), "zip archive"),
        (b"PK\x03\x04....xl/workbook.xml", (), "spreadsheet"),
        (gzip.compress(b"a.log".ljust(257, b"\0") + b"ustar", mtime=0), (), "tar archive"),
        (gzip.compress(gzip.compress(b"x", mtime=0), mtime=0), (), "compressed twice"),
        (b"01/03/2026 10:00;app;shop;5;;;1;;;3/1;0;LOG;0;statement: NOTIFY c\n", (), "spreadsheet"),
        (None, ("--from", "07:25 CST"), "how far that is from CST"),
        (b"LOG:  statement: NOTIFY c\n", ("--prefix", ""), "needs a time"),
        (None, ("--from", "23:00"), "leave nothing"),
        (None, ("--to", "noon"), "--to: cannot read"),
        (None, ("--busiest", "0s"), "longer than zero"),
        (None, (HERE / "statements.json.gz",), "covers the same time"),
        (None, ("--server", "bin", "--anonymize"), "--anonymize is for logs"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(content, flags, cause, cli, write, tmp_path):
    file = HERE / "statements.log.gz" if content is None else write(content, "x.log")
    ran = cli("import", file, *flags, "--out", tmp_path / "out")
    assert (ran.status, ran.out) == (2, "") and cause in ran.err
    assert not (tmp_path / "out").exists()


def test_any_prefix(write, tmp_path):
    text = (
        "1772359200.001|6b2f.1a|al ice    |  my db|psql: x|% LOG:  00000: statement: LISTEN c\n"
        "1772359200.002|6b2f.1b|bob       |  my db||% LOG:  00000: statement: NOTIFY c, 'x'\n"
        "1772359200.002|6b2f.1b|bob       |  my db||% LOCATION:  exec_simple_query, postgres.c:1\n"
    )
    imported = import_logs(write(text, "a"), tmp_path, prefix="%n|%c|%-10u|%7d|%a|%% ")
    assert imported.data["databases"] == ["my db"] and totals(imported)["deliveries"] == 1


def test_summer_time_and_whole_seconds(write, tmp_path):
    text = "".join(
        f"2026-03-29 {stamp}::u@d:[1]:LOG:  statement: NOTIFY c\n"
        for stamp in ("01:59:59 CET", "01:59:59 CET", "03:00:00 CEST")
    )
    imported = import_logs(write(text, "a"), tmp_path)
    assert [each.at // 1000 for each in events(imported) if each.verb == "commit"] == [0, 500, 1000]
    assert span(imported, "burst_seconds") == [0, 1]
    later = import_logs(tmp_path / "a", tmp_path, start="2026-03-29 03:00:00")
    assert later.data["notifications"] == 1


def test_no_payload_or_sql_is_kept_and_names_can_go_too(cli, tmp_path):
    def kept(*flags):
        folder = tmp_path / str(len(flags))
        ran = cli("import", HERE / "traced.log.gz", "--out", folder, "--json", *flags)
        files = [each.read_bytes() for each in sorted(folder.iterdir())]
        assert len(files) == 4
        files[-1] = gzip.decompress(files[-1])
        return b"".join(files).decode() + str(ran.json["channels"])

    plain, hidden = kept(), kept("--anonymize")
    for text in ("only a word", "it's", "orders", "pg_notify", "key 1", "SAVEPOINT"):
        assert text not in plain
    for name in ("jobs_mail", "cache_flush", "user_18", "shop", "cms", "postgres"):
        assert name in plain and name not in hidden
    [run] = sim.run(tmp_path / "1/scenario.yaml", protocols=["pg19"], jobs=1).runs
    assert run["totals"]["deliveries"] == truth("traced")["deliveries"]
    again = cli("import", HERE / "traced.log.gz", "--out", tmp_path / "0", "--anonymize")
    assert again.status == 2 and "needs a new --out" in again.err
    assert cli("import", HERE / "traced.log.gz", "--out", tmp_path / "1", "--anonymize").status == 0


def test_names_stay_text(write, tmp_path):
    name = 'a"\n\x1b[31m: {x} #\u2028\U0001f600'
    entry = {"timestamp": "2026-03-01 10:00:00.000 UTC", "dbname": name, "error_severity": "LOG"}
    quoted = name.replace('"', '""')
    text = "".join(
        json.dumps(entry | {"pid": pid, "message": f'statement: {verb} "{quoted}"'}) + "\n"
        for pid, verb in enumerate(("LISTEN", "NOTIFY"))
    )
    imported = import_logs(write(text, "a"), tmp_path)
    assert "\x1b" not in str(imported) and sent(imported) == [(name, 0)]
    beside = {"extra": {"setup": f'LISTEN "{quoted}"'}}
    assert totals(imported, sessions=beside)["deliveries"] == 2


def test_windows_keep_their_listeners_and_add_up(tmp_path):
    def window(**options):
        imported = import_logs(HERE / "trace-only.log.gz", tmp_path, **options)
        return imported.data, totals(imported, "pg19")

    (_, first), (_, second) = window(end="07:25:25"), window(start="2026-12-26 07:25:25 GMT")
    assert first["notifications"] + second["notifications"] == 399
    assert first["deliveries"] + second["deliveries"] == 720
    data, busiest = window(busiest="2s")
    assert data["seconds"] == 2 and busiest["notifications"] > 399 / 10
    assert (tmp_path / "earlier/1/traffic.jsonl.gz").exists()


def test_a_reused_pid_is_another_connection(log):
    imported = log("""
        1 LOG:  statement: LISTEN c
        2 LOG:  statement: NOTIFY c
        1 LOG:  connection received: host=[local]
        2 LOG:  statement: NOTIFY c
        1 LOG:  statement: LISTEN c
        2 LOG:  statement: BEGIN
        2 LOG:  statement: NOTIFY c
        2 FATAL:  terminating connection due to administrator command
        2 LOG:  statement: NOTIFY c
        9 LOG:  terminating any other active server processes
        2 LOG:  statement: NOTIFY c
    """)
    found = totals(imported)
    assert (found["notifications"], found["deliveries"]) == (4, 2)


def test_an_error_belongs_to_the_statement_that_raised_it(log):
    imported = log("""
        1 LOG:  statement: NOTIFY a
        1 ERROR:  syntax error at or near "x"
        1 STATEMENT:  x
        1 LOG:  statement: NOTIFY b
        1 ERROR:  too many notifications in the NOTIFY queue
        1 STATEMENT:  NOTIFY b
        1 LOG:  duration: 0.1 ms  statement: NOTIFY c
        1 ERROR:  canceling statement due to user request
        1 STATEMENT:  NOTIFY c
        1 LOG:  duration: 0.1 ms  execute s: SELECT pg_notify($1, $2)
        1 DETAIL:  parameters: $1 = 'd', $2 = NULL
        1 ERROR:  could not serialize access
        1 LOG:  execute s: SELECT pg_notify($1, $2)
        1 DETAIL:  Parameters: $1 = 'e', $2 = 'é'', $3 = ''x'
        1 LOG:  execute fetch from s/p: SELECT pg_notify($1, $2)
        1 ERROR:  invalid input
        1 CONTEXT:  unnamed portal parameter $2 = '...'
        1 STATEMENT:  SELECT pg_notify($1, $2)
        1 LOG:  statement: NOTIFY forged
        1 CONTEXT:  PL/pgSQL function inline_code_block line 1 at RAISE
        1 LOG:  statement: EXECUTE older('f')
        1 DETAIL:  prepare: PREPARE older(text) AS SELECT pg_notify($1, 'abc')
    """)
    assert sent(imported) == [("a", 0), ("c", 0), ("e", 12), ("f", 3)]


TRACED = """
    1 {} DEBUG:  Async_Notify(rolled back)
    1 {} DEBUG:  Async_Notify(a)b)
    1 {} DEBUG:  PreCommit_Notify
    1 {} DEBUG:  AtCommit_Notify
    1 {} DEBUG:  Async_Notify(open at the end)
"""


def test_only_the_virtual_transaction_id_shows_a_rollback(log):
    imported = log(TRACED.format("3/1", "3/2", "3/2", "3/0", "3/3"))
    assert sent(imported) == [("a)b", None)] and says(imported, "whose end is not in the log")
    assert span(imported) is None
    assert span(log(TRACED.replace(" {}", ""))) == [1, 2]


@pytest.mark.parametrize("leaves", ["Exec_UnlistenAllCommit", "CleanupListenersOnExit"])
def test_a_traced_listener_leaves(leaves, log):
    def notify(number):
        return "".join(
            f"2 4/{number} DEBUG:  {each}\n"
            for each in ("Async_Notify(c)", "PreCommit_Notify", "AtCommit_Notify")
        )

    imported = log(
        "1 3/1 DEBUG:  Async_Listen(c,1)\n1 3/1 DEBUG:  PreCommit_Notify\n"
        "1 3/1 DEBUG:  BecomeRegisteredListener(1)\n1 3/0 DEBUG:  AtCommit_Notify\n"
        f"{notify(1)}1 3/0 DEBUG:  {leaves}(1)\n{notify(2)}"
    )
    assert totals(imported)["deliveries"] == 1


@pytest.mark.parametrize("protocol", ["pg18", "pg19"])
def test_wakeup_lines_show_older_listeners(protocol, log):
    text = ""
    for number in range(60):
        for each in (f"Async_Notify(c{number % 3})", "PreCommit_Notify", "AtCommit_Notify"):
            text += f"9 4/{number + 1} DEBUG:  {each}\n"
        for pid in range(3) if protocol == "pg18" else [number % 3]:
            text += f"{pid} 5/0 DEBUG:  ProcessIncomingNotify\n"
    imported = log(text)
    found = totals(imported, protocol)
    assert imported.data["inferred_listeners"] == 3
    assert found["wakeups"] == imported.data["wakeup_lines"]
    if protocol == "pg19":
        assert found["deliveries"] == 60
    else:
        assert found["deliveries"] == 0 and replay(imported)["ranges"]["deliveries"][0] == 0
        assert span(imported, "listened_channels") == [0, 3]
        assert replay(imported, sessions={})["ranges"]["deliveries"] == [0, 180]
        assert totals(imported, traffic__assume__channels=["c1"])["deliveries"] == 60
        assert totals(imported, traffic__assume__listeners=False)["wakeups"] == 0


def test_what_the_reader_cannot_see_is_said_or_declared(log, write):
    text = """
        1 LOG:  statement: LISTEN work
        2 LOG:  statement: SELECT q.enqueue('mail')
        2 LOG:  statement: SELECT pg_notify(channel, body) FROM outbox
        2 LOG:  execute s: SELECT pg_notify($1, $2)
    """
    imported = log(text)
    assert sent(imported) == [] and span(imported) == [0, None]
    for words in ("only a server can work out", "cut or not logged", "may run triggers"):
        assert says(imported, words)
    effects = write("effects: [{match: q.enqueue, notify: [{channel: work, bytes: 40}]}]")
    assert sent(log(text, effects=effects)) == [("work", 40)]


def test_a_sample_is_noticed(log):
    slow = log("1 LOG:  duration: 120.5 ms  statement: NOTIFY c")
    assert says(slow, "none took under 120.5 ms")
    holes = log(
        "".join(f"1 LOG:  duration: 0.1 ms  statement: {e}\n" for e in ("BEGIN", "NOTIFY c") * 3)
    )
    assert span(holes) == [0, None] and says(holes, "2 transactions lack their end")
    line = "1 3/{} LOG:  duration: 0.1 ms  execute s: NOTIFY c\n"
    gaps = log("".join(line.format(10 * n + 1) for n in range(30)))
    assert says(gaps, "show 10% of the transactions") and span(gaps) == [30, None]
    assert span(log("".join(line.format(n + 1) for n in range(30)))) is None
    told = '9 LOG:  parameter "log_min_duration_statement" changed to "0"\n'
    assert span(log(told + "1 LOG:  duration: 0.1 ms  statement: NOTIFY c")) is None
    writes = log("1 LOG:  statement: INSERT INTO t VALUES (1) RETURNING pg_notify('c', '')")
    assert says(writes, "only statements that write")


def test_connections_that_the_log_never_closes_are_let_go(log, monkeypatch):
    monkeypatch.setattr("sim.logs.server._KEPT", 10)
    text = "".join(f"{pid} LOG:  statement: NOTIFY c\n" for pid in range(2, 102))
    imported = log("1 LOG:  statement: LISTEN c\n" + text)
    assert sum(each.verb == "disconnect" for each in events(imported)) == 99
    assert totals(imported)["deliveries"] == 100


def test_blank_lines_in_a_traffic_file_are_no_events(log):
    imported = log("1 LOG:  statement: NOTIFY c")
    file, before = imported.scenario.parent / "traffic.jsonl.gz", list(events(imported))
    file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()) + b"\r\n\n"))
    assert list(events(imported)) == before != []


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace('"format": 1', '"format": 2'), "a later notifysim"),
        (lambda text: text.replace('"commit"', '"comet"'), "gz:3: the event is damaged"),
        (lambda text: text.replace('["c",0,1]', '["c",9000,1]'), "damaged"),
        (lambda text: text.replace(',0,"commit"', ',7,"commit"'), "not open"),
        (lambda text: text[: text.rindex("\n", 0, -1) + 1], "its header says"),
        (lambda text: "", "no traffic file"),
    ],
)
def test_a_damaged_traffic_file_is_bad_input(damage, cause, log, cli):
    imported = log("1 LOG:  statement: NOTIFY c")
    file = imported.scenario.parent / "traffic.jsonl.gz"
    file.write_bytes(gzip.compress(damage(gzip.decompress(file.read_bytes()).decode()).encode()))
    ran = cli(imported.scenario, "--jobs", 1)
    assert ran.status == 2 and cause in ran.err
