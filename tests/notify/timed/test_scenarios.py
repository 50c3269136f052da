"""Each bundled scenario shows what its description says."""

import pytest

from sim.scenario import bundled_scenarios, load
from tests.notify.timed.helpers import bundled, violated


@pytest.mark.parametrize("name", [name for name in bundled_scenarios() if name.endswith("-remedy")])
def test_a_remedy_and_its_failure_name_each_other_and_their_assumptions(name):
    failure = name.removesuffix("-remedy")
    for own, other in ((name, failure), (failure, name)):
        text = bundled_scenarios()[own].read_text()
        assert other in text
        assert "# Assumed" in text


def test_every_bundled_scenario_loads():
    assert all(load(name).points for name in bundled_scenarios())


def test_writers_collapse_and_batching_helps():
    one, many = (bundled("writers-collapse", "pg19", sessions__writers__count=n) for n in (1, 32))
    batched = bundled("writers-collapse-remedy", "pg19", sessions__writers__count=32)
    rate = many["totals"]["transactions_per_s"]
    assert rate < 1.3 * one["totals"]["transactions_per_s"]
    assert many["bottleneck"]["resource"] == "writer lock"
    assert min(many["series"]["writer_lock_waiters"]) > 25
    assert batched["sessions"]["writers"]["transactions_per_s"] > 10 * rate


def test_a_long_transaction_fills_the_queue():
    queue = bundled("long-transaction", "pg19", duration="300ms")["queue"]
    assert (queue["holder"], queue["holder_is"]) == ("worker", "in a transaction")
    assert queue["seconds_to_full"] == pytest.approx(1_048_576 / 500, rel=0.2)
    remedy = bundled("long-transaction-remedy", "pg19", duration="300ms")
    assert remedy["queue"]["seconds_to_full"] is None


def test_a_stalled_client_stops_everyone():
    run = bundled("stalled-client", "pg19")
    assert run["sqlstates"]["54000"] > 100
    assert violated(run) == {"QueueRecovers"}
    assert "stalled held the tail" in run["bottleneck"]["sentence"]
    assert not violated(bundled("stalled-client", "watermark"))
    remedy = bundled("stalled-client-remedy", "pg19")
    assert not remedy["sqlstates"]
    assert remedy["totals"]["peak_queue_pages"] > 4  # as the backend did block


def test_a_reconnect_gap_misses_notifications_and_is_no_violation():
    run = bundled("reconnect-gap", "pg18")
    totals = run["totals"]
    assert totals["missed"] == pytest.approx(4 * 0.052 * 500, rel=0.25)
    assert totals["missed"] + totals["deliveries"] == pytest.approx(totals["notifications"], abs=1)
    assert not run["violations"]


@pytest.mark.long
def test_many_channels_hurt_only_a_list():
    def latency(name, protocol):
        return bundled(name, protocol, duration="60ms")["latency"]["delivery"]["p50_ms"]

    slow = latency("many-channels", "pg18")
    assert slow > 5 * latency("many-channels", "pg19")
    assert slow > 5 * latency("many-channels-remedy", "pg18")


def test_three_wakeups_in_four_are_needless():
    def share(name, protocol):
        totals = bundled(name, protocol, duration="100ms")["totals"]
        return totals["needless_wakeups"] / totals["wakeups"]

    assert share("unwanted-notifications", "pg18") == pytest.approx(0.75, abs=0.05)
    assert share("unwanted-notifications", "pg19") < 0.05
    assert share("unwanted-notifications-remedy", "pg18") < 0.05


@pytest.mark.parametrize("protocol", ["direct", "alt3"])
def test_stalls_make_a_reader_touch_a_deleted_segment(protocol):
    run = bundled("truncated-read", protocol)
    (found,) = (each for each in run["violations"] if each["property"] == "NoTruncatedRead")
    assert found["trace"]["geometry"]["page_size"] == 8192
    assert [step["step"] for step in found["trace"]["steps"]][-1] == "ReadPage"


@pytest.mark.parametrize("protocol", ["alt1", "alt2", "pg19"])
def test_the_fixed_designs_survive_the_same_stalls(protocol):
    run = bundled("truncated-read", protocol)
    assert run["totals"]["stalls"] > 500
    assert not run["violations"]


@pytest.mark.parametrize(("notifiers", "aborts"), [(1, 0.02), (8, 0), (64, 0), (64, 0.02)])
def test_watermark_wakes_nobody_where_pg19_does(notifiers, aborts):
    keys = {"sessions__notifiers__count": notifiers, "faults__aborts": aborts, "duration": "50ms"}
    assert bundled("watermark-wakeups", "pg19", **keys)["totals"]["wakeups"] > 0
    run = bundled("watermark-wakeups", "watermark", **keys)
    assert run["totals"]["notifications"] > 200
    assert (run["totals"]["wakeups"], run["violations"]) == (0, [])


def test_watermark_commits_as_fast_beside_10000_idle_listeners():
    def cost(protocol, idle):
        keys = {"sessions__idle__count": idle, "sessions__notifier__transactions": 70}
        return bundled("watermark-scale", protocol, **keys)["latency"]["commit"]["mean_ms"]

    assert cost("watermark", 10_000) < 1.1 * cost("watermark", 0)
    assert cost("pg19", 1_000) > 1.3 * cost("pg19", 0)


def test_a_later_notifier_takes_over_from_one_that_stalls():
    assert bundled("watermark-slow-notifier", "watermark:takeover=false")["sqlstates"]["54000"] > 0
    for protocol in ("pg19", "watermark"):
        assert bundled("watermark-slow-notifier", protocol)["totals"]["peak_queue_pages"] < 20


@pytest.mark.parametrize("protocol", ["out-of-order", "pg19-no-lock", "pg19-short-lock"])
def test_a_weaker_writer_lock_buys_throughput_with_commit_order(protocol):
    locked, weak = (
        bundled("weak-writer-lock", each, sessions__writers__count=32)
        for each in ("pg19", protocol)
    )
    assert weak["totals"]["transactions_per_s"] > 10 * locked["totals"]["transactions_per_s"]
    assert "CommitOrder" in violated(weak) - violated(locked)
