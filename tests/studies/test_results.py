"""results/ must be what today's code gives. Each failure names the part to remake."""

import csv
import json
import re
from dataclasses import fields
from statistics import fmean

import sim
from sim.base.text import number
from sim.notify.timed import figures
from tests.paths import ROOT
from tools.studies import calibration, overlap, race, wakeups
from tools.studies import results as command

RESULTS = ROOT / "results"


def read(name):
    return (RESULTS / name).read_text(encoding="utf-8")


def stale(part):
    return f"results/ is stale: run `python -m tools.studies results {part}`"


def test_wakeups_are_current():
    rows = list(csv.DictReader(read("wakeups.csv").splitlines()))
    assert read("wakeups.md") == wakeups.page(rows), stale("wakeups")
    for run in wakeups.simulate(wakeups.PICTURED, idle=100, notifiers=8):
        assert wakeups.row(run) in rows, stale("wakeups")


def test_calibration_is_current():
    rows = json.loads(read("calibration.json"))["figures"]
    assert read("calibration.md") == calibration.page(sim.Accuracy(rows)), stale("calibration")
    saved = {
        figures.Figure(**{each.name: row[each.name] for each in fields(figures.Figure)}): row
        for row in rows
    }
    assert set(figures.figures()) <= set(saved), stale("calibration")
    # Of each benchmark on each machine the smallest figure, and one with many listeners.
    by_size = sorted(saved, key=lambda figure: -figure.x)
    sample = [*{(saved[f]["scenario"], f.machine): f for f in by_size}.values()]
    sample.append(next(f for f in by_size if (f.machine, f.protocol) == ("linux-2core", "pg18")))
    for figure in sample:
        simulated = round(figures.simulate(figure), 4)
        assert simulated == saved[figure]["simulated"], stale("calibration")


def test_the_studies_fail_when_their_claims_do():
    rows = list(csv.DictReader(read("wakeups.csv").splitlines()))
    assert wakeups.as_claimed(rows)
    assert not wakeups.as_claimed([each | {"wakeups": "1"} for each in rows])
    figures = json.loads(read("calibration.json"))["figures"]
    assert calibration.as_claimed(figures)
    assert not calibration.as_claimed([each | {"error": -0.2} for each in figures])


def test_the_race_still_happens_and_looks_as_saved():
    trace = json.loads(read("truncation-race.json"))
    replayed = sim.replay(trace)
    assert "NoTruncatedRead" in [each["property"] for each in replayed.violations]
    assert replayed.trace["steps"] == trace["steps"], stale("race")
    for name, content in race.forms(trace).items():
        assert read(name) == content, stale("race")


def test_the_index_links_every_page_and_names_every_part():
    index = read("README.md")
    linked = set(re.findall(r"\]\(([\w.-]+)\)", index))
    assert {page.name for page in RESULTS.glob("*.md")} - linked == {"README.md"}
    assert [name for name in linked if not (RESULTS / name).exists()] == []
    assert all(f"`{part}`" in index for part in (*command.DEFAULT, *command.ON_REQUEST))


def test_the_command_goes_on_after_a_failure_and_reports_it(monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("TLA2TOOLS_JAR", str(tmp_path / "missing.jar"))
    assert command.main(["race", "hybrid-cases", "--results", str(tmp_path)]) == 3
    said = capsys.readouterr().out
    assert "race: FAILED" in said and "hybrid-cases: FAILED" in said


def test_overlap_is_current_and_near_a_build_that_no_fit_has_seen():
    point = overlap.Point("direct", "no flush", 1000, 8)
    real = [each.wakeups for at, each in overlap.read(RESULTS / "overlap.csv") if at == point]
    simulated = overlap.simulate(point).wakeups
    assert overlap.close(simulated, fmean(real)) and not overlap.close(simulated / 3, fmean(real))
    assert f"{max(real):.1f}) / {number(round(simulated, 1))} " in read("overlap.md"), "stale"
