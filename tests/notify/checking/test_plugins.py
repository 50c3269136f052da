"""No way of spelling a rule gets it a verdict that is not its own."""

import gc
import sys
import textwrap
import time
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import sim
from sim.core.check import violated

PLUGINS = Path(__file__).with_name("plugins")
HEAD = "from dataclasses import dataclass, replace\nimport sim\n"
TAIL = '\nMINE = replace(sim.protocol("pg19"), name="mine", {part}=Mine())\n'
pytestmark = pytest.mark.usefixtures("no_plugins")


@pytest.fixture
def plugin(write):
    def load(source, part="positions"):
        file = write(HEAD + textwrap.dedent(source) + TAIL.format(part=part), "mine.py")
        return sim.load_plugin(file)[0]

    return load


def checked(protocol, situation="steady", **bounds):
    bounds = {"entries": 2, "batch": 1} | bounds
    return sim.check(protocol, situations=situation, bounds=bounds, jobs=1).checks[0]


@pytest.mark.parametrize(
    ("file", "arguments", "fails"),
    [
        ("matched", "mine --situation steady --entries 2", "NoStranded"),
        ("laggards", "mine --situation steady --notifiers 1 --cleanup-delay 4", "NoLost"),
        ("flag_cleared_late", "mine --situation steady --fail-fast", "NoStranded"),
        ("reader_loops", "loops --situation after-read-error --baseline pg19", "NoStranded"),
        ("hold_tail_prose", "prose --situation full-newcomer --baseline pg18", "NoLost"),
    ],
)
def test_designs_that_lose_notifications(cli, file, arguments, fails):
    ran = cli("check", *arguments.split(), "--plugin", PLUGINS / f"{file}.py", "--json")
    (check,) = ran.json["checks"]
    assert ran.status == 1
    assert fails in check.get("regressions", violated(check))


SKIPS = """
    {prelude}
    class Mine(sim.IsAdvancing):
        def choose(self, m, interested, batch):
            return [s for s in super().choose(m, interested, batch) if not ({test})]
"""


@pytest.mark.parametrize(
    ("prelude", "test"),
    [
        ("", "getattr(s, 'p' + 'c') == 'TakeSnapshot'"),
        ("", "'TakeSnapshot' in repr(s)"),
        ("", "m.next_step(s) == 'TakeSnapshot'"),
        ("", "object.__getattribute__(s, 'pc') == 'TakeSnapshot'"),
        ("", "vars(m)['back' + 'ends'][s.name].pc == 'TakeSnapshot'"),
        ("import a_helper", "a_helper.will_see_it(s)"),
    ],
)
def test_a_read_is_seen_however_it_is_spelled(plugin, write, monkeypatch, prelude, test):
    helper = write("def will_see_it(s): return s.pc == 'TakeSnapshot'", "a_helper.py")
    monkeypatch.syspath_prepend(helper.parent)
    monkeypatch.delitem(sys.modules, "a_helper", raising=False)
    check = checked(plugin(SKIPS.format(prelude=prelude, test=test)))
    assert "NoStranded" in violated(check)
    assert "slot.pc" in check["hooks_use"]


def test_a_rule_that_reads_only_the_slot_is_reduced_as_its_base_is(plugin):
    check = checked(plugin(SKIPS.format(prelude="", test="s.pos < 0")))
    base = sim.check("pg19", situations="steady", bounds=check["bounds"], engine="machine", jobs=1)
    assert (check["states"], violated(check)) == (base.checks[0]["states"], [])


THIRD_READ = """
    from collections import defaultdict, deque
    @dataclass
    class Tally:
        reads: int = 0
    class Mine(sim.IsAdvancing):
        def begin_read(self, m, slot):
            {store}
            return super().begin_read(m, slot)
        def choose(self, m, interested, batch):
            chosen = super().choose(m, interested, batch)
            return [s for s in chosen if s.is_advancing or {count} < 2]
"""


