"""stderr, csvlog and jsonlog, from lines to records."""

from __future__ import annotations

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from os.path import basename

from pydantic_core import from_json

from sim.base.errors import InputError
from sim.logs.prefix import KNOWN, SEVERITY, STAMP, TRAFFIC, AnyPrefix, Fields, Prefix
from sim.logs.record import Record
from sim.logs.tally import LogCounts

#: The longest record. PostgreSQL's own limit is 1 GiB.
MAX_RECORD = 64 << 20
CSV_START = re.compile(rf'"?({STAMP})"?,')
JSON_START = re.compile(rf'\s*\{{.*"(?:timestamp|log_time)": ?"({STAMP})"')
_IS_STAMP = re.compile(STAMP).fullmatch
_SEVERITIES = frozenset(SEVERITY.split("|"))
_PARTS = {"DETAIL": "detail", "CONTEXT": "context", "STATEMENT": "statement"}
_PARTS |= dict.fromkeys(("HINT", "QUERY", "LOCATION", "BACKTRACE"), "")
_CSV_COLUMNS = 23  # of version 9.0; later ones add theirs at the end
_CSV_FIELDS = itemgetter(0, 3, 5, 1, 2, 9, 10, 11, 13, 14, 18, 19)  # in the order of Record


#: The keys of jsonlog and of CloudNativePG's `record`, in the order of Record.
_JSON_KEYS = (
    "timestamp", "pid", "session_id", "user", "dbname", "vxid", "txid", "error_severity", "message",
    "detail", "context", "statement",
)  # fmt: skip
_CNPG_KEYS = (
    "log_time", "process_id", "session_id", "user_name", "database_name", "virtual_transaction_id",
    "transaction_id", "error_severity", "message", "detail", "context", "query",
)  # fmt: skip

_BLANK = ("",) * len(_JSON_KEYS)
_TEXTS = attrgetter(
    "session", "user", "database", "vxid", "severity", "message", "detail", "context", "statement"
)


class Lines(ABC):
    """A file's lines, and what to do about one that cannot be read."""

    def __init__(self, name: str, tally: LogCounts) -> None:
        self.name = name
        self.tally = tally
        self.within = ""  # what carried the log
        self.line, self.last = 0, ""  # the one that was read last

    @abstractmethod
    def __iter__(self) -> Iterator[str]: ...

    def unreadable(self) -> None:
        if not self.last.endswith("\n"):
            self.cut_short()
            return
        self.tally.met("skipped lines", f"{basename(self.name)}:{self.line}")
        # A log may begin in the middle of a line, which then lies before it.
        if self.line > 1 and TRAFFIC.search(self.last):
            self.tally.met("missed traffic", f"{basename(self.name)}:{self.line}")

    def cut_short(self) -> None:
        self.tally.met("cut short", basename(self.name))

    def too_long(self) -> InputError:
        cause = f"an entry is over the limit of {MAX_RECORD >> 20} MiB"
        return InputError(cause, self.name, self.line + 1)


