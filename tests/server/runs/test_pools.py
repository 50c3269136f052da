"""The model's pool beside a real PgBouncer. No count here depends on the machine's speed."""

import pytest

from sim.core.registry import resolve
from sim.notify.timed.run import run_workload
from sim.server import pgbouncer, run_on_server, side_by_side
from tests.server.runs.test_workloads import workload

pytestmark = pytest.mark.skipif(not pgbouncer.program(), reason="needs PgBouncer")

SENDER = {"loop": "NOTIFY c", "transactions": 20}
ONE_ASKS = "\\if :client_id = 0\nLISTEN c;\n\\endif"
ONE_SENDS = "\\if :client_id = 1\nNOTIFY c;\n\\endif"


def both(cluster, sessions, **keys):
    scenario = workload(sessions, sensitivity=False, **keys)
    server = run_on_server(scenario, cluster)
    model = run_workload(scenario, resolve(server["protocol"]))
    assert server["violations"] == model["violations"] == []
    assert server["pools"] == model["pools"]
    for name, group in server["sessions"].items():
        assert group["deliveries"] == model["sessions"][name]["deliveries"], name
    assert "'s pool: backends" in side_by_side(server, model)
    return model["totals"]["deliveries"], model["pools"]["l"]


def pool(mode, size):
    return {"mode": mode, "size": size}


def test_a_transaction_pool_drops_what_its_idle_backend_sends(cluster):
    listeners = {"count": 5, "setup": "LISTEN c", "pool": pool("transaction", 3)}
    delivered, figures = both(cluster, {"l": listeners, "n": SENDER})
    assert (delivered, figures["dropped"], figures["listening"]) == (0, 20, 1)


def test_a_transaction_pool_passes_it_to_whoever_has_the_backend(cluster):
    group = {"count": 2, "setup": ONE_ASKS, "start": ONE_SENDS, "pool": pool("transaction", 1)}
    delivered, figures = both(cluster, {"l": group})
    assert (delivered, figures["misdelivered"], figures["dropped"]) == (1, 1, 0)


def test_notify_works_through_a_pool_that_is_smaller_than_its_group(cluster):
    loop = "BEGIN; NOTIFY c, ':client_id'; COMMIT"
    senders = {"count": 4, "loop": loop, "transactions": 5, "pool": pool("transaction", 1)}
    sessions = {"l": senders, "direct": {"setup": "LISTEN c"}}
    assert both(cluster, sessions, settings={"statement_timeout": "1min"})[0] == 20


def test_a_session_pool_serves_as_many_listeners_as_it_has_backends(cluster):
    listeners = {"count": 5, "setup": "LISTEN c", "pool": pool("session", 3)}
    delivered, figures = both(cluster, {"l": listeners, "n": {"start": "NOTIFY c"}}, duration="1s")
    assert (delivered, figures["waiting"], figures["listening"]) == (3, 2, 0)


def test_a_session_pool_resets_a_backend_for_its_next_client(cluster):
    start = "LISTEN c;\nNOTIFY c;\n\\q\nNOTIFY c, 'after';"
    delivered, figures = both(cluster, {"l": {"start": start, "pool": pool("session", 1)}})
    assert (delivered, figures["backends"]) == (1, 1)
