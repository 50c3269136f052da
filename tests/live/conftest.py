import os

import pytest
from psycopg.conninfo import make_conninfo

from sim.server import Cluster, pgbouncer
from tests.server import servers


@pytest.fixture(scope="package")
def cluster():
    with Cluster(servers.bin_dir()) as cluster:
        cluster.start()
        admin = cluster.connect(superuser=True)
        admin.execute("CREATE ROLE monitor LOGIN IN ROLE pg_monitor; CREATE ROLE nobody LOGIN")
        yield cluster


@pytest.fixture
def monitor(cluster):
    """The connection string of a role with only pg_monitor, to a server started afresh."""
    cluster.start()
    return make_conninfo(cluster.conninfo(superuser=True), user="monitor")


@pytest.fixture
def pool():
    if not pgbouncer.program():
        reason = "no PgBouncer: run tools/install-test-programs.sh"
        (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(reason)
    return pgbouncer.pgbouncer
