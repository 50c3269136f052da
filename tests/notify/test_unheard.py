from random import Random

import pytest

import sim
from sim.notify.timed.client import Client
from sim.notify.unheard import ledger

LONG = "warehouse_inventory_reservation_events_for_regional_customer_no"
SENDER = {"rate": "50/s", "arrivals": "even", "loop": "NOTIFY c"}


def script(*steps, **keys):
    steps = [dict([each.split(": ", 1)]) for each in steps]
    return sim.run({"script": steps, **keys}, protocols=["pg18", "pg19"], jobs=1)


def workload(sessions, **keys):
    data = {"duration": "1s", "sensitivity": False, "sessions": sessions, **keys}
    return sim.run(data, protocols=["pg18", "pg19"], jobs=1)


def reasons(result):
    assert result.exit_status == 0
    one, other = ({e["reason"]: e["count"] for e in run["unheard"]} for run in result.runs)
    assert one == other
    return one


def said(result):
    return " ".join(str(result).split())


@pytest.mark.parametrize(
    ("reason", "step", "steps"),
    [
        ("letter-case", 0, ["l: LISTEN orderPaid", "n: SELECT pg_notify('orderPaid', '17')"]),
        ("letter-case", 0, ['l: LISTEN "C"', "n: NOTIFY C"]),
        ("uncommitted-listen", 1, ["l: BEGIN", "l: LISTEN c", "n: NOTIFY c", "l: COMMIT"]),
        ("uncommitted-listen", 0, ["l: BEGIN; LISTEN c; ROLLBACK", "n: NOTIFY c"]),
        ("unlistened", 1, ["l: LISTEN c", "l: UNLISTEN c", "n: NOTIFY c"]),
        ("unlistened", 1, ["l: LISTEN c", "l: DISCARD ALL", "n: NOTIFY c"]),
        ("unlistened", 1, ["l: LISTEN c", "l: BEGIN; NOTIFY c; UNLISTEN *; COMMIT"]),
        ("unlistened", 2, ["l: LISTEN c; BEGIN", "n: NOTIFY c", "l: UNLISTEN c; COMMIT"]),
        ("disconnected", 1, ["l: LISTEN c", "l: \\q", "n: NOTIFY c", "l: LISTEN c"]),
        ("disconnected", 2, ["l: LISTEN c; BEGIN", "n: NOTIFY c", "l: \\q"]),
        ("no-listener", None, ["n: NOTIFY c", "l: LISTEN c"]),
    ],
)
def test_each_reason_names_its_statement(reason, step, steps):
    result = script(*steps)
    assert reasons(result) == {reason: 1}
    assert result.runs[0]["unheard"][0].get("step") == step


def test_another_database():
    result = script("l: LISTEN c", "n: NOTIFY c", databases={"l": "db2"})
    assert reasons(result) == {"other-database": 1} and "connected to 'db2'" in said(result)


@pytest.mark.parametrize(
    "steps",
    [
        ["n: BEGIN; NOTIFY c; LISTEN c; COMMIT"],
        ["l: LISTEN c", "n: BEGIN; NOTIFY d; ROLLBACK"],
        ["l: LISTEN c; BEGIN", "n: NOTIFY c"],
        ["a: LISTEN c", "b: LISTEN c; BEGIN", "n: NOTIFY c", "b: \\q"],
    ],
)
def test_what_is_heard_or_undone_has_no_reason(steps):
    assert reasons(script(*steps)) == {}


def test_a_later_listen_that_brings_it_counts_as_heard(monkeypatch):
    monkeypatch.setattr(ledger, "_FIRST_SWEEP", -1)
    run = script("l: LISTEN other; BEGIN", "n: NOTIFY c", "l: LISTEN c; COMMIT").runs[0]
    assert (run["totals"]["deliveries"], run["unheard"]) == (1, [])


def test_the_reason_leads_and_no_listener_is_one_quiet_line():
    result = script('l: LISTEN "<B>"', "n: SELECT pg_notify('<b>', ''); NOTIFY x; NOTIFY y")
    text, page = str(result), result.to_html()
    assert text.index('statement 0, l: LISTEN "<B>"') < text.index("protocol")
    assert 'LISTEN "<b>"' in text and "\nNo listener: 2 notifications on 'x', 'y'.\n" in text
    assert page.index('id="unheard"') < page.index('id="comparison"') and "<B>" not in page


def test_names_that_are_cut_and_collide():
    result = script(f"a: LISTEN {LONG}_1001", f"b: LISTEN {LONG}_1002", f"n: NOTIFY {LONG}_1001")
    [cut] = result.runs[0]["cut_names"]
    assert (cut["channel"], cut["written"]) == (LONG, [f"{LONG}_1001", f"{LONG}_1002"])
    assert "Names collide" in said(result)
    assert "is cut to 63 bytes" in said(script(f'a: LISTEN /* x */ "{"é" * 40}"'))
    assert script(f"a: LISTEN {LONG}", f"n: NOTIFY {LONG}, '{LONG}_1'").runs[0]["cut_names"] == []
    assert "collide" in said(workload({"l": {"count": 2, "setup": f"LISTEN {LONG}_:client_id"}}))


