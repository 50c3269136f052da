"""A script that fails on a real server, as a file for psql."""

from __future__ import annotations

from shlex import quote

from sim.core.trace import Sign
from sim.server.reproducers import shell
from sim.server.scripts.script import FREEZE, PREPARE, QUIT, Script

#: Prints a session's notifications, each as `Note.in_psql`.
_HEARD = (
    r"""LC_ALL=C awk 'FILENAME == "pids" { name[$1 "."] = $2; next } /^Asynchronous/ { """
    r"""split($0, q, "\""); p = q[4]; n = length(p); """
    r"""if (n > 16) p = substr(p, 1, 6) "..." substr(p, n - 5); """
    r"""print ($NF in name ? name[$NF] : "?"), q[2], p, n }' pids $1.out"""
)
_START = r"""sh open "$@"; sh run $1 "SELECT pg_backend_pid() || ' $1' \g |cat >>pids" """.strip()
_ALLOW = 'psql -Xqc "ALTER DATABASE template0 ALLOW_CONNECTIONS {}"'


def script(title: str, message: str, failing: Script, sign: Sign) -> str | None:
    if not all(map(shell.is_plain, (*failing.sessions, sign["victim"]))):
        return None
    if not sign["text"].isprintable():
        return None
    settings = failing.queue_settings
    if any(line.sql == PREPARE for line in failing.lines):
        settings["max_prepared_transactions"] = 1
    if failing.reconnects:  # for the same reuse of ProcNumbers, beside the file's own connection
        settings |= {
            "max_connections": failing.max_connections + 1,
            "superuser_reserved_connections": 0,
        }
    said = shell.Verdict(f"{sign['victim']} does not see that", message, _test(sign))
    lines = shell.psql_opening(shell.heading(title, shell.PSQL, settings, said))
    second = bool(failing.elsewhere & {*failing.sessions})
    lines += ["CREATE DATABASE race2;"] * second
    lines += [rf"\! mkdir -p {shell.FOLDER}", rf"\cd {shell.FOLDER}"]
    opening = [*shell.helpers({"heard": _HEARD, "start": _START}), "rm -f *.out pids"]
    for commands in (opening, _steps(failing, sign), _closing(failing, sign, said)):
        lines += [*(rf"\! {each}" for each in commands), ""]
    return "\n".join(lines + ["DROP DATABASE race2;", ""] * (second and not _is_grave(sign)))


def _is_grave(sign: Sign) -> bool:
    return sign["kind"] in ("crash", "hang")


def _steps(failing: Script, sign: Sign) -> list[str]:
    commands, connected = [], list[str]()
    for number, (name, sql) in enumerate(failing.lines, 1):
        if sql == FREEZE:
            commands.append(f"{_ALLOW.format('true')}; vacuumdb -qaF; {_ALLOW.format('false')}")
        elif sql == QUIT and name in connected:
            connected.remove(name)
            commands.append(f"sh close {name}; sleep 0.1")
        elif sql != QUIT:
            if name not in connected:
                connected.append(name)
                commands.append(f"sh start {name}{' race2' * (name in failing.elsewhere)}")
            last = number == len(failing.lines) and sign["kind"] == "hang"
            commands.append(f"sh {'send' if last else 'run'} {name} {shell.quoted(sql + ';')}")
            # Listeners read by themselves, and a pause leaves them as they would be otherwise.
            commands[-1] += "; sleep 0.05" * ("NOTIFY" in sql.upper() or "COMMIT" in sql)
    return commands


def _test(sign: Sign) -> str:
    victim, text, count = sign["victim"], quote(sign["text"]), sign["count"]
    return {
        "heard": f"[ $(sh heard {victim} | grep -cxF -- {text}) = {count} ]",
        "order": f'[ "$(sh heard {victim} | sed -n {count}p)" = {text} ]',
        "errors": f"[ $(grep -c ERROR: {victim}.out) = {count} ]",
        "value": f"[ \"$(grep '^[{{0-9]' {victim}.out | tail -n 1)\" = {text} ]",
        "crash": "grep -Eq 'FATAL|PANIC|server closed' *.out || ! psql -Xqc ''",
        "hang": "[ -e hung ]",
    }[sign["kind"]]


def _closing(failing: Script, sign: Sign, said: shell.Verdict) -> list[str]:
    names = " ".join(failing.sessions)
    close = f"for s in {names}; do [ -p $s ] && sh close $s; done"
    if sign["kind"] == "hang":
        close = f"rm -f hung; timeout 10 sh -c {quote(close + '; true')} || touch hung"
    failed = "grep -Eq 'psql: error|FATAL' *.out" if sign["kind"] != "crash" else "[ ! -s pids ]"
    return [
        close,
        shell.show(failing.sessions),
        shell.conclusion(failed, said),
    ]
