"""Opening logs, telling their format, and putting rotated files in order."""

from __future__ import annotations

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, groupby, islice
from typing import IO

from sim.base.errors import InputError
from sim.logs import formats
from sim.logs.findings import Findings
from sim.logs.formats import MAX_RECORD, Stderr
from sim.logs.record import SECOND, Clock, Record

#: A file's first record must be within so many lines.
_HEAD = 2000
_GZIP = b"\x1f\x8b"
_NOT_A_LOG = (
    "this is no PostgreSQL log: no line of it is stderr, csvlog or jsonlog, plain or gzipped"
)


class LogFile:
    """The lines of one file, or of standard input if the name is `-`. It can be read once."""

    def __init__(self, name: str, findings: Findings, stack: ExitStack) -> None:
        self.name = "standard input" if name == "-" else name
        self.findings = findings
        self.line = 0
        self.format = self.first_stamp = self._last = ""
        self._head: list[str] = []
        self._rest = self._lines(name, stack)

    def _lines(self, name: str, stack: ExitStack) -> Iterator[str]:
        try:
            raw = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))  # noqa: SIM115
            text = _decoded(raw)
            stack.callback(text.detach)
            yield from iter(partial(text.readline, MAX_RECORD), "")
        except EOFError:  # a gzip file that is still being written
            self.cut_short()
        except (OSError, ValueError, zlib.error) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read the file: {reason}", self.name) from None

    def recognize(self, stderr: Stderr) -> None:
        """Find the format and the first stamp. They stay empty for a file with nothing in it."""
        foreign = 0
        for line in islice(self._rest, _HEAD):
            self._head.append(line)
            start = line[:4096]
            if match := formats.JSON_START.match(start):
                self.format, self.first_stamp = "json", match[1]
            elif found := stderr.find(start):
                self.format, self.first_stamp = "stderr", found[1]["stamp"]
            elif (match := formats.CSV_START.match(start)) and start.count(",") > 12:
                self.format, self.first_stamp = "csv", match[1]
            elif formats.ANY_STDERR.search(start):
                foreign = foreign or len(self._head)
            if self.format:
                return
            if "\0" in start or len(line) == MAX_RECORD:
                break
        if foreign:
            raise stderr.mismatch(self.name, foreign)
        if any(line.strip() for line in self._head):
            raise InputError(_NOT_A_LOG, self.name)

    def __iter__(self) -> Iterator[str]:
        for self.line, self._last in enumerate(chain(self._head, self._rest), 1):  # noqa: B020
            if len(self._last) == MAX_RECORD:
                raise self.too_long()
            yield self._last
        self.findings.lines += self.line

    def unreadable(self) -> None:
        """Of the line that was read last."""
        if self._last.endswith("\n"):
            self.findings.met("skipped_lines", f"{self.name}:{self.line}")
        else:
            self.cut_short()

    def cut_short(self) -> None:
        self.findings.met("cut_short", self.name)

    def too_long(self) -> InputError:
        cause = f"an entry is over the limit of {MAX_RECORD >> 20} MiB"
        return InputError(cause, self.name, self.line)


def _decoded(raw: IO[bytes]) -> io.TextIOWrapper:
    assert isinstance(raw, io.BufferedReader)
    data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP) else raw
    # Each database writes in its own encoding. Escapes keep unequal names and payloads unequal.
    encoding = json.detect_encoding(data.peek(4)[:4])
    return io.TextIOWrapper(data, encoding, "backslashreplace", newline="\n")


class Log:
    """The records of several files, in the order in which the server wrote them."""

    def __init__(
        self, names: Sequence[str], prefix: str | None, findings: Findings, stack: ExitStack
    ) -> None:
        self.clock = Clock()
        self._stderr = Stderr(prefix, findings)
        files = [LogFile(name, findings, stack) for name in names]
        for file in files:
            file.recognize(self._stderr)
        self._files = sorted((file for file in files if file.format), key=self._start)
        if any(file.first_stamp[4] == "-" and file.first_stamp[19] != "." for file in self._files):
            findings.tick = SECOND
        if not self._files:
            raise InputError("the file is empty", files[0].name)
        self._file = self._files[0]

    @staticmethod
    def _start(file: LogFile) -> int:
        try:
            return Clock().read(file.first_stamp)
        except ValueError as error:
            raise InputError(f"cannot read its first time stamp: {error}", file.name) from None

    def __iter__(self) -> Iterator[Record]:
        try:
            several = len(self._files) > 1
            yield from self.clock.spread(self._without_repeats() if several else self._records())
        except InputError:
            raise
        except ValueError as error:
            cause = f"cannot read a time stamp: {error}"
            raise InputError(cause, self._file.name, self._file.line) from None

    def _records(self) -> Iterator[Record]:
        for kind, files in groupby(self._files, lambda file: file.format):
            if kind == "stderr":
                yield from self._stderr.records(map(self._enter, files))
            else:
                read = formats.csv_records if kind == "csv" else formats.json_records
                for file in files:
                    yield from read(self._enter(file))

    def _enter(self, file: LogFile) -> LogFile:
        self._file = file
        return file

    def _without_repeats(self) -> Iterator[Record]:
        """Files that overlap hold the same traffic twice, or that of two servers."""
        clock, before, file = Clock(), self._file, self._file
        firsts: dict[tuple[str, str, str], LogFile] = {}
        last: Record | None = None
        unchecked = 1
        for record in self._records():
            if self._file is not file:
                # Two, since a stderr record is known to be whole only at the line after it.
                before, file, unchecked = file, self._file, 2
            if record.message.startswith(("statement: ", "execute ", "duration: ", "Async_")):
                if unchecked:
                    unchecked -= 1
                    other = firsts.setdefault((record.stamp, record.pid, record.message), file)
                    if last and clock.read(last.stamp) > clock.read(record.stamp) + SECOND:
                        other = before
                    if other is not file:
                        raise InputError(
                            f"it covers the same time as {other.name}; give the files of one "
                            "server, in one format, and each once",
                            file.name,
                        )
                last = record
            yield record
