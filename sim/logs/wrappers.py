"""Getting the server's own lines out of what carried them: containers, syslog and cloud exports."""

from __future__ import annotations

import csv
import json
import re
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import date, datetime
from itertools import dropwhile

from sim.base.errors import InputError
from sim.logs.formats import MAX_RECORD
from sim.logs.prefix import ANY_STDERR, STAMP, TRAFFIC

Unwrap = Callable[[Iterable[str]], Iterator[str]]
_ISO = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?"
_COLOUR = r"(?:\x1b\[[0-9;]*m)*"
#: docker compose's service, kubectl's --prefix; then --timestamps, or CloudWatch's; then CRI's.
_CONTAINER = re.compile(
    rf"(?:{_COLOUR}(?P<source>[A-Za-z][\w.@-]* +\||\[pod/[^\]]+\]){_COLOUR} ?{_COLOUR})?"
    rf"(?:{_ISO} (?:std(?:out|err) (?P<part>[FP]) )?)?"
)
_SYSLOG = re.compile(
    rf"(?:<\d+>)?(?P<time>\w{{3}} [ \d]\d \d\d:\d\d:\d\d(?:\.\d+)?|{_ISO}"
    r"|\w{3} \d{4}-\d\d-\d\d \d\d:\d\d:\d\d \S+) "
    r"(?P<source>\S+ [^\s\[]+?)(?:\[(?P<pid>\d+)\])?: ?(?:\[(?P<entry>\d+)(?:-(?P<part>\d+))?\] ?)?"
)
#: Where Cloud SQL, CloudWatch, Docker's json-file and journald keep a line.
_FIELDS = ("textPayload", "message", "@message", "log", "MESSAGE")
_JSON_FIELD = re.compile(rf'"(?:{"|".join(_FIELDS)}|value)": ?("(?:[^"\\]++|\\.)*+")')
_STAMP = re.compile(STAMP)
_OWN_FORMAT = re.compile(rf'"error_severity"|^"?{STAMP}"?,')
_INTERLEAVED = 256  # entries of other processes that may lie between the parts of one


def wrapper_of(head: Sequence[str], name: str) -> tuple[str, Unwrap] | None:
    """By the first line that holds one of the server's."""
    for line in (each[:4096] for each in head):
        if _is_header(line) and any(map(ANY_STDERR.search, head)):
            return "a CSV export", lambda lines: _in_order(_cells(lines))
        own = _OWN_FORMAT.search(line)
        if not (own or ANY_STDERR.search(line) or _STAMP.search(line)):
            continue
        if (_SYSLOG.match(line) and not _STAMP.search(line, 0, line.find(": "))) or _is_full(line):
            return "syslog or journald", lambda lines: _from_syslog(lines, name)
        if not own and _JSON_FIELD.search(line + '"') and line.lstrip()[:1] in '[{"':
            return "a JSON export", lambda lines: _in_order(_values(lines))
        if (lead := _CONTAINER.match(line)) and lead.end():
            return "a container's or CloudWatch's output", lambda lines: _unled(lines, name)
        if own or ANY_STDERR.search(line):
            break
    return None


def _is_header(line: str) -> bool:
    names = (each.strip('" \r\n') for each in line[:4096].split(","))
    return not ANY_STDERR.search(line[:4096]) and any(each in _FIELDS for each in names)


def _is_full(line: str) -> bool:
    """journalctl -o short-full has a stamp like the server's, but after a weekday."""
    return line[:3].isalpha() and bool(_SYSLOG.match(line))


