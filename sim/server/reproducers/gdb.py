"""A schedule as a gdb script: the breakpoints and psql commands, in order."""

from __future__ import annotations

from sim.core.trace import Step, Symptom
from sim.notify.machine import steps
from sim.server.reproducers import shell
from sim.server.stepping import binary, points
from sim.server.stepping.schedule import READS, Schedule, doomed

_LOCK = "LWLockAcquire if $rdi == *(long *) &MainLWLockArray + {} * 128"
_QUEUE_LOCK = _LOCK.format(binary.QUEUE_LOCK // 128)
_EXCLUSIVE, _SHARED = f"{_QUEUE_LOCK} && !($rsi & 1)", f"{_QUEUE_LOCK} && $rsi & 1"
#: By the step that comes next.
_BREAKPOINTS = {
    steps.REGISTER: _EXCLUSIVE,
    steps.STAGE_LISTEN: binary.STAGING[0],
    steps.TAKE_WRITER_LOCK: "LockSharedObject",
    steps.APPEND_PAGE: _EXCLUSIVE,
    "Check": "PreCommit_CheckForSerializationFailure",
    steps.COMMIT: "ProcArrayEndTransaction",
    steps.ABORT: "AtAbort_Notify",
    steps.MARK_ABORTED: "ProcArrayEndTransaction",
    steps.RELEASE_WRITER_LOCK: "ProcReleaseLocks",
    steps.APPLY_LISTENS: "AtCommit_Notify",
    steps.APPEND_COMMITTED: _EXCLUSIVE,
    steps.CHOOSE_TARGETS: _EXCLUSIVE,
    steps.SEND_SIGNAL: "SendProcSignal",
    steps.ADVANCE_TAIL: _LOCK.format(binary.TAIL_LOCK // 128),
    steps.TRUNCATE: "SimpleLruTruncate",
    steps.WAKE: "ProcessNotifyInterrupt",
    "WakeAgain": "AtCommit_Notify",
    steps.BEGIN_READ: _SHARED,
    steps.TAKE_SNAPSHOT: "GetLatestSnapshot",
    steps.READ_PAGE: "SimpleLruReadPage_ReadOnly if !$slru || $rdi == $slru",
    steps.END_READ: _SHARED,
    points.EXTRA: _QUEUE_LOCK,
}
_PREAMBLE = f"""\
set pagination off
set confirm off
set auto-solib-add off
set print inferior-events off
set suppress-cli-notifications on
handle all nostop noprint pass
set $slru = 0

# Backends run one at a time. "advance_to N STEP" runs backend N until it is about to take STEP, or
# would wait. The signal only sets its latch, so that an idle one comes round to waiting again.
define advance_to
  inferior $arg0
  if $_thread
    stepi
    before_$arg1
    break *WaitEventSetWait
    signal SIGUSR1
    if $_thread && !$slru
      set $slru = $pc == &SimpleLruReadPage_ReadOnly ? $rdi : 0
    end
    delete
  end
end
define take_statement
  inferior $arg0
  if $_thread
    tbreak *raw_parser
    continue
  end
end
define raise_error
  inferior $arg0
  if $_thread && $pc != &WaitEventSetWait
    set $pc = &{binary.RAISE}
  end
end
define before_Idle
end"""


def script(title: str, schedule: Schedule, symptom: Symptom) -> str | None:
    schedule, sessions = shell.renamed(schedule)
    symptom = symptom | {"victim": sessions[symptom["victim"]]}
    if not (said := shell.verdict(symptom, schedule)):
        return None
    names = [each["name"] for each in schedule.backends]
    body, stops = _steps(schedule)
    more = "It needs x86-64, and gdb 12 or later with the right to attach to the backends."
    how = "PGHOST=... PGUSER=... gdb -batch -x THIS_FILE"
    heading = shell.heading(title, how, shell.settings_for(schedule), said, more)
    lines = [f"# {each}".rstrip() for each in heading]
    lines += ["", _PREAMBLE]
    for stop in (each for each in _BREAKPOINTS if each in stops):
        lines += [f"define before_{stop}", f"  break *{_BREAKPOINTS[stop]}", "end"]
    lines += ["", f"shell mkdir -p {shell.FOLDER}", f"cd {shell.FOLDER}"]
    # A session's first LISTEN may take locks to attach to shared tables.
    pid = r"SELECT 'attach ' || pg_backend_pid() \g {}.gdb"
    warm = [shell.tell("run", n, f"LISTEN warm; UNLISTEN warm; {pid.format(n)}") for n in names]
    lines += [f"shell {each}" for each in (*shell.opening(schedule), *warm)]
    for number, name in enumerate(names, 1):
        lines += ["add-inferior", f"inferior {number}"] if number > 1 else []
        lines += [f"source {name}.gdb", f"set ${name}_ = {number}"]
    lines += ["set logging redirect on", "set logging enabled on", "", *body, ""]
    if symptom["property"] == "OnlyCommitted":  # it must speak before the others go on
        victim = symptom["victim"]
        lines += [f"detach inferiors ${victim}_", f"shell sh close {victim}"]
    lines.append(f"detach inferiors 1-{len(names)}")
    lines += [f"shell {each}" for each in shell.closing(schedule, symptom, said)]
    return "\n".join([*lines, ""])


def _steps(schedule: Schedule) -> tuple[list[str], set[str]]:
    moves = [each for each in schedule.moves if each["backend"]]
    messages = iter(shell.messages(m for m in moves if m["step"] in steps.STATEMENTS))
    lines, stops, aborts = [], set(), dict[str, bool]()
    for index, move in enumerate(moves):
        name, step = move["backend"], move["step"]
        lines.append(f"shell echo {index + 1}: {name} {step}")
        if step in steps.STATEMENTS:
            aborts[name] = doomed(moves, index)
            lines.append(f"shell {shell.tell('send', name, next(messages))}")
        if step == steps.DISCONNECT:
            lines += [f"inferior ${name}_", "continue"]
            continue
        if step in steps.STATEMENTS:
            lines.append(f"take_statement ${name}_")
        elif move.get("injected"):
            lines.append(f"raise_error ${name}_")
        stop = _stop(move, aborts.get(name, False))
        stops.add(stop)
        lines.append(f"advance_to ${name}_ {stop}")
    return lines, stops


def _stop(move: Step, aborts: bool) -> str:
    following = points.point_of(move["next"])
    if following == steps.COMMIT and aborts:
        return "Check"  # once the commit record is written, an error would be a PANIC
    if following == steps.WAKE and move["step"] in READS and not move.get("injected"):
        return "WakeAgain"
    return following if following in _BREAKPOINTS else steps.IDLE