@pytest.mark.parametrize(
    ("store", "count"),
    [
        ("m.owed_floor = getattr(m, 'owed_floor', 0) + 1", "getattr(m, 'owed_floor', 0)"),
        ("m.name = getattr(m, 'name', 0) + 1", "getattr(m, 'name', 0)"),
        ("vars(m).setdefault('t', Tally()).reads += 1", "getattr(m, 't', Tally()).reads"),
        ("m.__dict__.setdefault('q', deque()).append(slot)", "len(getattr(m, 'q', ()))"),
        ("slot.extra.setdefault('n', ([],))[0].append(1)", "len(s.extra.get('n', [[]])[0])"),
        ("vars(m).setdefault('d', defaultdict(int))[slot] += 1", "getattr(m, 'd', {}).get(s, 0)"),
        ("pass", "s.wakeups"),
    ],
)
def test_whatever_a_hook_keeps_or_counts_on_is_state(plugin, store, count):
    mine = plugin(THIRD_READ.format(store=store, count=count))
    check = checked(mine, entries=3, notifiers=1, cleanup_delay=4)
    assert {"NoLost", "NoStranded"} & {*violated(check)}


STORES = """
    {prelude}
    class Mine(sim.IsAdvancing):
        kept = []
        def begin_read(self, m, slot, default=[]):
            {statement}
            return super().begin_read(m, slot)
"""


@pytest.mark.parametrize(
    ("prelude", "statement", "named"),
    [
        ("READS = 0", "global READS; READS += 1", "the global READS"),
        ("SEEN = {'a': set()}", "SEEN['a'].add(slot.pos)", "the global SEEN"),
        ("SEEN = []", "globals()['SE' + 'EN'].append(1)", "the global SEEN"),
        ("", "self.last = slot.pos", "self.last"),
        ("", "self.kept.append(1)", "Mine.kept"),
        ("", "type(self).last = slot.pos", "Mine.last"),
        ("", "default.append(1)", "a default argument of begin_read"),
        ("import itertools; N = itertools.count()", "next(N)", "the global N"),
        ("import functools; f = functools.cache(lambda s: [])", "f(slot.name)", "the cache"),
        ("import random", "random.random()", "random"),
        ("import random", "random.Random().choice([1, 2])", "Random"),
        ("import time", "time.monotonic()", "monotonic"),
        ("", "m.commits = 0", "m.commits, which is the machine's own"),
        ("", "slot.cause = 'mine'", "slot.cause, which is the machine's own"),
        ("", "slot.limit = -1", "slot.limit, which the rest of BeginRead overwrites"),
        ("", "m.monitor.violations.clear()", "m.monitor"),
    ],
)
@pytest.mark.parametrize("search", [sim.check, sim.hunt])
def test_what_would_not_hold_is_refused_by_name(plugin, search, prelude, statement, named):
    with pytest.raises(sim.InputError, match=named):
        mine = plugin(STORES.format(prelude=prelude, statement=statement))
        search(mine, situations="steady", jobs=1)


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("m.reads = (each for each in ())", "m.reads holds a generator"),
        ("m.mine = m.listeners", "store a copy"),
        ("slot.done_pos = bytearray()", "bytearray in one of the machine's fields"),
    ],
)
def test_a_value_that_cannot_be_restored_is_refused(plugin, statement, named):
    with pytest.raises(sim.InputError, match=named):
        checked(plugin(STORES.format(prelude="", statement=statement)))


def test_a_plugin_may_import_a_library_whose_objects_raise_when_read(plugin):
    mine = plugin(STORES.format(prelude="from pydantic import BaseModel", statement="pass"))
    assert violated(checked(mine, entries=1)) == []


def test_logging_and_constants_are_no_state(plugin):
    prelude = "import logging, re; LOG = logging.getLogger('x'); TABLE = {'a': [re.compile('a')]}"
    mine = plugin(STORES.format(prelude=prelude, statement="LOG.error('%s', TABLE['a'][0])"))
    assert violated(checked(mine, entries=1)) == []


