"""What the psql and gdb reproducers share: psql sessions run from a shell, and the verdict."""

from __future__ import annotations

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count
from string import ascii_lowercase
from typing import NamedTuple

from sim.base.text import printable
from sim.core.trace import Arguments, Backend, Step, Symptom
from sim.notify.machine import steps
from sim.server.stepping import sql
from sim.server.stepping.schedule import REAL, Schedule

FOLDER = "race.tmp"
PSQL = "psql -X -f THIS_FILE"
#: Each session is a psql that reads a named pipe. Opened both ways, a pipe never ends or blocks.
_HELPERS = {
    "open": "rm -f $1 $1.ok $1.done; mkfifo $1; exec 3<>$1; (LC_ALL=C PGAPPNAME=$1 psql -XAtq "
    '${2:+-d "$2"} <&3 >>$1.out 2>&1; touch $1.done) >/dev/null 2>&1 &',
    "send": r'printf "%s\n" "$2" "\! touch $1.ok" 1<>$1',
    "await": "until [ -e $1.done ] || rm $1.ok 2>/dev/null; do sleep 0.02; done",
    "run": 'sh send "$@"; sh await $1',
    "close": r'sh send $1 "; \q"; until [ -e $1.done ]; do sleep 0.02; done',
    "got": r"""sed -n "s/^Async.* payload .\([0-9]*\).*/\1/p" $1.out | xargs""",
}
#: Only a transaction that has written WAL waits for the standby.
_WAIT = r"SET LOCAL synchronous_commit = on\; CREATE TEMP TABLE written () ON COMMIT DROP"
_PLAIN = re.compile(r"[a-z][0-9]{0,3}")


class Verdict(NamedTuple):
    sound: str
    faulty: str
    #: A shell command that succeeds if the fault has shown.
    test: str


def renamed(schedule: Schedule) -> tuple[Schedule, dict[str, str]]:
    """With names that need no quoting in SQL, the shell or gdb, and the sessions' new names."""
    named: list[Arguments] = [
        *schedule.moves,
        *(m["undone"] for m in schedule.moves if "undone" in m),
    ]
    used = [c for each in schedule.backends for c in each["channels"]]
    used += [c for each in named for c in (*each.get("listen", ()), *each.get("unlisten", ()))]
    used += [c for each in named for c, _ in each.get("notify", ())]
    channel = _plain(used, (f"{c}{n or ''}" for n in count() for c in ascii_lowercase)) | {"": ""}
    session = _plain((each["name"] for each in schedule.backends), (f"s{n}" for n in count(1)))
    databases = list(dict.fromkeys(each["database"] for each in schedule.backends))

    def arguments(old: Arguments) -> Arguments:
        return Arguments(
            listen=[channel[c] for c in old.get("listen", ())],
            unlisten=[channel[c] for c in old.get("unlisten", ())],
            notify=[[channel[c], size] for c, size in old.get("notify", ())],
            actions=[[verb, channel.get(c, "p")] for verb, c in old.get("actions", ())],
        )

    def move(old: Step) -> Step:
        new: Step = {**old, **arguments(old), "backend": session.get(old["backend"], "")}
        if "target" in old:
            new["target"] = session.get(old["target"], "")
        if old.get("undone"):
            new["undone"] = arguments(old["undone"])
        return new

    backends: list[Backend] = [
        {
            "name": session[each["name"]],
            # The first is the one that psql connects to.
            "database": f"race{n + 1}" if (n := databases.index(each["database"])) else "",
            "channels": [channel[c] for c in each["channels"]],
        }
        for each in schedule.backends
    ]
    plain = replace(schedule, backends=backends, moves=[move(each) for each in schedule.moves])
    return plain, session


def is_plain(name: str) -> bool:
    return bool(_PLAIN.fullmatch(name))


def _plain(names: Iterable[str], spare: Iterator[str]) -> dict[str, str]:
    known = dict.fromkeys(names)
    free = (each for each in spare if each not in known)
    return {name: name if _PLAIN.fullmatch(name) else next(free) for name in known}


def verdict(symptom: Symptom, schedule: Schedule) -> Verdict | None:
    """None for a failure that a script cannot tell from a sound run."""
    name, victim = symptom["property"], symptom["victim"]
    got, out = " ".join(map(str, symptom["received"])), f"{victim}.out"
    if name in ("NoLost", "NoStranded"):
        what = f"notification {symptom['missing']}"
        test = f"! sh got {victim} | grep -qw {symptom['missing']}"
        return Verdict(f"{victim} receives {what}", f"{victim} does not receive {what}", test)
    if name in _SOUND_ORDER:
        test = f'sh got {victim} | grep -qw "^{got}"' if got else f"grep -q ^Async {out}"
        return Verdict(
            f"{victim} {_SOUND_ORDER[name]}", f"{victim} receives {got or 'a stray one'}", test
        )
    if name == "NoTailPin":
        test = f"[ $(sed -n s/^pages=//p {out}) -ge {symptom['pages']} ]"
        faulty = f"{victim} sleeps, and holds the tail {symptom['pages']} or more pages back"
        return Verdict(f"the queue ends up under {symptom['pages']} pages long", faulty, test)
    if name == "QueueRecovers":
        test = f"[ $(grep -c 'too many notifications' {out}) -ge {symptom['refusals']} ]"
        return Verdict("the last NOTIFY succeeds", "the last NOTIFY is refused as full", test)
    if name in ("NoTruncatedRead", "NoError", "NoCrash"):
        test = _errors(schedule)
        return Verdict("nobody gets an unprovoked error", "a session gets an error", test)
    return None


