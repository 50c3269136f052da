"""Opening logs, telling their format, and putting rotated files in order."""

from __future__ import annotations

import codecs
import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, groupby, islice

from xopen import xopen

from sim.base.errors import InputError
from sim.logs import formats
from sim.logs.formats import MAX_RECORD, Lines, Stderr
from sim.logs.prefix import ANY_STDERR
from sim.logs.record import SECOND, Clock, Record
from sim.logs.tally import LogCounts
from sim.logs.wrappers import wrapper_of
from sim.sql.statement import RAW_BYTE

#: A file's first record must be within so many lines.
_HEAD = 2000
_HEAD_BYTES = 1 << 20
_ARCHIVE = "archive; unpack it, and give the logs in it"
_OTHER_FILES = (
    (re.compile(rb"(?s).{257}ustar"), f"this is a tar {_ARCHIVE}"),
    (re.compile(rb"(?s)PK\x03\x04.*(xl/|Content_Types|spreadsheet)"), "this is a spreadsheet or "
        "another office document; give the file as the server wrote it"),
    (re.compile(rb"PK\x03\x04"), f"this is a zip {_ARCHIVE}"),
    (re.compile(rb"7z\xbc\xaf|Rar!"), f"this is a 7z or RAR {_ARCHIVE}"),
    (re.compile(rb"\x1f\x8b|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd"), "this is compressed twice; "
        "decompress it once"),
    (re.compile(rb"\x04\x22\x4d\x18"), "this is compressed with lz4; pipe it through lz4cat"),
    (re.compile(rb"LPKSHHRH"), "this is a binary journal; pipe `journalctl --file FILE` in"),
)  # fmt: skip
_RESAVED = re.compile(r'([,;\t])"?(?:LOG|ERROR|DEBUG|FATAL|WARNING)"?\1"?[0-9A-Z]{1,5}"?\1')
#: A value of several lines may still have LF within it.
_CR_ALONE = re.compile(r"\r\d{4}-\d\d-\d\d ")
_TRAFFIC = ("statement: ", "execute ", "duration: ", "Async_")
#: A process may write a line so long after it read the clock, and others get in between.
_LATE = 5 * SECOND
_MOST_PROCESSES = 20_000


def _keep_bytes(error: UnicodeError) -> tuple[str, int]:
    """Each database writes in its own encoding. Python's surrogates would not pass the parser."""
    assert isinstance(error, UnicodeDecodeError)
    odd = error.object[error.start : error.end]
    return "".join(chr(RAW_BYTE + (each | 0x80)) for each in odd), error.end


codecs.register_error("notifysim-bytes", _keep_bytes)


class LogFile(Lines):
    """The lines of one file, or of standard input if the name is `-`. It can be read once."""

    def __init__(self, name: str, tally: LogCounts, stack: ExitStack) -> None:
        super().__init__("standard input" if name == "-" else name, tally)
        self.format = self.first_stamp = ""
        self.unfinished = True
        self._rest: Iterator[str] = self._lines(name, stack)

    def _lines(self, name: str, stack: ExitStack) -> Iterator[str]:
        try:
            raw = sys.stdin.buffer if name == "-" else stack.enter_context(open(name, "rb"))  # noqa: SIM115
            # Through a reader with no name, so that the content tells the compression.
            data = xopen(io.BufferedReader(_Nameless(raw)), "rb", threads=0)
            assert isinstance(data, io.BufferedIOBase) and hasattr(data, "peek")
            while (start := data.peek(1024))[:2] == b"\0\0":  # as logrotate's copytruncate leaves
                data.read(len(start) - len(start.lstrip(b"\0")))
            for looks, cause in _OTHER_FILES:
                if looks.match(start):
                    raise InputError(cause, self.name)
            encoding = json.detect_encoding(start[:4])
            text = io.TextIOWrapper(data, encoding, "notifysim-bytes", newline="\n")
            for line in iter(partial(text.readline, MAX_RECORD), ""):
                if len(line) == MAX_RECORD:
                    raise self.too_long()
                yield line.replace("\0", "") or "\n" if "\0" in line else line
        except EOFError:  # a compressed file that is still being written
            self.cut_short()
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each decompressor has its own class
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read the file: {reason}", self.name) from None

    def _unwrapped(self, lines: Iterator[str]) -> Iterator[str]:
        try:
            yield from lines
        except InputError:
            raise
        except (ValueError, csv.Error) as error:
            raise InputError(f"cannot read the log{self.within}: {error}", self.name) from None

    def _head(self) -> list[str]:
        head, size = [], 0
        for line in islice(self._rest, _HEAD):
            head.append(line)
            size += min(len(line), 4096)
            if size > _HEAD_BYTES or len(line) > _HEAD_BYTES:
                break
        self._rest = chain(head, self._rest)
        return head

    def recognize(self, stderr: Stderr) -> None:
        """Find the format and the first stamp. They stay empty for a file with nothing in it."""
        head = given = self._head()
        if not stderr.is_given_for(head) and (wrapper := wrapper_of(head, self.name)):
            self.within, self._rest = f" in {wrapper[0]}", self._unwrapped(wrapper[1](self._rest))
            head = self._head()
        if head and (_CR_ALONE.search(head[0]) or (len(head) == 1 and head[0].count("\r") > 1)):
            raise InputError("its lines end in CR alone; save it with LF or CRLF", self.name)
        starts = [line[:4096] for line in head]
        stderr.learn(starts)
        for start in starts:
            if match := formats.JSON_START.match(start):
                self.format, self.first_stamp = "json", match[1]
            elif (match := formats.CSV_START.match(start)) and start.count(",") > 12:
                self.format, self.first_stamp = "csv", match[1]
            elif found := stderr.find(start):
                self.format, self.first_stamp = "stderr", found[1][0][0]
            if self.format:
                return
        if any(map(_RESAVED.search, starts)):
            cause = (
                "this csvlog has other separators or time stamps than the server writes, as if a "
                "spreadsheet had saved it; give the server's own file"
            )
            raise InputError(cause, self.name)
        for number, start in enumerate(starts, 1):
            if ANY_STDERR.search(start):
                raise stderr.mismatch(self.name, number)
        if any(line.strip() for line in given):
            cause = "this is no PostgreSQL log: no line of it is stderr, csvlog or jsonlog"
            raise InputError(cause, self.name)

    def __iter__(self) -> Iterator[str]:
        for self.line, self.last in enumerate(self._rest, 1):  # noqa: B020
            yield self.last
        self.tally.lines += self.line
        self.unfinished = False


