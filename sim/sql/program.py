"""A piece of SQL with pgbench's commands in it: read once, run many times."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

from sim.base.errors import InputError, unknown
from sim.sql.constants import columns_of, values_of
from sim.sql.lexer import BadSyntax, SqlError, lookalike, pieces
from sim.sql.pgbench import NAME, Formula, Variables, compile_formula, lookup, presets
from sim.sql.reader import Reader, one_message
from sim.sql.statement import Disconnect, Sleep, Statement
from sim.sql.template import VARIABLE, Template
from sim.sql.values import text as sql_text
from sim.sql.weight import Weight

Item = Statement | Sleep | Disconnect
Action = Callable[[Variables, Random], Iterable[Item]]
Block = list[tuple[int, Action]]  # with the offset of each in the text

MAX_NESTING = 50
#: pgbench sets these by itself. A script is not pgbench's, so there they stay out of quotes.
PRESETS = frozenset(presets(1))
_SLEEP_UNITS = {"us": 10**3, "ms": 10**6, "s": 10**9}
_COMMANDS = (
    "set", "sleep", "if", "elif", "else", "endif", "gset", "aset", "gexec", "g", "q", "quit",
    "startpipeline", "syncpipeline", "endpipeline",
)  # fmt: skip


@dataclass(eq=False)
class Program:
    text: str
    file: str | None = None
    line: int = 1
    reader: Reader = field(default_factory=Reader, repr=False)
    unquoted_only: frozenset[str] = field(default=frozenset(), repr=False)  # variables
    #: One sample of each statement, with made-up values for its variables.
    statements: list[Statement] = field(default_factory=list, repr=False)
    sets: set[str] = field(default_factory=set, repr=False)
    #: Variables that have to be set, with the line that first needs each.
    uses: dict[str, int] = field(default_factory=dict, repr=False)
    weight: Weight = field(default=Weight(), repr=False)  # of `statements`
    disconnects: bool = field(default=False, repr=False)
    pipelines: bool = field(default=False, repr=False)
    block: Block = field(default_factory=list, repr=False)
    fixed: tuple[Item, ...] | None = field(default=None, repr=False)  # if every run is alike

    @property
    def empty(self) -> bool:
        return not self.block

    @property
    def notifications(self) -> int:
        return self.weight.notifications

    def run(self, variables: Variables, rng: Random) -> Iterator[Item]:
        """One run. `\\set` changes `variables`, which a client keeps from run to run."""
        return self._run(self.block, variables, rng) if self.fixed is None else iter(self.fixed)

    def _run(self, block: Block, variables: Variables, rng: Random) -> Iterator[Item]:
        for at, action in block:
            try:
                yield from action(variables, rng)
            except SqlError as error:
                raise self.error(error.cause, at) from None
            except InputError:
                raise
            except (ArithmeticError, ValueError) as error:
                zero = isinstance(error, ZeroDivisionError)
                cause = "division by zero" if zero else "a number is out of range"
                raise self.error(cause, at) from None

    def error(self, cause: str, at: int = 0) -> InputError:
        return InputError(cause, self.file, self.line + self.text.count("\n", 0, at))

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.text, self.file, self.line, self.reader, self.unquoted_only)


def parse(
    text: str,
    file: str | None = None,
    line: int = 1,
    reader: Reader | None = None,
    unquoted_only: frozenset[str] = frozenset(),
) -> Program:
    """Read a program whose text starts on `line` of `file`. Raises InputError."""
    program = Program(str(text), file, line, reader or Reader(), unquoted_only)
    try:
        if bad := re.search(r"[\0\ud800-\udfff]", text):
            raise SqlError(f"SQL cannot hold the character U+{ord(bad[0]):04X}", bad.start())
        _Compiler(program).compile()
    except SqlError as error:
        hint = lookalike(text) if "unterminated" in error.cause else None
        cause = error.cause + (_pointer(text, error.at) if isinstance(error, BadSyntax) else "")
        raise program.error(*hint or (cause, error.at)) from None
    return program


def _pointer(text: str, at: int) -> str:
    """The line of SQL with a mark under the place, as psql shows it."""
    start = text.rfind("\n", 0, at) + 1
    first = max(start, at - 50)
    shown = text[first : at + 25].partition("\n")[0].replace("\t", " ")
    return f" (column {at - start + 1})\n  {shown}\n  {' ' * (at - first)}^"


@dataclass
class _Open:
    """An \\if or a pipeline that is still being read."""

    command: str
    at: int
    outer: Block
    arms: list[tuple[Formula | None, Block]] = field(default_factory=list)


class _Compiler:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.block = program.block
        self.open: list[_Open] = []
        self.varies = False
        self.guessed: set[str] = set()  # variables that \gset could not compute

    def compile(self) -> None:
        program = self.program
        for at, sql, meta_at, meta in pieces(program.text):
            command, rest = re.findall(r"(;|\w*)(.*)", meta[1:].replace("\\\n", " "))[0]
            command, rest = command.lower(), rest.strip()
            try:
                if command == ";" and not self._inside(";"):
                    self._start_pipeline(";", at)
                if sql:
                    self._statement(at, sql, command, rest)
                if command != ";" and self._inside(";"):
                    self._end_pipeline()
                if meta and command != ";":
                    at = meta_at
                    self._command(at, command, rest, bool(sql))
            except SqlError as error:
                raise type(error)(error.cause, at + error.at) from None
            except ArithmeticError:
                raise SqlError("a number is out of range", at) from None
        if self.open:
            raise SqlError(f"\\{self.open[-1].command} is never ended", self.open[-1].at)
        if not self.varies:
            program.fixed = tuple(program.run({}, _UNUSED))

    def _inside(self, command: str) -> bool:
        return bool(self.open) and self.open[-1].command == command

    def _use(self, names: Iterable[str], at: int) -> None:
        self.varies = True
        for name in names:
            if name not in self.program.uses:
                self.program.uses[name] = self.program.error("", at).line or 1

    def _may_sample(self, sql: str) -> None:
        """A statement that is evaluated only when it runs."""
        if self.program.reader.later(sql).sampled:
            self.program.weight = self.program.weight._replace(estimated=True)

    def _note(self, statements: Iterable[Statement]) -> None:
        for each in statements:
            self.program.statements.append(each)
            if each.body:
                self._may_sample(each.text)
            self.program.weight = self.program.weight.plus(Weight.of(each))

    def _statement(self, at: int, sql: str, command: str, rest: str) -> None:
        reader = self.program.reader
        if hint := lookalike(sql):  # the server would take it for a part of a name
            raise SqlError(*hint)
        template = Template(sql, reader, self.program.unquoted_only - self.program.sets)
        if template.names:
            self._may_sample(sql)
            self._use(() if "[" in sql else template.needs, at)
        if command == "gexec":
            made = _generated(template.fill(dict.fromkeys(template.names, "1")), reader)
            self._note(made)
            self._add(
                at, made, template, lambda v, _: _generated(template.fill(v), reader.later(sql))
            )
            return
        self._note([template.sample])
        self._add(at, (template.sample,), template, lambda v, _: (template.read(v),))
        if command in ("gset", "aset"):
            self._gset(at, template, rest)

    def _add(self, at: int, fixed: Iterable[Item], template: Template, action: Action) -> None:
        self.block.append((at, action if template.names else lambda v, _: fixed))

    def _gset(self, at: int, template: Template, prefix: str) -> None:
        sample = columns_of(template.sample_text)
        self.varies = True
        self.program.sets.update(prefix + name for name in sample)
        self.guessed.update(prefix + name for name, value in sample.items() if value is None)
        counter = f"runs of {template.text}"  # not a name that SQL can refer to
        computed = template.names and any(value is not None for value in sample.values())

        def gset(variables: Variables, _: Random) -> Iterable[Item]:
            serial = variables[counter] = int(variables.get(counter) or 0) + 1
            columns = columns_of(template.fill(variables)) if computed else sample
            for name, value in columns.items():
                variables[prefix + name] = serial if value is None else sql_text(value)
            return ()

        self.block.append((at, gset))

    def _command(self, at: int, command: str, rest: str, after_sql: bool) -> None:
        if command in ("gset", "aset", "gexec", "g"):
            if not after_sql:
                raise SqlError(f"\\{command} must follow a statement, in place of its ';'")
        elif command == "set":
            self._set(at, rest)
        elif command == "sleep":
            self._sleep(at, rest)
        elif command in ("if", "elif"):
            self._branch(at, command, self._condition(at, rest))
        elif command not in _COMMANDS:
            if command in ("shell", "setshell"):
                raise SqlError(f"\\{command} is refused: a scenario never runs programs")
            raise SqlError(unknown("command", f"\\{command[:40]}", (f"\\{c}" for c in _COMMANDS)))
        elif rest not in ("", ";") and not rest.startswith("--"):
            raise SqlError(f"\\{command} takes no arguments")
        elif command in ("else", "endif"):
            self._branch(at, command, None)
        elif command in ("q", "quit"):
            self.program.disconnects = True
            self.block.append((at, lambda v, _: (Disconnect(),)))
        else:
            if command != "startpipeline":
                if not self._inside("startpipeline"):
                    raise SqlError(f"\\{command} without \\startpipeline")
                self._end_pipeline(waits=command == "endpipeline")
            if command != "endpipeline":
                self._start_pipeline("startpipeline", at)

    def _set(self, at: int, rest: str) -> None:
        match = re.fullmatch(rf"({NAME})\s+(.+)", rest)
        if not match:
            raise SqlError("\\set takes a name and an expression")
        name, formula = match[1], compile_formula(match[2])
        names = VARIABLE.findall(match[2])
        self._use(names, at)
        self.program.sets.add(name)
        if self.guessed.intersection(names):
            self.guessed.add(name)

        def assign(variables: Variables, rng: Random) -> Iterable[Item]:
            variables[name] = formula(variables, rng)
            return ()

        self.block.append((at, assign))

    def _sleep(self, at: int, rest: str) -> None:
        match = re.fullmatch(rf"(?::({NAME})|([0-9]{{1,12}}(?:\.[0-9]+)?))\s*(\w*)", rest)
        if not match or (match[3].lower() or "s") not in _SLEEP_UNITS:
            raise SqlError("\\sleep takes a number or a :variable, then us, ms or s")
        name, unit = match[1], _SLEEP_UNITS[match[3].lower() or "s"]
        if name:
            self._use([name], at)
            self.block.append((at, lambda v, _: (Sleep(max(0, int(lookup(v, name) or 0)) * unit),)))
        else:
            sleep = (Sleep(round(float(match[2]) * unit)),)
            self.block.append((at, lambda v, _: sleep))

    def _condition(self, at: int, rest: str) -> Formula:
        names = VARIABLE.findall(rest)
        self._use(names, at)
        if guessed := sorted(self.guessed.intersection(names)):
            raise SqlError(f"cannot branch on :{guessed[0]}, which only a database could compute")
        return compile_formula(rest)

    def _push(self, command: str, at: int) -> None:
        if len(self.open) >= MAX_NESTING:
            raise SqlError(f"\\if is nested deeper than the limit of {MAX_NESTING}")
        self.open.append(_Open(command, at, self.block))

    def _branch(self, at: int, command: str, condition: Formula | None) -> None:
        if command == "if":
            self._push("if", at)
        elif not self._inside("if"):
            raise SqlError(f"\\{command} without \\if")
        arms = self.open[-1].arms
        if command != "endif":
            if arms and arms[-1][0] is None:
                raise SqlError(f"\\{command} after \\else")
            self.block = []
            arms.append((condition, self.block))
            return
        program = self.program

        def choose(variables: Variables, rng: Random) -> Iterable[Item]:
            for test, block in arms:
                if test is None or test(variables, rng):
                    return program._run(block, variables, rng)
            return ()

        opened = self.open.pop()
        self.block = opened.outer
        self.block.append((opened.at, choose))

    def _start_pipeline(self, command: str, at: int) -> None:
        if command != ";" and any(each.command == command for each in self.open):
            raise SqlError("already in a pipeline")
        self._push(command, at)
        self.program.pipelines |= command != ";"
        self.block = []

    def _end_pipeline(self, waits: bool = True) -> None:
        program, inner = self.program, self.block
        opened = self.open.pop()
        self.block = opened.outer
        self.block.append((opened.at, lambda v, rng: _pipeline(program._run(inner, v, rng), waits)))


_UNUSED = Random(0)


def _generated(select: str, reader: Reader) -> list[Statement]:
    """What \\gexec runs. Each cell is one message."""
    cells = [sql_text(cell) for cell in values_of(select) if cell is not None]
    made: list[Statement] = []
    weight = Weight()
    try:
        for cell in cells:
            for each in one_message(reader.read(sql) for _, sql, _, _ in pieces(cell) if sql):
                made.append(each)
                weight = weight.plus(Weight.of(each))
    except SqlError as error:
        raise SqlError(f"in a statement made by \\gexec: {error.cause}") from None
    return made


def _pipeline(items: Iterable[Item], waits: bool) -> list[Item]:
    """Statements that the client sends together."""
    sent = list(items)
    places = [index for index, each in enumerate(sent) if isinstance(each, Statement)]
    statements = one_message(each for each in sent if isinstance(each, Statement))
    for index, each in zip(places, statements, strict=True):
        sent[index] = each._replace(pipelined=each.more or not waits or index < len(sent) - 1)
    return sent
