"""The `script` key: a list of `session: SQL`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sim.base.errors import InputError
from sim.scenario.fields import Name, describe
from sim.scenario.programs import Programs
from sim.scenario.scenario import Source, Step
from sim.sql.program import PRESETS
from sim.sql.reader import Reader

MAX_SCRIPT_SESSIONS = 10_000
_NAME: TypeAdapter[str] = TypeAdapter(Name)


def read_steps(source: Source, programs: Programs) -> tuple[Step, ...]:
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
    return tuple(steps)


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
