"""The aio and csn specs under TLC, against their step machines, and through the commands."""

import json
from dataclasses import replace
from functools import cache

import pytest

import sim
from sim.core import manifest
from sim.core.mechanism import mechanisms, named
from sim.search import graphs, plain
from sim.search.by_tlc import check_by_tlc, counterexample, spec_of
from sim.search.tlc import run_tlc


def model(protocol, situation, **bounds):
    return manifest.model_of({"protocol": protocol, "situation": situation, "changes": bounds})


def expected(protocol, situation):
    rows = manifest.load()["models"]
    return next(r for r in rows if (r["protocol"], r["situation"]) == (protocol, situation))


def failing(row):
    return {name for name, verdict in row["properties"].items() if verdict != "holds"}


@pytest.mark.parametrize("name", ["aio", "csn"])
def test_exactly_the_broken_designs_fail(name):
    mechanism = named(name)
    rows = manifest.known(mechanism)
    for protocol in mechanism.protocols:
        fails = any(failing(row) for row in rows if row["protocol"] == protocol.name)
        assert fails == protocol.rule.startswith("Broken"), protocol.name
    assert set().union(*map(failing, rows)) == set(mechanism.properties)
    assert {step for row in rows for step in row["reached"]} == set(
        manifest.model_of(rows[0]).machine().SOURCE
    )


@pytest.mark.parametrize(
    ("protocol", "situation", "fault"),
    [
        ("idle-mask", "overflow", None),
        pytest.param("round-robin", "fanout", None, marks=pytest.mark.long),
        ("idle-mask-no-fallback", "overflow", "ExactlyOnce"),
        pytest.param("known-xids", "startup", None, marks=pytest.mark.long),
        ("csn", "replay", None),
        pytest.param("csn-radix", "mixed", None, marks=pytest.mark.long),
        ("csn-no-clog", "startup", "SeesCommitted"),
        pytest.param("csn-late-clog", "mixed", "SeesNoLater", marks=pytest.mark.long),
        pytest.param("known-xids-eager", "mixed", "SeesNoLater", marks=pytest.mark.long),
    ],
)
def test_plain_tlc_gives_the_expected_verdict(protocol, situation, fault):
    each, row = model(protocol, situation), expected(protocol, situation)
    root, config = plain.model_files(each).values()
    result = run_tlc(root, config, library=spec_of(each).library)
    if fault is None:
        assert (result.exhausted, result.failures, failing(row)) == (True, [], set())
        assert result.states == row["states"]
    else:
        states = result.found()[fault]
        assert len(states) - 1 == row["trace_steps"][fault]
        assert counterexample(each, spec_of(each), states, fault)


NUMBERS = graphs.Numbering()
#: Between them, every step, and every rule of the protocols that hold.
TINY = {
    "idle-mask": ("fanout", {}),
    "round-robin:reset=before-wait,overflow=all": ("overflow", {"ios": 2, "ring": 2}),
    "known-xids": ("mixed", {"checks": 1}),
    "csn-cache4": ("startup", {"xids": 2}),
    "csn-radix:advance=first,clog=at-check": ("startup", {"xids": 2}),
}


@cache
def spec_graph(protocol):
    situation, bounds = TINY[protocol]
    return graphs.spec_graph(model(protocol, situation, **bounds), NUMBERS)


def machine_graph(protocol, change="", **other):
    situation, bounds = TINY[protocol]
    changed = protocol + (("," if ":" in protocol else ":") + change if change else "")
    return graphs.machine_graph(model(changed, situation, **bounds | other), NUMBERS)


@pytest.mark.parametrize(
    ("protocol", "change", "bounds", "step"),
    [
        pytest.param("idle-mask", "", {"fanout": 1}, "Consume", marks=pytest.mark.long),
        ("round-robin:reset=before-wait,overflow=all", "overflow=rest", {}, "Submit"),
        pytest.param("known-xids", "overflowed=start", {}, "RunningXacts", marks=pytest.mark.long),
        ("csn-cache4", "cache=radix", {}, "Check"),
        pytest.param(
            "csn-radix:advance=first,clog=at-check",
            "clog=never",
            {},
            "Check",
            marks=pytest.mark.long,
        ),
    ],
)
def test_spec_and_machine_have_one_graph_until_a_rule_changes(protocol, change, bounds, step):
    spec = spec_graph(protocol)
    assert len(spec.states) > 50
    assert graphs.difference(spec, machine_graph(protocol)) == ""
    assert step in graphs.difference(spec, machine_graph(protocol, change, **bounds))


def test_a_counterexample_is_saved_and_replays(cli, tmp_path):
    arguments = ("idle-mask-early-reset", "--situation", "overflow", "--json", "--out", tmp_path)
    ran = cli("check", *arguments)
    assert ran.status == 1
    (check,) = ran.json["checks"]
    row = expected("idle-mask-early-reset", "overflow")
    assert all(check[key] == row[key] for key in ("bounds", "states", "properties", "reached"))
    steps = check["counterexamples"]["NoStranded"]["steps"]
    assert [each["step"] for each in steps[-3:]] == ["SetLatch", "ResetLatch", "WaitLatch"]

    (file,) = (tmp_path / "traces").iterdir()
    again = cli("replay", file, "--out", tmp_path / "forms")
    assert again.status == 1 and "I/O 2 is" in again.out
    assert max(map(len, again.out.splitlines())) <= 72
    assert {each.suffix for each in (tmp_path / "forms").iterdir()} == {".json", ".txt", ".svg"}
    mended = cli("replay", file, "--protocol", "idle-mask")
    assert mended.status == 0 and "departs from idle-mask-early-reset" in mended.out
    assert cli("replay", file, "--protocol", "pg19").status == 2


