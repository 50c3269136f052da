"""A scenario's SQL: given as text, as {file: PATH}, as {repeat: N, sql: ...} or as a list."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from sim.base.errors import InputError, unknown
from sim.base.files import read_text
from sim.scenario.document import MAX_FILE, describe
from sim.sql import Program, Reader, parse
from sim.sql.lexer import OverLimit
from sim.sql.template import VARIABLE
from sim.sql.weight import Weight

MAX_REPEAT = 100_000


class Piece(NamedTuple):
    text: str
    file: str | None
    line: int | None


class Programs:
    """Reads the SQL of one scenario, and each text once for all the points of its sweep."""

    def __init__(self, folder: Path = Path(), file: str | None = None) -> None:
        self.folder = folder
        self.file = file
        self.files: dict[str, str] = {}
        self._cache: dict[tuple[Piece, Reader, frozenset[str]], Program] = {}
        self.begin(Reader())

    def begin(self, reader: Reader) -> None:
        """Start on a point."""
        self.reader = reader
        self.used: dict[Program, None] = {}
        self.weight = Weight()

    def read(
        self, value: Any, reader: Reader | None = None, unquoted_only: frozenset[str] = frozenset()
    ) -> Program:
        reader = reader or self.reader
        sampling = replace(reader, sampled=True)
        pieces = list(self.pieces(value, sampling))
        whole = pieces[0]
        if len(pieces) > 1:
            weight = self.weight
            for piece in pieces:  # each alone, so that an error has its own file and line
                weight = _added(weight, self._parse(piece, sampling, unquoted_only).weight)
            whole = Piece("\n;\n".join(each.text for each in pieces), self.file, None)
        program = self._parse(whole, sampling, unquoted_only)
        weight = _added(self.weight, program.weight)
        if program.weight.estimated and not reader.sampled:
            program = self._parse(whole, reader, unquoted_only)
            weight = _added(self.weight, program.weight)
        self.used[program], self.weight = None, weight
        return program

    def pieces(self, value: Any, reader: Reader | None = None) -> Iterator[Piece]:
        """With a reader, what is repeated is first read once, in case the whole is too much."""
        if isinstance(value, str):
            yield Piece(value, self.file, getattr(value, "line", None))
        elif isinstance(value, list) and value:
            for each in value:
                yield from self.pieces(each, reader)
        elif isinstance(value, dict) and set(value) == {"file"} and isinstance(value["file"], str):
            name = str(value["file"])
            path = Path(self.folder, name.replace("\\", "/"))
            if name not in self.files:
                if not os.path.isfile(path):
                    raise InputError(f"there is no file {str(path)!r}")
                self.files[name] = read_text(path, limit=MAX_FILE)
            yield Piece(self.files[name], str(path), 1)
        elif isinstance(value, dict) and set(value) == {"repeat", "sql"}:
            yield self._repeated(value["repeat"], list(self.pieces(value["sql"], reader)), reader)
        else:
            keys = ("file", "repeat", "sql")
            if isinstance(value, dict) and (odd := [key for key in value if key not in keys]):
                raise InputError(
                    unknown("key", odd[0], keys) + " (SQL that holds ': ' needs quotes)"
                )
            raise InputError(
                f"expected SQL, {{file: NAME}} or {{repeat: N, sql: ...}}, not {describe(value)}"
            )

    def _repeated(self, times: Any, pieces: list[Piece], reader: Reader | None) -> Piece:
        if type(times) is not int or not 0 <= times <= MAX_REPEAT:
            raise InputError(f"repeat takes a whole number up to the limit of {MAX_REPEAT:,}")
        if times * sum(len(each.text) + 3 for each in pieces) > MAX_FILE:
            raise InputError(f"the repeated SQL is over the limit of {MAX_FILE >> 20} MiB")
        weight = self.weight
        for piece in pieces if reader else ():
            assert reader
            weight = _added(weight, self._parse(piece, reader, frozenset()).weight, times)

        def fill(text: str, i: int) -> str:
            return VARIABLE.sub(lambda match: str(i) if match[1] == "i" else match[0], text)

        texts = (fill(each.text, i) for i in range(times) for each in pieces)
        return Piece("\n;\n".join(texts), pieces[0].file, None)

    def _parse(self, piece: Piece, reader: Reader, unquoted_only: frozenset[str]) -> Program:
        key = piece, reader, unquoted_only
        if (program := self._cache.get(key)) is not None:
            return program
        text, file, line = piece
        try:
            program = self._cache[key] = parse(text, file, line or 1, reader, unquoted_only)
        except InputError as error:
            if getattr(text, "before_comment", False) and "unterminated" in error.cause:
                hint = "; YAML took ' #' for a comment, so put this SQL in a block (`key: |`)"
                raise InputError(error.cause + hint, error.file, error.line) from None
            raise (error if line else InputError(error.cause)) from None
        return program


def _added(weight: Weight, more: Weight, times: int = 1) -> Weight:
    try:
        return weight.plus(more, times)
    except OverLimit as error:
        raise InputError(error.cause) from None
