"""Situations as data, the reduction, and what the defaults catch."""

from dataclasses import replace

import pytest

import sim
from sim.core.check import violated
from sim.notify.checking import reduction
from sim.notify.mechanism import NOTIFY
from sim.search.by_tlc import check_by_tlc
from sim.search.explore import explore
from tools.studies import deep_bounds, wrong_rules

SAME = ("states", "properties", "claims", "untested", "reached")


def model(protocol, situation, **bounds):
    return NOTIFY.model(sim.protocol(protocol), str(situation), bounds)


def rule(name):
    wrong_rules.rules(*wrong_rules.WRONG)
    return sim.protocol(name)


@pytest.mark.parametrize(
    ("protocol", "situation", "bounds"),
    [("direct", "steady", {"entries": 2}), ("pg18", "laggards", {"entries": 2})],
)
def test_both_engines_search_the_same_states(protocol, situation, bounds):
    tlc, machine = (each(model(protocol, situation, **bounds)) for each in (check_by_tlc, explore))
    assert {key: tlc[key] for key in SAME} == {key: machine[key] for key in SAME}


@pytest.mark.parametrize(
    ("protocol", "situation", "bounds"),
    [
        ("alt3", "steady", {"entries": 2}),
        ("out-of-order", "aborts", {"entries": 2}),
        ("pg19-landed", "joining", {"batch": 1}),
    ],
)
def test_the_reduction_changes_no_verdict(protocol, situation, bounds):
    reduced = model(protocol, situation, **bounds)
    few, every = explore(reduced), explore(replace(reduced, reduced=False))
    assert violated(few) == violated(every) != []
    assert few["untested"] == every["untested"]
    assert few["states"] < every["states"]


def test_a_rule_that_reads_local_state_turns_the_reduction_off_for_listeners():
    def reduced(name):
        steady = replace(model("pg19", "steady", entries=1), protocol=rule(name))
        assert reduction.reduced_sessions(steady) == []  # with no evidence
        seen = frozenset(explore(steady).get("hooks_use", ()))
        return reduction.reduced_sessions(replace(steady, seen=seen))

    assert reduced("stays-marked") == ["n1", "n2", "l1"]
    assert reduced("no-self-signal") == ["n1", "n2"]


def test_a_lone_newcomer_gets_a_tail_that_can_move():
    alone = model("pg19", "joining", listeners=0, entries=3)
    assert "NoLost" in violated(explore(alone, enough="NoLost".__eq__))


def test_unlisten_all_after_a_listen_of_the_same_transaction():
    assert "OnlyCommitted" in violated(explore(model("v31", "listen-order")))


def test_what_a_plugin_keeps_on_the_machine_is_part_of_the_state(write):
    plugin = """
        from dataclasses import replace
        import sim

        class Second(sim.IsAdvancing):
            def choose(self, m, interested, batch):
                m.calls = getattr(m, "calls", 0) + 1
                return super().choose(m, interested, batch) if m.calls != 2 else []

        SECOND = replace(sim.protocol("pg19"), name="second-call", positions=Second())
    """
    sim.load_plugin(write(plugin, "second.py"))
    assert violated(explore(model("second-call", "steady", entries=1))) == []
    assert "NoLost" in violated(explore(model("second-call", "steady", entries=2)))


@pytest.mark.parametrize(
    ("name", "situation", "fails"),
    [
        ("first-listener-only", "crowd", "NoLost"),
        ("no-self-signal", "peers", "NoLost"),
        ("caught-up-by-page", "pages", "NoLost"),
        ("start-in-any-database", "newcomers", "NoLost"),
        ("two-channels-at-most", "channels", "NoLost"),
        ("repeat-ends-the-list", "channels", "NoLost"),
        ("skips-second-listen", "aborted-listen", "NoLost"),
        ("listen-beats-unlisten", "mixed", "OnlyCommitted"),
        ("transactions-hold-nothing", "in-transaction", "NoTruncatedRead"),
        ("tail-never-moves", "laggards", "TailCatchesUp"),
    ],
)
def test_a_wrong_rule_is_caught(name, situation, fails):
    assert fails in violated(explore(NOTIFY.model(rule(name), situation, {}), enough=fails.__eq__))