def test_a_pool_s_reset():
    listener = {"setup": "LISTEN c", "start": "DISCARD ALL", "begin_at": "300ms"}
    result = workload({"l": listener, "n": SENDER})
    assert reasons(result) == {"unlistened": 35} and "l: DISCARD ALL" in str(result)
    later = workload({"l": listener, "n": SENDER}, warmup="505ms", replications=2)
    assert reasons(later) == {"unlistened": 50}


LOOPS = (
    "SELECT 1",
    "BEGIN; SELECT pg_sleep(0.001); COMMIT",
    "UNLISTEN c; LISTEN c",
    "BEGIN;\n\\q\nSELECT 1",
    "DISCARD ALL; BEGIN; LISTEN c; SELECT pg_sleep(0.001); COMMIT",
)
HABITS = {
    "reconnect": {"every": "3ms", "gap": "1ms"},
    "stall": {"at": "2ms", "for": "5ms"},
    "socket_buffer": "100B",
    "read_time": "200us",
}


@pytest.mark.parametrize("seed", range(30))
def test_every_notification_is_read_or_has_one_reason(seed, monkeypatch):
    rng, read, take = Random(seed), set(), Client._take

    def noting(client):
        if (message := take(client)) and message[2]:
            read.add(message[2])
        return message

    def group(**keys):
        pool = {"mode": rng.choice(["session", "transaction"]), "size": rng.randint(1, 3)}
        habits = dict(rng.sample(list(HABITS.items()), rng.randint(0, 3)))
        return keys | habits | {"rate": "2000/s", "pool": rng.choice(["none", pool, pool])}

    monkeypatch.setattr(Client, "_take", noting)
    sessions = {
        "l": group(count=rng.randint(1, 4), setup="LISTEN c", loop=rng.choice(LOOPS)),
        "n": group(count=2, loop="NOTIFY c"),
    }
    data = {"duration": "20ms", "sensitivity": False, "sessions": sessions}
    [run] = sim.run(data, protocols=[rng.choice(["pg18", "pg19"])], jobs=1).runs
    unheard = sum(each["count"] for each in run["unheard"])
    assert len(read) + unheard == run["totals"]["notifications"] > 0


@pytest.mark.parametrize("pool", ["none", {"mode": "session", "size": 1}])
def test_a_gap_between_connections(pool):
    listener = {"setup": "LISTEN c", "reconnect": {"every": "410ms", "gap": "200ms"}, "pool": pool}
    result = workload({"l": listener, "n": SENDER})
    assert reasons(result) == {"disconnected": 10} and result.runs[0]["totals"]["missed"] == 10


def test_a_transaction_pool():
    pooled = {"count": 3, "setup": "LISTEN c", "pool": {"mode": "transaction", "size": 2}}
    result = workload({"l": pooled, "n": SENDER})
    assert reasons(result) == {"pooler": 50} and result.runs[0]["totals"]["deliveries"] == 0
    assert "left 1 backend listening with no client" in said(result)
    beside = workload({"l": pooled, "n": SENDER, "direct": {"setup": "LISTEN c"}})
    assert reasons(beside) == {} and "dropped 50 notifications" in said(beside)


def test_a_pool_outlives_its_backends():
    busy = SENDER | {"count": 6, "rate": "600/s", "pool": {"mode": "transaction", "size": 2}}
    busy["loop"] = "BEGIN;\n\\startpipeline\nNOTIFY c;\nSELECT 1;\n\\endpipeline\nCOMMIT;"
    killer = SENDER | {"loop": "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                       "WHERE pid <> pg_backend_pid()"}  # fmt: skip
    for run in workload({"busy": busy, "killer": killer}, duration="300ms").runs:
        assert run["sessions"]["busy"]["transactions"] > 150
        assert run["pools"]["busy"]["waiting"] == 0


def test_a_listener_that_waits_for_a_session_pool():
    pooled = {"count": 2, "setup": "LISTEN c:client_id", "pool": {"mode": "session", "size": 1}}
    sessions = {"l": pooled, "n": {"start": "NOTIFY c0; NOTIFY c1"}}
    result = workload(sessions, settings={"max_connections": 2})
    assert reasons(result) == {"pooler": 1} and "waiting in the pooler" in said(result)
    with pytest.raises(sim.InputError, match="never ends"):
        workload(sessions, duration=None)


def test_a_pool_that_a_transaction_keeps_for_ever_is_refused():
    group = {"count": 2, "loop": "BEGIN", "transactions": 1}
    with pytest.raises(sim.InputError, match="never ends"):
        workload({"l": group | {"pool": {"mode": "transaction", "size": 1}}}, duration=None)


@pytest.mark.parametrize("pool", ["transaction", {"mode": "statement"}, {"size": 3}])
def test_a_bad_pool_is_bad_input(pool):
    with pytest.raises(sim.InputError, match="mode"):
        workload({"l": {"pool": pool}})
