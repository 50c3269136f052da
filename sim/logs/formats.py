"""stderr, csvlog and jsonlog, from lines to records."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import TYPE_CHECKING

from pydantic_core import from_json

from sim.base.errors import InputError
from sim.logs.prefix import KNOWN, SEVERITY, STAMP, Prefix
from sim.logs.record import Record

if TYPE_CHECKING:
    from sim.logs.files import LogFile
    from sim.logs.findings import Findings

#: The longest record. PostgreSQL's own limit is 1 GiB.
MAX_RECORD = 64 << 20
CSV_START = re.compile(rf'"?({STAMP})"?,')
JSON_START = re.compile(rf'\s*\{{.*"timestamp": ?"({STAMP})"')
ANY_STDERR = re.compile(rf"(?:{SEVERITY}):  ")
_TRAFFIC = re.compile(r"(?:LOG|DEBUG):  (?:\w{5}: )?(?:statement: |execute |duration: |Async_)")
_ESCAPED_BYTE = re.compile(r"(?<!\\)((?:\\\\)*)\\x")  # of another encoding than UTF-8
_IS_STAMP = re.compile(STAMP).fullmatch
_PARTS = {"DETAIL": "detail", "CONTEXT": "context", "STATEMENT": "statement"}
_PARTS |= dict.fromkeys(("HINT", "QUERY", "LOCATION", "BACKTRACE"), "")
_CSV_COLUMNS = 23  # of version 9.0; later ones add theirs at the end
_CSV_FIELDS = itemgetter(0, 3, 5, 1, 2, 9, 10, 11, 13, 14, 18, 19)  # in the order of Record


class Stderr:
    """Reads files as one text, since a tool that splits by size may cut through a record."""

    def __init__(self, prefix: str | None, findings: Findings) -> None:
        self.given = prefix
        self.findings = findings
        self.prefixes = (
            [Prefix(each, guessed=True) for each in KNOWN] if prefix is None else [Prefix(prefix)]
        )
        self._missed: tuple[str, int] | None = None

    def find(self, line: str) -> tuple[Prefix, re.Match[str]] | None:
        """Line by line, because log_line_prefix may be changed while the server runs."""
        for prefix in self.prefixes:
            if match := prefix.match(line):
                return prefix, match
        return None

    def records(self, files: Iterable[LogFile]) -> Iterator[Record]:
        record: Record | None = None
        part = ""  # of the record, that a line with a tab goes on with
        more: list[str] = []
        prefix = self.prefixes[0]
        used: Prefix | None = None
        for file in files:
            for line in file:
                if line[0] == "\t":
                    if line[-1] != "\n":
                        record = None
                        file.cut_short()
                    elif record and part:
                        more.append(line[1:].rstrip("\r\n"))
                    continue
                if more:
                    _extend(record, part, more)
                if not (match := prefix.match(line)):
                    if not (found := self.find(line)):
                        self._skip(file, line)
                        part = ""
                        continue
                    prefix, match = found
                new = Record(*prefix.fields(match.groups("")))
                new.message = line[match.end() :].rstrip("\r\n")
                new.pid = new.pid or new.session
                if new.severity in _PARTS:
                    part = _PARTS[new.severity] if record and record.pid == new.pid else ""
                    if line[-1] != "\n":
                        record = None if part == "detail" else record
                        file.cut_short()
                    elif part:
                        setattr(record, part, new.message)
                elif line[-1] != "\n":
                    file.cut_short()
                else:
                    if record:
                        yield record
                    record, part = new, "message"
                    if prefix is not used and (new.database or _TRAFFIC.search(line)):
                        used = prefix
                        self.findings.formats[f"stderr with the prefix {prefix.text!r}"] = None
        _extend(record, part, more)
        if record:
            yield record
        self._check_misses(1, self.findings.lines)

    def _skip(self, file: LogFile, line: str) -> None:
        if line.strip():
            file.unreadable()
        if line[-1] == "\n" and _TRAFFIC.search(line):
            self.findings.counts["missed_traffic"] += 1
            self._missed = self._missed or (file.name, file.line)
            self._check_misses(1000, self.findings.lines + file.line)

    def _check_misses(self, least: int, lines: int) -> None:
        """A garbled line is worth a note. More than that, and every count would be wrong."""
        missed = self.findings.counts["missed_traffic"]
        if self._missed and missed >= least and missed * 100 > lines:
            raise self.mismatch(*self._missed)

    def mismatch(self, file: str, line: int) -> InputError:
        which = "any prefix that is known" if self.given is None else f"--prefix {self.given!r}"
        cause = f"the line does not start with {which}; give the server's log_line_prefix"
        return InputError(f"{cause} as --prefix (psql -Atc 'SHOW log_line_prefix')", file, line)


def _extend(record: Record | None, part: str, more: list[str]) -> None:
    if record and more:
        setattr(record, part, "\n".join([getattr(record, part), *more]))
    more.clear()


def csv_records(file: LogFile) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    file.findings.formats["csvlog"] = None
    reader = csv.reader(_csv_rows(file))
    while True:
        try:
            for row in reader:
                if len(row) >= _CSV_COLUMNS and _IS_STAMP(row[0]):
                    yield Record(*_CSV_FIELDS(row))
                elif "".join(row).strip():
                    file.unreadable()
            return
        except csv.Error:
            file.unreadable()


def _csv_rows(file: LogFile) -> Iterator[str]:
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


def json_records(file: LogFile) -> Iterator[Record]:
    file.findings.formats["jsonlog"] = None
    for line in file:
        try:
            entry = from_json(_ESCAPED_BYTE.sub(r"\1\\\\x", line) if "\\x" in line else line)
            get = entry.get
            if not _IS_STAMP(stamp := entry["timestamp"]):
                raise ValueError
            # Adding to "" refuses what is not text.
            record = Record(
                stamp, str(entry["pid"]), "" + get("session_id", ""), "" + get("user", ""),
                "" + get("dbname", ""), "" + get("vxid", ""), str(get("txid", "")),
                "" + entry["error_severity"], "" + get("message", ""), "" + get("detail", ""),
                "" + get("context", ""), "" + get("statement", ""),
            )  # fmt: skip
        except (ValueError, KeyError, TypeError, AttributeError):
            if line.strip():
                file.unreadable()
        else:
            yield record