def test_a_subtransaction_shows_without_its_parent_if_the_lsn_moves_first():
    (check,) = sim.check("csn-advance-first", situations="replay", bounds={"xids": 2}).checks
    assert failing(check) == {"NoOrphan", "AllOrNothing"}
    trace = check["counterexamples"]["NoOrphan"]
    names = [each["step"] for each in trace["steps"]]
    assert names.index("AdvanceLatest") < names.index("SetCsnPage")
    assert sim.replay(trace).violations
    assert not sim.replay(trace, protocol="csn").violations


def test_a_worker_that_spins_for_ever_does_not_pass(tmp_path):
    each = model("idle-mask", "overflow", backends=1, ios=1)
    specs, models = spec_of(each).library
    text = (specs / "IoWorkers.tla").read_text()
    (tmp_path / "IoWorkers.tla").write_text(text.replace("latch \\ {w}", "latch"))
    spec = replace(spec_of(each), library=[tmp_path, models])
    check = check_by_tlc(replace(each, mechanism=replace(each.mechanism, spec=lambda _: spec)))
    assert "for ever" in check["no_verdict"] and "holds" not in check["properties"].values()


def test_a_time_limit_is_no_verdict(cli):
    ran = cli("check", "csn", "--situation", "mixed", "--xids", 9, "--time-limit", 0.3, "--json")
    assert ran.status == 3
    assert set(ran.json["checks"][0]["properties"].values()) == {"inconclusive"}


@cache
def hunted(protocol, situation):
    return sim.hunt(protocol, situations=situation, examples=150, jobs=1).checks[0]


@pytest.mark.parametrize(
    ("protocol", "situation", "fault"),
    [
        ("idle-mask", "overflow", None),
        ("idle-mask:overflow=all", "overflow", "ExactlyOnce"),
        ("csn-cache4", "mixed", None),
        ("csn-no-clog", "startup", "SeesCommitted"),
    ],
)
def test_hunt(protocol, situation, fault):
    check = hunted(protocol, situation)
    assert "holds" not in check["properties"].values()
    if fault:
        assert fault in [
            v["property"] for v in sim.replay(check["counterexamples"][fault]).violations
        ]
    else:
        assert not check["counterexamples"] and check["schedules"] == 150


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"model": "aoi"}, "unknown model"),
        ({"model": ["csn"]}, "unknown model"),
        ({"protocol": "pg19"}, "unknown csn protocol"),
        ({"bounds": {"xids": 0}}, "xids must be from 1"),
        ({"bounds": None}, "bounds"),
        ({"steps": []}, "steps"),
        ({"steps": [{"backend": "reader", "step": "Check", "arg": 1}]}, "cannot happen"),
        ({"steps": [{"backend": "nobody", "step": "Commit"}]}, "cannot happen"),
        ({"complete": False}, "excerpt"),
    ],
)
def test_a_damaged_trace_is_bad_input(cli, write, damage, cause):
    trace = hunted("csn-no-clog", "startup")["counterexamples"]["SeesCommitted"]
    ran = cli("replay", write(json.dumps(trace | damage), "t.json"))
    assert ran.status == 2 and cause in ran.err and "t.json" in ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("idle-msk", "did you mean 'idle-mask'"),
        ("csn --situation steady", "unknown csn situation"),
        ("pg19 --situation fanout", "unknown situation"),
        ("csn --ring 4", "unknown csn bound"),
        ("pg19 --xids 2", "unknown bound"),
        ("idle-mask --ring 1", "ring must be from 2"),
        ("csn:advance=never", "unknown value of advance"),
        ("csn:advanse=first", "did you mean 'advance'"),
        ("csn:advance", "cannot read"),
    ],
)
def test_bad_arguments(cli, arguments, cause):
    ran = cli("check", *arguments.split())
    assert ran.status == 2 and cause in ran.err


def test_list_shows_the_protocols(cli):
    found = cli("list", "--json").json
    for section in ("situations", "properties"):
        assert {each["model"] for each in found[section]} == {"notify", "aio", "csn", "worker"}
    listed = {each["name"]: each["model"] for each in found["protocols"]}
    for name, mechanism in mechanisms().items():
        assert {listed[protocol.name] for protocol in mechanism.protocols} == {name}


@pytest.mark.parametrize(
    ("protocol", "situation"), [("idle-mask-early-reset", "fanout"), ("csn-no-clog", "mixed")]
)
def test_a_search_of_the_machine_finds_what_tlc_does(protocol, situation):
    (check,) = sim.check(protocol, situations=situation, engine="machine").checks
    row = expected(protocol, situation)
    assert (check["states"], check["properties"]) == (row["states"], row["properties"])
    assert {n: len(t["steps"]) for n, t in check["counterexamples"].items()} == row["trace_steps"]


def test_any_mechanism_s_protocol_can_be_derived():
    assert sim.derive("idle-mask", overflow="all").spec == "idle-mask:overflow=all"
