"""Each of the oracle's checks fires on a real server that has been given a bug, and only then."""

import os
import struct
from itertools import count
from types import SimpleNamespace

import pytest

from sim.notify import faults
from sim.server.connection import Broken
from sim.server.stepping import binary, traces
from sim.server.stepping.schedule import PAGE
from sim.server.stepping.stepper import Stepper
from tests.server.builds import ILLEGAL, LOOP, RETURN_0
from tests.server.stepping.helpers import failures, play

OVERTAKING = "n NOTIFY a; n AppendPage; o NOTIFY a; o Commit; n Commit"
ABORTED = "n NOTIFY a; n AppendPage; n Abort; n MarkAborted; o NOTIFY a"
EARLY_READ = "o NOTIFY a; o SendSignal l; n NOTIFY a; n AppendPage; l EndRead"
UNHEARD = "n NOTIFY b 4100 34"
FIRST_LISTEN = "n NOTIFY a; n AppendPage; m Begin; m QueueUsage; m Truncate; j LISTEN a; j Commit"


def move_listener(run, position):
    """As a faulty notifier or reader might."""
    queue, session = run.stepper.queue, run.sessions["l"]
    at = queue._address + queue._read().find(session.key) + queue._pos_in_slot
    page, offset = divmod(position + run._origin, PAGE)
    os.pwrite(session.tracee._memory, struct.pack(queue._position.format, page, offset), at)


def test_a_backend_pauses_before_each_step_of_the_model(stepper):
    run = play(stepper, "n NOTIFY a")
    assert [(each["backend"], each["step"]) for each in run.steps] == [
        *(("n", step) for step in ("PreCommit", "TakeWriterLock", "AppendPage", "Commit")),
        *(("n", step) for step in ("ReleaseWriterLock", "ChooseTargets", "SendSignal")),
        ("n", "AdvanceTail"),
        *(("l", step) for step in ("Wake", "BeginRead", "TakeSnapshot", "ReadPage", "EndRead")),
    ]
    assert run.steps[-1]["state"]["slots"] == {"l": {"pos": 32 * PAGE}}
    assert run.clients.received["l"] == [1]


def test_a_sound_server_passes_the_schedules_that_catch_the_bugs(stepper):
    for text in (OVERTAKING, ABORTED, EARLY_READ, UNHEARD, FIRST_LISTEN):
        assert not failures(play(stepper, text))


@pytest.mark.parametrize(
    ("function", "code", "text", "name", "said"),
    [
        ("SendProcSignal", RETURN_0, "n NOTIFY a", "NoStranded", "only a later one brings it"),
        ("SendProcSignal", RETURN_0, UNHEARD, "NoTailPin", "stays at 34 pages"),
        ("LockSharedObject", RETURN_0, OVERTAKING, "CommitOrder", "against commit order"),
        ("XidInMVCCSnapshot", RETURN_0, EARLY_READ, "OnlyCommitted", "has not committed"),
        ("SimpleLruTruncate", ILLEGAL, FIRST_LISTEN, "NoCrash", "terminated by signal 4"),
        ("SimpleLruTruncate", LOOP, FIRST_LISTEN, "NoHang", "m runs on"),
        ("ProcReleaseLocks", RETURN_0, OVERTAKING, "NoHang", "o would wait for ever"),
    ],
    ids=["stranded", "pinned", "order", "uncommitted", "crash", "spin", "deadlock"],
)
def test_a_bug_in_the_code(stepper, sabotage, function, code, text, name, said):
    sabotage(function, code)
    found = failures(play(stepper, text, listening="" if text is FIRST_LISTEN else "a"))
    assert list(found) == [name] and said in found[name]


def test_an_error(stepper, sabotage):
    sabotage("LockSharedObject", b"", then=binary.RAISE)
    assert failures(play(stepper, "n NOTIFY a")) == {
        "NoError": "n gets ERROR: value out of range: overflow"
    }


def test_a_failed_assert(stepper, sabotage):
    some_text_for_each_argument = b"\x48\x89\xfe\x48\x89\xfa"
    sabotage("SimpleLruTruncate", some_text_for_each_argument, then="ExceptionalCondition")
    assert "TRAP: " in failures(play(stepper, FIRST_LISTEN, listening=""))["NoCrash"]


def test_a_duplicate(stepper):
    def forget_the_read(run, step):
        if step["step"] == "EndRead":
            move_listener(run, run.schedule.start)

    run = play(
        stepper, "n NOTIFY a; n SendSignal l; l EndRead; o NOTIFY a", watcher=forget_the_read
    )
    assert "notification 1 on 'a' a second time" in failures(run)["NoDuplicate"]


def skip_ahead_after(name):
    return lambda run, step: step["step"] == name and move_listener(run, step["state"]["head"])


def test_a_truncated_read(stepper):
    text = "n NOTIFY a; n SendSignal l; l TakeSnapshot; n Truncate"
    run = play(stepper, text, watcher=skip_ahead_after("TakeSnapshot"))
    assert list(failures(run)) == ["NoTruncatedRead"]


def test_the_first_listen_loss_is_told_from_any_other(stepper):
    run = play(stepper, FIRST_LISTEN, listening="")
    assert traces.trace_of(run, run.clients.violations["NoLost"])["fault"] == faults.FIRST_LISTEN
    run = play(stepper, "n NOTIFY a", watcher=skip_ahead_after("AppendPage"))
    assert "fault" not in traces.trace_of(run, run.clients.violations["NoLost"])


def test_a_loop_through_calls_that_begin_no_step_is_a_hang():
    """The build of `state-machine` has one. It stops so often that no wait for it runs out."""
    stops, seconds = count(), count()

    def attend():
        assert next(stops) < 5_000_000, "it is never given up"
        return True

    tracee = SimpleNamespace(asleep=lambda: False, cpu_seconds=lambda: next(seconds))
    session = SimpleNamespace(name="l", at=None, gone=False, tracee=tracee, attend=attend)
    with pytest.raises(Broken, match="l runs on"):
        Stepper(None).settle(session)


def test_backends_that_sleep_but_never_stop_sending_are_a_hang(monkeypatch):
    monkeypatch.setattr("sim.server.stepping.stepper.PATIENCE", 0.01)
    monkeypatch.setattr(Stepper, "_receive", lambda *_: True)
    with pytest.raises(Broken, match="never come to rest"):
        Stepper(None).settle()