@pytest.mark.parametrize("change", ["slot.pos += 0", "slot.extra['n'] = slot.pos"])
def test_a_hook_that_the_checks_call_may_only_read(plugin, change):
    source = f"""
        class Mine(sim.IsAdvancing):
            def resume(self, m, slot):
                {change}
                return slot.pos
    """
    with pytest.raises(sim.InputError, match="may only read"):
        checked(plugin(source))


@pytest.mark.parametrize(
    ("base", "member", "cause"),
    [
        ("IsAdvancing", "def pass_ovr(self, slot, batch): ...", "did you mean pass_over"),
        ("IsAdvancing", "def PassOver(self, slot, batch): ...", "did you mean pass_over"),
        ("IsAdvancing", "def on_end_read(self, slot, cursor): ...", "did you mean end_read"),
        ("IsAdvancing", "def _choose(self, m, interested, batch): ...", "did you mean choose"),
        ("IsAdvancing", "def needs_waking(self, slot, batch): ...", "did you mean pass_over"),
        ("IsAdvancing", "def invariant(self, m): ...", "did you mean invariants"),
        ("IsAdvancing", "def send(self, m, target, cause): ...", "a hook of sim.Signals"),
        ("IsAdvancing", "def end_read(self, slot): ...", "must take .self, slot, cursor."),
        ("WakeupPending", "reset_on_register = True", "has no effect"),
        ("Internals", "has_commitlog = True", "did you mean has_commit_log"),
        ("Internals", "def notices(self, backend): ...", "has_latch"),
    ],
)
def test_what_would_never_take_effect_is_bad_input(plugin, base, member, cause):
    part = {"WakeupPending": "signals", "Internals": "internals"}.get(base, "positions")
    with pytest.raises(sim.InputError, match=cause):
        plugin(f"class Mine(sim.{base}):\n    {member}\n", part)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"staging": "count"}, "did you mean 'counted'"),
        ({"positions": sim.Direct}, "not the class Direct"),
        ({"signals": sim.Direct()}, "takes a sim.Signals"),
    ],
)
def test_a_misspelt_choice_is_bad_input(change, cause):
    with pytest.raises(sim.InputError, match=cause):
        checked(replace(sim.protocol("pg19"), name="mine", **change))


def test_a_replaced_method_of_a_bundled_class_is_bad_input(monkeypatch):
    monkeypatch.setattr(sim.IsAdvancing, "pass_over", lambda *_: False)
    with pytest.raises(sim.InputError, match="override it in a subclass"):
        checked(replace(sim.protocol("pg19"), name="mine"))


def test_any_hook_may_take_m_and_have_helpers(plugin):
    mine = plugin('''
        class Mine(sim.IsAdvancing):
            """Sleepers go to the head."""
            def pass_over(self, m, slot, batch):
                return self.pass_over_one(slot, m.head)
            def pass_over_one(self, slot, head):
                slot.pos = head
                return False
    ''')
    check = checked(mine)
    assert "NoLost" in violated(check)
    assert check["rule"] == "pg19 with positions=Mine. Sleepers go to the head."


def test_woken_is_asked_with_no_flag(plugin):
    source = "class Mine(sim.WakeupPending):\n    def woken(self, m, backend): return False\n"
    assert "NoStranded" in violated(checked(plugin(source, "signals"), entries=1))


def test_a_changed_protocol_does_not_pass_for_its_base():
    check = checked(replace(sim.protocol("watermark"), staging="none"), entries=1)
    assert (check["protocol"], check["rule"]) == (
        "watermark+changed",
        "watermark with staging=none.",
    )


def test_the_garbage_collector_s_callbacks_are_not_the_hook_s():
    @dataclass(frozen=True)
    class Litters(sim.IsAdvancing):
        def start(self, m, backend):
            assert [[] for _ in range(2 * gc.get_threshold()[0])]
            return super().start(m, backend)

    mine = replace(sim.protocol("pg19"), name="mine", positions=Litters())
    gc.callbacks.append(lambda *_: time.perf_counter())
    try:
        assert checked(mine, "joining", entries=1, notifiers=1)["states"]
    finally:
        gc.callbacks.pop()
