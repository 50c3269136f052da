"""What a real server's clients saw lies within what its log gives."""

import re
import time

import pytest

import sim
from sim.server import Cluster
from tests.paths import ROOT
from tests.server.servers import bin_dir
from tools.studies.log_fixture import EVERYTHING, Shop
from tools.studies.logs import COMPLETE, RECOMMENDED, SET_UPS, compare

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


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_the_recipe_settles_the_counts_and_ends_the_trace(shop, tmp_path):
    page = (ROOT / "docs/reference/logs.md").read_text()
    recipe = re.sub("--.*", "", re.search(r"(?s)```sql\n(.*?)```", page)[1]).split(";")[:-1]
    middle = next(index for index, each in enumerate(recipe) if "pg_sleep" in each)
    shop.start({"log_line_prefix": RECOMMENDED})  # or our own would override the recipe's
    clients = Shop(shop)
    idle, worker = clients.listen("jobs"), clients.listen("jobs")
    admin, writer = clients.connect(), clients.connect()

    def reload(statements, setting):
        for each in statements:
            admin.execute(each.encode())
        until(lambda: writer.execute("SHOW trace_notify").fetchone() == (setting,))

    def wakeups(listener):
        return len(re.findall(rf"\[{listener.info.backend_pid}\].*ProcessIncoming", shop.log()))

    reload(recipe[:middle], "on")
    until(lambda: worker.execute("SHOW trace_notify").fetchone() == ("on",))
    writer.execute("BEGIN; NOTIFY jobs; NOTIFY jobs; SAVEPOINT s; NOTIFY cache; ROLLBACK TO s; END")
    writer.execute("INSERT INTO jobs DEFAULT VALUES")
    reload(recipe[middle + 1 :], "off")
    time.sleep(1.1)
    before = wakeups(worker)
    writer.execute("NOTIFY jobs")
    until(lambda: wakeups(worker) > before)  # it has run no statement since the reset
    (tmp_path / "log").write_text(shop.log())
    imported = sim.import_logs(tmp_path / "log", tmp_path)
    assert imported.data["notifications"] == 2 and "notifications" not in imported.data["ranges"]
    assert f"in process {worker.info.backend_pid}." in imported.data["notes"][0]

    worker.execute("SELECT 1")
    before = wakeups(worker)
    writer.execute("NOTIFY jobs")
    worker.execute("SELECT 1")
    assert (wakeups(worker), wakeups(idle)) == (before, 0)
