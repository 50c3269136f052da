"""The `script` key: a list of `session: SQL`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sim.base.errors import InputError
from sim.scenario.fields import Name, describe
from sim.scenario.programs import Programs
from sim.scenario.scenario import Source, Step
from sim.sql.binder import Binder
from sim.sql.lexer import OverLimit
from sim.sql.pgbench import Variables, presets
from sim.sql.program import PRESETS, Item
from sim.sql.reader import Reader
from sim.sql.statement import EXECUTE, PREPARE, Statement
from sim.sql.weight import Weight

MAX_SCRIPT_SESSIONS = 10_000
_NAME: TypeAdapter[str] = TypeAdapter(Name)


def read_steps(source: Source, programs: Programs, seed: int) -> tuple[Step, ...]:
    script = source.data["script"]
    if not isinstance(script, list) or not script:
        cause = f"script: expected a list of steps like `- l: LISTEN c`, not {describe(script)}"
        raise source.error(cause, "script")
    steps = []
    variables: dict[str, set[str]] = {}
    for index, item in enumerate(script):
        try:
            step = _step(item, programs, _at_step(programs.reader, index), variables)
            if len(variables) > MAX_SCRIPT_SESSIONS:
                raise InputError(f"over the limit of {MAX_SCRIPT_SESSIONS:,} sessions in a script")
        except InputError as error:
            if error.line is not None:
                raise
            keys = list(item)[:1] if isinstance(item, dict) else []
            raise source.error(f"step {index}: {error}", "script", index, *keys) from None
        steps.append(step)
    if programs.reader.sampled and programs.weight.estimated:
        _weigh(source, steps, seed)
    return tuple(steps)


def _weigh(source: Source, steps: list[Step], seed: int) -> None:
    """Variables and EXECUTE can make more notifications than the text shows."""
    weight = Weight()
    binders: dict[str, Binder] = {}
    for index, name, item in script_items(steps, seed):
        if not isinstance(item, Statement):
            continue
        binder = binders.setdefault(name, Binder(lenient=True))
        if item.kind == PREPARE:
            binder.apply(item)
        try:
            weight = weight.plus(Weight.of(binder.bind(item) if item.kind == EXECUTE else item))
        except OverLimit as error:
            raise source.error(f"step {index}: {error.cause}", "script", index) from None


def script_items(steps: Sequence[Step], seed: int) -> Iterator[tuple[int, str, Item]]:
    """Each step's number, session and items. A session has its own variables and random values."""
    states: dict[str, tuple[Variables, Random]] = {}
    for step, (name, program) in enumerate(steps):
        if name not in states:
            states[name] = presets(seed), Random(f"{seed}/{name}")
        for item in program.run(*states[name]):
            yield step, name, item


def _at_step(reader: Reader, index: int) -> Reader:
    own = tuple(each for each in reader.effects if each.steps is None or index in each.steps)
    return reader if len(own) == len(reader.effects) else replace(reader, effects=own)


def _step(item: Any, programs: Programs, reader: Reader, variables: dict[str, set[str]]) -> Step:
    if not isinstance(item, dict) or not item:
        raise InputError(f"expected `session: SQL`, not {describe(item)}")
    if len(item) > 1:
        raise InputError(
            "one step has one session; start the next with '- ', "
            "and quote SQL that has a comma inside { }"
        )
    ((session, sql),) = item.items()
    try:
        name = _NAME.validate_python(session)
    except ValidationError:
        raise InputError("a session's name has 1 to 63 bytes and no control characters") from None
    known = variables.setdefault(name, set())
    program = programs.read(sql, reader, PRESETS - known)
    if program.pipelines:
        raise InputError("pipelines belong in `sessions`; in a script, join statements with \\;")
    step = Step(name, program)
    _check_variables(step, known)
    return step


def _check_variables(step: Step, known: set[str]) -> None:
    known |= step.program.sets
    for name, line in step.program.uses.items():
        if name not in known and name not in PRESETS:
            cause = f"unknown variable :{name}; set it with \\set {name} ... in this session"
            raise InputError(cause, step.program.file, line if step.program.line > 1 else None)