def test_anything_catches_a_wrong_rule_that_needs_offsets():
    wrong = rule("moves-from-same-page")
    (check,) = sim.hunt(wrong, situations="anything", examples=200, fail_fast=True).checks
    assert sim.replay(check["counterexamples"]["NoLost"]).violations


def test_the_wrong_rules_cover_every_hook():
    tried = {
        hook for each in wrong_rules.rules(*wrong_rules.WRONG) for hook in wrong_rules.hooks(each)
    }
    for base in (sim.Positions, sim.Targets, sim.Laggards, sim.Signals):
        methods = {name for name, each in vars(base).items() if callable(each) and name[0] != "_"}
        assert {f"{base.__name__}.{name}" for name in methods - {"fields"}} <= tried


def test_what_could_not_have_failed_is_not_tested():
    one = explore(model("pg19", "steady", entries=1, channels=1))
    assert set(one["untested"]) == {
        *("NoTruncatedRead", "OnlyCommitted", "CommitOrder", "NoTailPin", "QueueRecovers"),
        "TailCatchesUp",
    }
    assert explore(model("pg19", "steady", entries=2))["untested"] == ["QueueRecovers"]


@pytest.mark.parametrize(
    "arguments",
    [
        "steady --listeners 0",
        "joining --commands 0",
        "relisten --commands 0",
        "read-error --listeners 0",
        "databases --notifiers 1",
        "full --entries 2",
        "crowd --listeners 1",
        "pages --page-size 1",
    ],
)
def test_bounds_that_leave_nothing_to_test_are_refused(cli, arguments):
    ran = cli("check", "pg19", "--situation", *arguments.split())
    assert ran.status == 2
    assert "would test nothing" in ran.err


def test_any_names_stay_text_in_tla(write):
    file = write(
        r"""
        bounds: {entries: 2}
        sessions:
          'TRUE': {count: 2, notify: ['a"b\', "größe"], database: "x ==== y"}
          Ünï code: {listening: 'a"b\', database: "x ==== y"}
        """
    )
    tlc, machine = (each(model("direct", file)) for each in (check_by_tlc, explore))
    assert {key: tlc[key] for key in SAME} == {key: machine[key] for key in SAME}
    trace = tlc["counterexamples"]["NoTruncatedRead"]
    assert trace["steps"][-1]["backend"] == "Ünï code"
    file.unlink()
    assert sim.replay(trace).violations


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "a mapping with the key `sessions`"),
        ("sessions:\n  n: {notify: a}\n  l: {listning: a}", ":3: unknown key 'listning'"),
        ("sessions:\n  n:\n    notify: a, b", ":3: notify: write several channels as a list"),
        ("sessions:\n  n: {notify: a, may: [crash]}", ":2: "),
        ("sessions:\n  n: {count: many}", ":2: sessions.n.count: expected notifiers"),
        ("sessions:\n  l: {listening: a, may: read-error}", "outlives a read-error only"),
        ("sessions: {n: {notify: a}}\nbounds:\n  entries: 0", ":3: entries must be from 1"),
        ("sessions: {n: {notify: a}, l: {listening: b}}", "nobody listens on a channel"),
        ("sessions: {n: {count: 1, notify: a}, n1: {listening: a}}", "the same name"),
    ],
)
def test_a_bad_file_gets_a_clear_error(cli, write, text, said):
    ran = cli("check", "pg19", "--situation", write(text))
    assert ran.status == 2
    assert said in ran.err


def test_the_search_of_any_number_of_notifications_ends_and_can_fail():
    bounds = {"notifiers": 1, "batch": 1, "cleanup_delay": 1, "max_pages": 2}
    assert "NoTruncatedRead" in violated(deep_bounds.measure("direct", "steady", bounds))
