import pytest

import sim
from sim.core import manifest
from sim.notify.checking.situations import SITUATIONS
from tests.marks import long_unless

MANIFEST = manifest.load()
TLC_STEPS = {manifest.key(row): row["trace_steps"] for row in MANIFEST["models"]}
FAULTS = [
    (row["protocol"], row["situation"], name)
    for row in MANIFEST["known_faults"]
    for name in row["fails"]
]


@pytest.mark.parametrize(
    ("protocol", "situation", "name"),
    long_unless(lambda each: each[0] in ("direct", "pg18", "alt1-v20"), FAULTS),
)
def test_each_known_fault_is_found_and_shrunk(counterexample, protocol, situation, name):
    trace = counterexample(protocol, situation, name)
    assert name in [each["property"] for each in sim.replay(trace).violations]
    assert len(trace["steps"]) <= 2 * TLC_STEPS[f"{protocol}/{situation}"][name]


def test_finding_nothing_is_not_holds_and_needs_no_java(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    ran = cli("hunt", "pg19", "--situation", "steady", "--examples", 150, "--json")
    (check,) = ran.json["checks"]
    assert ran.status == 0
    assert set(check["properties"].values()) == {"inconclusive"}
    assert check["schedules"] == 150
    assert list(tmp_path.iterdir()) == []


def test_the_seed_decides_the_result():
    def run(seed):
        return sim.hunt(
            "out-of-order", situations="steady", seed=seed, examples=60, fail_fast=True
        ).data

    assert run(3) == run(3) != run(4)


def test_watermark_survives_every_situation():
    result = sim.hunt("watermark", examples=60, jobs=1)
    assert [check["counterexamples"] for check in result.checks] == [{}] * len(SITUATIONS)
    assert result.checks[0]["situation"] == "anything"
