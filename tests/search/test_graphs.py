"""The spec and the step machine have the same state graph, and a difference would show."""

import shutil
from dataclasses import replace

import pytest

import sim
from sim.base.files import bundled
from sim.notify.mechanism import NOTIFY
from sim.search import graphs, tlc


def tiny(protocol, situation="steady", **bounds):
    return NOTIFY.tiny(NOTIFY.model(sim.protocol(protocol), situation, bounds))


@pytest.mark.parametrize(
    ("protocol", "situation"),
    [
        pytest.param("pg18", "steady", marks=pytest.mark.long),
        ("pg19", "joining"),
        pytest.param("alt1", "aborts", marks=pytest.mark.long),
        pytest.param("alt3", "databases", marks=pytest.mark.long),
        pytest.param("watermark", "read-error", marks=pytest.mark.long),
        pytest.param("hybrid", "relisten", marks=pytest.mark.long),
    ],
)
def test_graphs_are_equal(protocol, situation):
    found = graphs.compare(tiny(protocol, situation))
    assert found["equal"], found["difference"]
    assert found["transitions"] > found["states"] > 100


def test_graphs_are_equal_when_a_listener_asks_for_the_queue_usage():
    model = tiny("pg19", "full")
    found = graphs.compare(replace(model, bounds=model.bounds.but({"commands": 2})))
    assert found["equal"], found["difference"]


def test_one_changed_rule_in_the_machine_is_caught():
    model = tiny("alt1", notifiers=1)
    changed = replace(model, protocol=sim.derive("alt1", wake_by_pos=False))
    assert "ChooseTargets" in graphs.compare(model, changed)["difference"]


def test_one_changed_rule_in_the_spec_is_caught(monkeypatch, tmp_path):
    for folder in ("specs", "models/tlc"):
        shutil.copytree(bundled(folder), tmp_path / folder)
    module = tmp_path / "specs" / "DonePos.tla"
    rule = "!.donePos = cursor"
    assert rule in module.read_text()
    module.write_text(module.read_text().replace(rule, "!.donePos = @"))
    monkeypatch.setattr(tlc, "LIBRARY", (tmp_path / "specs", tmp_path / "models/tlc"))
    assert "EndRead" in graphs.compare(tiny("alt2", notifiers=1))["difference"]


def test_an_empty_exploration_is_not_equality():
    nothing = graphs.Graph({0}, set())
    assert "empty" in graphs.difference(nothing, nothing)
