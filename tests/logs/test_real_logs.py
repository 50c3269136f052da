"""What a real server's clients saw lies within what its log gives."""

import pytest

from sim.server import Cluster
from tests.server.servers import bin_dir
from tools.studies.log_fixture import EVERYTHING, Shop
from tools.studies.logs import COMPLETE, SET_UPS, compare

QUICK = ("statements", "trace", "trace and durations", "cut parameters", "sampled transactions")


def cases(names, quick):
    return [each if each in quick else pytest.param(each, marks=pytest.mark.long) for each in names]


@pytest.fixture(scope="module")
def shop():
    with Cluster(bin_dir()) as cluster:
        cluster.start()
        Shop(cluster).create()
        yield cluster


@pytest.mark.parametrize("name", cases(SET_UPS, QUICK))
def test_the_truth_lies_within_the_ranges(name, shop, tmp_path):
    for each in compare(shop, SET_UPS[name], EVERYTHING, 45, tmp_path):
        assert all(figure.covered for figure in each.figures.values()), each
        assert "notifications" in each.ranges


@pytest.mark.parametrize(
    "name",
    cases(
        [name for name, each in SET_UPS.items() if each.shows],
        (COMPLETE, "statements and durations, verbose"),
    ),
)
def test_what_a_log_can_show_is_exact(name, shop, tmp_path):
    for each in compare(shop, SET_UPS[name], SET_UPS[name].shows, 40, tmp_path):
        assert all(figure.guess == figure.real > 8 for figure in each.figures.values()), each
        assert not (name == COMPLETE and each.ranges)
