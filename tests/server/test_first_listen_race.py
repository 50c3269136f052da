"""A first LISTEN can start beyond an entry whose transaction has yet to become visible."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest


def wait_for(connection, query):
    deadline = time.monotonic() + 30
    while not connection.execute(query).fetchone()[0]:
        assert time.monotonic() < deadline, query
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("tail_advances", "expected"), [(False, ["first", "second"]), (True, ["second"])]
)
def test_a_notification_committed_after_the_listen(cluster, tail_advances, expected):
    cluster.start({"synchronous_standby_names": "absent", "synchronous_commit": "local"})
    cluster.prepare()
    n, m, listener = cluster.connect(), cluster.connect(), cluster.connect()
    admin = cluster.connect(superuser=True)
    received = []
    listener.add_notify_handler(lambda notification: received.append(notification.payload))

    def rows():
        return listener.execute("SELECT count(*) FROM stand_in").fetchone()[0]

    before = rows()
    n.execute("SET synchronous_commit = on")
    n.execute("BEGIN; INSERT INTO stand_in DEFAULT VALUES; NOTIFY c, 'first'")
    with ThreadPoolExecutor(1) as pool:
        # The wait for the standby comes after AppendPage and before Commit.
        commit = pool.submit(n.execute, "COMMIT")
        try:
            wait_for(admin, "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
            if tail_advances:
                m.execute("SELECT pg_notification_queue_usage()")
            listener.execute("LISTEN c")
            assert rows() == before
        finally:
            admin.execute("SELECT pg_cancel_backend(%s)", [n.info.backend_pid])  # ends the wait
        assert commit.result().statusmessage == "COMMIT"
    assert rows() == before + 1

    # A later notification arrives either way, so the first is lost and not merely late.
    m.execute("NOTIFY c, 'second'")
    rows()
    assert received == expected