class _Sources:
    """Of the services or hosts in one stream, only one may be a server with traffic."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._servers: set[str] = set()
        self._busy: str | None = None

    def admits(self, source: str, text: str) -> bool:
        if source == self._busy:
            return True
        if TRAFFIC.search(text, 0, 4096):
            if self._busy is not None:
                both = " and ".join(repr(each.strip(" |")) for each in (self._busy, source))
                cause = f"it holds the logs of two servers, {both}; keep the lines of one"
                raise InputError(cause, self._name)
            self._busy = source
        if ANY_STDERR.search(text, 0, 4096) or _OWN_FORMAT.search(text, 0, 4096):
            self._servers.add(source)
        return source in self._servers


def _unled(lines: Iterable[str], name: str) -> Iterator[str]:
    sources, source, started = _Sources(name), "", ""
    for line in lines:
        lead = _CONTAINER.match(line)
        assert lead
        source, text = lead["source"] or source, line[lead.end() :]
        if lead["part"] == "P":
            started += text.removesuffix("\n")
            yield "\n"  # so that line numbers stay those of the file
        else:
            text, started = started + text, ""
            yield text if text and sources.admits(source, text) else "\n"


def _from_syslog(lines: Iterable[str], name: str) -> Iterator[str]:
    """The server cuts an entry at each newline and every 900 bytes, and numbers the parts."""
    sources = _Sources(name)
    waiting: deque[tuple[str, list[str]]] = deque()  # by process and entry
    parts_of: dict[str, list[str]] = {}
    last: list[str] = []
    for line in lines:
        if not (lead := _SYSLOG.match(line)):
            if line[0] in " \t":  # journalctl indents the further lines of a message
                last.append("\t" + line.lstrip(" \t"))
            continue
        text = line[lead.end() :].replace("#012", "\n").replace("#011", "\t")
        if not sources.admits(lead["source"], text):
            last = []
            continue
        starts = text[:1] not in " \t" and ANY_STDERR.search(text, 0, 1024)
        if starts and not _STAMP.search(text, 0, starts.start()):  # syslog's stand in for them
            text = f"{_stamp_of(lead['time'])} [{lead['pid']}] {text}"
        key = f"{lead['pid']} {lead['entry']}"
        text = re.sub(r"^ {8}", "\t", text)  # as journalctl shows a tab
        if int(lead["part"] or 1) > 1 and (last := parts_of.get(key, [])):
            if not (starts or text[:1] == "\t"):
                last[-1] = last[-1].rstrip("\r\n")
            last.append(text)
            continue
        last = parts_of[key] = [text]
        waiting.append((key, last))
        if len(waiting) > _INTERLEAVED:
            key, parts = waiting.popleft()
            if parts_of.get(key) is parts:
                del parts_of[key]
            yield from _lines_of("".join(parts))
    for _, parts in waiting:
        yield from _lines_of("".join(parts))


def _stamp_of(time: str) -> str:
    if time[4].isalnum() and time[4:8].isdecimal():
        return time[4:]
    if time[0].isalpha():  # with neither year nor zone
        whole, _, fraction = time.partition(".")
        when = datetime.strptime(f"{date.today().year} {whole}", "%Y %b %d %H:%M:%S")
        return f"{when}{'.' + fraction[:3].ljust(3, '0') if fraction else ''} local"
    when = datetime.fromisoformat(time)
    fraction = f".{when.microsecond // 1000:03}" if time[19:20] in (".", ",") else ""
    return f"{when:%Y-%m-%d %H:%M:%S}{fraction} {f'{when:%z}' or 'local'}"


def _lines_of(text: str) -> Iterator[str]:
    return (each + "\n" for each in text.removesuffix("\n").split("\n")) if text else iter(())


def _values(lines: Iterable[str]) -> Iterator[str]:
    """Line by line, so that one JSON document need not be in memory as a whole."""
    for line in lines:
        for field in _JSON_FIELD.finditer(line):
            with suppress(ValueError):
                text = json.loads(field[1]).encode(errors="replace").decode()
                if not field[0].startswith('"value"') or ANY_STDERR.search(text):
                    yield text


def _cells(lines: Iterable[str]) -> Iterator[str]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    rows = csv.reader(dropwhile(lambda line: not _is_header(line), lines))
    column = next(index for index, name in enumerate(next(rows)) if name.strip() in _FIELDS)
    return (row[column] for row in rows if len(row) > column)


def _in_order(entries: Iterable[str]) -> Iterator[str]:
    """An export may have the newest entry first, or several streams one after the other."""
    with closing(sqlite3.connect("")) as db:
        db.execute("CREATE TABLE given (stamp, text)")
        db.execute("CREATE TABLE turned (stamp, text)")
        rising, previous, zones = 0, "", set()
        for text in entries:
            found = _STAMP.search(text, 0, 1024) if text[:1] != "\t" else None
            if stamp := found[0] if found else "":
                rising += bool(previous) * ((stamp > previous) - (stamp < previous))
                previous = stamp
                zones.add(stamp.rpartition(" ")[2])
            db.execute("INSERT INTO given VALUES (?, ?)", (stamp, text))
        direction, previous = "DESC" if rising < 0 else "ASC", ""
        for stamp, text in db.execute(f"SELECT * FROM given ORDER BY rowid {direction}"):
            previous = stamp or previous
            db.execute("INSERT INTO turned VALUES (?, ?)", (previous, text))
        order = "stamp, rowid" if len(zones) == 1 else "rowid"
        for (text,) in db.execute(f"SELECT text FROM turned ORDER BY {order}"):
            yield from _lines_of(text)