class Stderr:
    """Reads files as one text, since a tool that splits by size may cut through a record."""

    def __init__(self, prefix: str | None, tally: LogCounts) -> None:
        self.given = prefix
        self.tally = tally
        self._any = AnyPrefix()
        self.prefixes: list[Prefix | AnyPrefix] = [Prefix(each, guessed=True) for each in KNOWN]
        self.prefixes = [*self.prefixes, self._any] if prefix is None else [Prefix(prefix)]
        self._missed: tuple[str, int] | None = None

    def is_given_for(self, lines: Sequence[str]) -> bool:
        return self.given is not None and any(map(self.prefixes[0].read, lines))

    def learn(self, lines: Sequence[str]) -> None:
        if self.given is None and not any(map(self.find, lines[:100])):
            self._any.learn(lines)

    def find(self, line: str) -> tuple[Prefix | AnyPrefix, Fields] | None:
        """Line by line, because log_line_prefix may be changed while the server runs."""
        for prefix in self.prefixes:
            if fields := prefix.read(line):
                return prefix, fields
        return None

    def records(self, files: Iterable[Lines]) -> Iterator[Record]:
        record: Record | None = None
        part = ""  # of the record, that a line with a tab goes on with
        more: list[str] = []
        prefix = self.prefixes[0]
        used: Prefix | AnyPrefix | None = None
        for file in files:
            for line in file:
                if line == "\n":
                    continue
                if line[0] == "\t":
                    if line[-1] != "\n":
                        record = None
                        file.cut_short()
                    elif record and part:
                        more.append(line[1:].rstrip("\r\n"))
                    continue
                if more:
                    _extend(record, part, more)
                if not (fields := prefix.read(line)):
                    if not (found := self.find(line)):
                        self._skip(file, line)
                        part = ""
                        continue
                    prefix, fields = found
                new = Record(*fields[0])  # type: ignore[arg-type]
                new.message = line[fields[1] :].rstrip("\r\n")
                new.pid = new.pid or new.session
                if new.severity in _PARTS:
                    part = _PARTS[new.severity] if record and record.pid == new.pid else ""
                    if line[-1] != "\n":
                        record = None if part == "detail" else record
                        file.cut_short()
                    elif part:
                        setattr(record, part, new.message)
                # A pasted excerpt often ends with the error and no newline. Even if the line is
                # cut, its statement has failed.
                elif line[-1] != "\n" and new.severity not in ("ERROR", "WARNING"):
                    file.cut_short()
                else:
                    if record:
                        yield record
                    record, part = new, "message"
                    if prefix is not used and (new.database or TRAFFIC.search(line)):
                        used = prefix
                        self.tally.formats[f"stderr with {prefix.name}{file.within}"] = None
        _extend(record, part, more)
        if record:
            yield record
        self._check_misses(1, self.tally.lines)

    def _skip(self, file: Lines, line: str) -> None:
        if line.strip():
            file.unreadable()
        if self.tally.counts["missed traffic"]:
            self._missed = self._missed or (file.name, file.line)
            self._check_misses(1000, self.tally.lines + file.line)

    def _check_misses(self, least: int, lines: int) -> None:
        """A garbled line is worth a note. More than that, and every count would be wrong."""
        missed = self.tally.counts["missed traffic"]
        if self._missed and missed >= least and missed * 100 > lines:
            raise self.mismatch(*self._missed)

    def mismatch(self, file: str, line: int) -> InputError:
        cause = (
            "the line does not start with a time and a process that can be told apart. "
            "log_line_prefix needs %m and %p; if it has them, give it"
            if self.given is None
            else f"the line does not start with --prefix {self.given!r}; give log_line_prefix"
        )
        return InputError(f"{cause} as --prefix (psql -Atc 'SHOW log_line_prefix')", file, line)


def _extend(record: Record | None, part: str, more: list[str]) -> None:
    if record and more:
        setattr(record, part, "\n".join([getattr(record, part), *more]))
    more.clear()


def csv_records(file: Lines) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    file.tally.formats["csvlog" + file.within] = None
    reader = csv.reader(_csv_rows(file))
    while True:
        try:
            for row in reader:
                if len(row) >= _CSV_COLUMNS and _IS_STAMP(row[0]) and row[11] in _SEVERITIES:
                    yield Record(*_CSV_FIELDS(row))
                elif "".join(row).strip():
                    file.unreadable()
            return
        except csv.Error:
            file.unreadable()


def _csv_rows(file: Lines) -> Iterator[str]:
    """Whole rows, so that a file which starts inside quotes does not swallow what follows."""
    lines: list[str] = []
    size = 0
    for line in file:
        odd = line.count('"') % 2
        if lines:
            lines.append(line)
            size += len(line)
            if odd:
                yield "".join(lines).replace("\r\n", "\n")
                lines = []
            elif size > MAX_RECORD:
                raise file.too_long()
        elif not odd:
            yield line
        elif CSV_START.match(line):
            lines, size = [line], len(line)
        else:
            file.unreadable()
    if lines:
        file.cut_short()


def json_records(file: Lines) -> Iterator[Record]:
    used = None
    for line in file:
        try:
            entry, keys = from_json(line, cache_strings="keys"), _JSON_KEYS
            if "logger" in entry:  # CloudNativePG's, whose instance manager writes here too
                if not (entry := entry.get("record")):
                    continue
                keys = _CNPG_KEYS
            record = Record(*map(entry.get, keys, _BLANK))
            record.pid, record.xid = str(record.pid), str(record.xid)
            "".join(_TEXTS(record))  # refuses what is not text
            if not (_IS_STAMP(record.stamp) and record.severity in _SEVERITIES):
                raise ValueError
        except (ValueError, TypeError, AttributeError):
            if line.strip():
                file.unreadable()
            continue
        if keys is not used:
            used, name = keys, "jsonlog" if keys is _JSON_KEYS else "CloudNativePG's JSON"
            file.tally.formats[name + file.within] = None
        yield record