class _Nameless(io.RawIOBase):
    """A browser may have unpacked a file that is still called .gz. Closing leaves stdin open."""

    def __init__(self, file: object) -> None:
        assert isinstance(file, io.BufferedIOBase)
        self.readinto = file.readinto  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


class Log:
    """The records of several files, in the order in which the server wrote them."""

    def __init__(
        self, names: Sequence[str], prefix: str | None, tally: LogCounts, stack: ExitStack
    ) -> None:
        self.clock = Clock()
        self._stderr = Stderr(prefix, tally)
        files = [LogFile(name, tally, stack) for name in names]
        for file in files:
            file.recognize(self._stderr)
        self._files = sorted((file for file in files if file.format), key=self._start)
        if any(file.first_stamp[4] == "-" and file.first_stamp[19] != "." for file in self._files):
            tally.tick = SECOND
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
            yield from self.clock.spread(self._in_order(self._records()))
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

    def _in_order(self, records: Iterable[Record]) -> Iterator[Record]:
        """Processes may overtake each other a little, but none goes back in its own time.

        A log that does holds the same traffic twice, or that of two servers.
        """
        clock, stamp, at, newest, latest = self.clock, "", 0, 0, ""
        last: dict[str, int] = {}
        firsts: dict[tuple[str, str, str], tuple[LogFile, int]] = {}
        file, unchecked = None, 0
        for record in records:
            if self._file is not file:
                # Two, since a stderr record is known to be whole only at the line after it.
                file, unchecked = self._file, 2
            if record.message.startswith(_TRAFFIC) or record.severity == "ERROR":
                if record.stamp != stamp:
                    stamp, at = record.stamp, clock.read(record.stamp)
                    if at > newest:
                        newest, latest = at, stamp
                if unchecked or at < newest:
                    key = stamp, record.pid, record.message
                    again = firsts.get(key, (file, newest)) != (file, newest)
                    slack = clock.tick if clock.tick == SECOND else 0
                    if again or at < newest - _LATE or at + slack < last.get(record.pid, 0):
                        raise self._out_of_order(record, latest)
                    if unchecked:
                        firsts[key], unchecked = (file, newest), unchecked - 1
                if len(last) > _MOST_PROCESSES:
                    last.clear()
                last[record.pid] = record.at = at
            yield record

    def _out_of_order(self, record: Record, latest: str) -> InputError:
        cause = (
            f"the log is out of order: {record.stamp} follows {latest}, so this part covers the "
            "same time as an earlier one, or comes before it. Give the files of one server, in "
            "one format, each once, and as separate arguments, which are sorted"
        )
        line = max(1, self._file.line - (self._file.format == "stderr" and self._file.unfinished))
        return InputError(cause, self._file.name, line)
