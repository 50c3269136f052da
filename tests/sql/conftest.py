import pytest

from sim.server import Cluster
from tests.server.servers import bin_dir


@pytest.fixture(scope="package")
def cluster():
    with Cluster(bin_dir()) as cluster:
        cluster.start()
        cluster.prepare()
        yield cluster
