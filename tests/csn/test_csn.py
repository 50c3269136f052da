"""A standby's snapshots in simulated time."""

import pytest

import sim
from sim.csn.schema import Costs
from tools.studies import csn_figures as figures


def run(protocol, **keys):
    return sim.run({"model": "csn", "protocols": [protocol], "rows": 1000} | keys, jobs=1).runs[0]


def totals(protocol, **keys):
    return run(protocol, **keys)["totals"]


@pytest.mark.long
def test_every_published_cell_is_within_a_factor_of_two_and_a_half():
    rows = figures.compare({})
    assert len(rows) == 18 and sum(row["use"] == "fitted" for row in rows) == 3
    assert [row for row in rows if not 1 / 2.5 < row["ratio"] < 2.5] == []


def test_the_default_costs_are_what_the_fit_gives():
    assert Costs().model_dump().items() >= figures.fit_costs().items()


@pytest.mark.parametrize(
    ("protocol", "keys", "lookups", "cache_bytes"),
    [
        ("known-xids", {"transactions": 100}, 0, 0),
        ("known-xids", {"transactions": 1, "subtransactions": 64}, 0, 0),
        ("known-xids", {"transactions": 1, "subtransactions": 65}, 2000, 0),
        ("csn", {"transactions": 4}, 1000, 0),
        ("csn-cache4", {"transactions": 4}, 4, 32),
        ("csn-cache4", {"transactions": 5}, 1000, 32),
        ("csn-radix", {"transactions": 100, "spacing": 1000}, 100, 800),
        ("csn-radix", {"transactions": 100, "scans": 3}, 100, 32),
    ],
)
def test_lookups_and_cache_memory(protocol, keys, lookups, cache_bytes):
    found = totals(protocol, **keys)
    assert (found["lookups"], found["cache_bytes"]) == (lookups, cache_bytes)


def test_misses_begin_where_the_pages_outnumber_the_buffers():
    def misses(buffers):
        return totals("csn", transactions=40, spacing=1024, csn_buffers=buffers)["page_misses"]

    assert misses(41) == 0
    assert misses(39) > 950


@pytest.mark.parametrize(
    ("protocol", "subtransactions", "startup", "seconds"),
    [
        ("csn", 65, {"first_running_xacts": "9s"}, 1),
        ("known-xids", 64, {}, 1),
        ("known-xids", 64, {"first_running_xacts": "9s"}, 9),
        ("known-xids", 64, {"consistent_at": "20s"}, 20),
        ("known-xids", 65, {}, 61),
        ("known-xids", 65, {"transactions_end_at": "20s"}, 31),
    ],
)
def test_the_wait_at_startup(protocol, subtransactions, startup, seconds):
    found = totals(protocol, transactions=1, subtransactions=subtransactions, startup=startup)
    assert found["startup_wait_s"] == seconds


@pytest.mark.parametrize(
    ("protocol", "mended", "fault"),
    [
        ("csn-no-clog", "csn", "SeesCommitted"),
        ("csn-advance-first", "csn", "AllOrNothing"),
        ("known-xids-eager", "known-xids", "SeesNoLater"),
    ],
)
def test_a_fault_shows_in_a_timed_run_and_replays(protocol, mended, fault):
    keys = {"transactions": 8, "subtransactions": 65, "spacing": 100}
    found = {each["property"]: each["trace"] for each in run(protocol, **keys)["violations"]}
    assert fault in [each["property"] for each in sim.replay(found[fault]).violations]
    assert not run(mended, **keys)["violations"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("transaction: 4", "did you mean 'transactions'"),
        ("csn_buffers: 0", "at least 1"),
        ("subtransactions: 5000", "over the limit"),
        ("spacing: 100000000", "wrap around"),
        ("startup: {running_xacts_every: 1ms}", "running-xacts records"),
        ("protocols: [csn-radics]", "did you mean 'csn-radix'"),
        ("script: [a: LISTEN c]", "takes no script"),
    ],
)
def test_bad_input_names_its_line(cli, write, line, cause):
    ran = cli(write(f"model: csn\n{line}\n"))
    assert ran.status == 2 and "s.yaml:2:" in ran.err and cause in ran.err
