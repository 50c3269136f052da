"""What a real server logs, imported and replayed, is what its clients saw."""

import pytest

from sim.server import Cluster
from tools.studies.log_fixture import Shop
from tools.studies.logs import SET_UPS, compare


@pytest.fixture(scope="module")
def shop(bin_dir):
    with Cluster(bin_dir) as cluster:
        cluster.start()
        Shop(cluster).create()
        yield cluster


@pytest.mark.parametrize("name", SET_UPS)
def test_notifications_and_deliveries_are_exact(name, shop, tmp_path):
    for each in compare(shop, SET_UPS[name], 36, tmp_path):
        for key in ("notifications", "deliveries"):
            assert each["replayed"][key] == each["real"][key] > 20, each["log"].suffix