def _errors(schedule: Schedule, wanted: str = "ERROR|FATAL|PANIC|server closed") -> str:
    """A test for any but those that the script provokes."""
    files = " ".join(f"{each['name']}.out" for each in schedule.backends)
    provoked = "range: overflow" + "|too many notif" * (schedule.max_pages != REAL.max_pages)
    return f"grep -Ev '{provoked}' {files} | grep -Eq '{wanted}'"


_SOUND_ORDER = {
    "NoDuplicate": "receives nothing twice",
    "CommitOrder": "receives notifications in the order of their commits",
    "OnlyCommitted": "receives only what has committed, on its own channels",
}


def settings_for(schedule: Schedule) -> dict[str, int]:
    limited = schedule.max_pages != REAL.max_pages
    return {"max_notify_queue_pages": schedule.max_pages} if limited else {}


def heading(
    title: str, how: str, settings: Mapping[str, int], said: Verdict, more: str = ""
) -> list[str]:
    """The opening comment, without comment marks."""
    setting = "".join(f", with {name} = {value}" for name, value in settings.items())
    paragraphs = [
        f"{printable(title)}. Exported by notifysim.",
        f"Use a scratch server that has just been started{setting}. Nobody else may listen or "
        f"notify. Connect as a superuser, with psql on the PATH. Each session's output is left "
        f"in {FOLDER}/. {more}",
    ]
    lines = [line for each in paragraphs for line in (*textwrap.wrap(each, 76), "")]
    return [
        *lines,
        f"    {how}",
        "",
        *textwrap.wrap(f"The bug: {printable(said.faulty)}.", 76),
        f"On a sound server {said.sound}.",
    ]


def psql_opening(comment: Sequence[str]) -> list[str]:
    """The sessions' own psql will connect as the one that runs the file has."""
    variables = {"PGHOST": "HOST", "PGPORT": "PORT", "PGUSER": "USER", "PGDATABASE": "DBNAME"}
    lines = [*(f"-- {each}".rstrip() for each in comment), "", r"\set QUIET on", r"\o /dev/null"]
    return lines + [rf"\setenv {name} :{variable}" for name, variable in variables.items()]


def helpers(more: Mapping[str, str] | None = None) -> list[str]:
    scripts = {**_HELPERS, **(more or {})}
    return [f"printf '%s\\n' {shlex.quote(text)} > {name}" for name, text in scripts.items()]


def show(names: Sequence[str]) -> str:
    return f'for s in {" ".join(names)}; do sed -E "/^$/d; s/x{{9,}}/x.../; s/^/$s: /" $s.out; done'


def conclusion(failed: str, said: Verdict) -> str:
    bug = quoted(f"BUG: {printable(said.faulty)}")
    return (
        f'if {failed}; then echo "No verdict: a session has failed"; elif {said.test}; then '
        f'echo {bug}; else echo "Sound: {said.sound}"; fi'
    )


def quoted(text: str) -> str:
    """For the shell, and for a reader: SQL has many single quotes."""
    return shlex.quote(text) if {*text} & {*'"$`!\\'} else f'"{text}"'


def tell(helper: str, name: str, text: str) -> str:
    return f'sh {helper} {name} "{text}"'


def as_message(parts: Sequence[str]) -> str:
    """psql sends statements that are joined like this as one message."""
    return r"\; ".join(parts) + ";"


def opening(schedule: Schedule) -> list[str]:
    """Shell commands, in FOLDER, that connect the sessions and put the queue at its start."""
    lines = [*helpers(), "rm -f *.out"]
    lines += [f'psql -Xqc "CREATE DATABASE {name}"' for name in _other_databases(schedule)]
    lines += [f"sh open {b['name']} {b['database']}".rstrip() for b in schedule.backends]
    if sizes := sql.padding(0, schedule.start):
        lines.append(f'psql -Xq -o /dev/null -c "{sql.pad(sizes)}" -c "{sql.USAGE}"')
    for each in schedule.backends:
        if each["channels"]:
            lines.append(
                tell("run", each["name"], as_message(sql.listens({"listen": each["channels"]})))
            )
    return lines


def closing(schedule: Schedule, symptom: Symptom, said: Verdict) -> list[str]:
    """The victim goes last, so that it has heard all that there is to hear."""
    victim, names = symptom["victim"], [each["name"] for each in schedule.backends]
    others = f"for s in {' '.join(name for name in names if name != victim)}; do sh close $s; done"
    lines = [others]
    # A session that has failed receives nothing either, which proves nothing.
    unrelated = "" if said.test == _errors(schedule) else "|ERROR|FATAL"
    failed = _errors(schedule, f"psql: error|not found{unrelated}")
    if symptom["property"] == "NoTailPin":
        pages = f"; SELECT 'pages=' || round(pg_notification_queue_usage() * {schedule.max_pages});"
        lines.append(tell("run", victim, pages))
    return [
        *lines,
        f"sh close {victim}",
        *(f'psql -Xqc "DROP DATABASE {name}"' for name in _other_databases(schedule)),
        show(names),
        conclusion(failed, said),
    ]


def messages(moves: Iterable[Step], held: Sequence[Step] = ()) -> list[str]:
    """What each of these statements is in psql. Those among `held` wait for a standby."""
    made, numbers, in_block = [], count(1), set[str]()
    for move in moves:
        name = move["backend"]
        if move["step"] == steps.DISCONNECT:
            made.append(r"\q")
            continue
        write = _WAIT if any(move is each for each in held) else ""
        made.append(as_message(sql.statement(move, numbers, name in in_block, write).parts))
        if move["step"] != steps.QUEUE_USAGE:
            (in_block.add if move["step"] == steps.BEGIN else in_block.discard)(name)
    return made


def _other_databases(schedule: Schedule) -> list[str]:
    return sorted({each["database"] for each in schedule.backends} - {""})
