"""The two ways a command fails without a traceback."""

from __future__ import annotations

from collections.abc import Iterable


class InputError(ValueError):
    """Bad input: a file, a flag or an argument. Commands exit 2."""

    def __init__(self, cause: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(cause, file, line)
        self.cause = cause
        self.file = file
        self.line = line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.cause}" if place else self.cause


class NoVerdict(RuntimeError):
    """A tool is missing, crashed or ran out of time. Commands exit 3."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """The cause for a misspelt name, with the nearest known one or else all of them."""
    from difflib import get_close_matches

    names = {each.lower(): each for each in known}
    close = get_close_matches(name.lower(), names, n=1)
    hint = f"did you mean {names[close[0]]!r}?" if close else f"known: {', '.join(names.values())}"
    return f"unknown {kind} {name!r}; {hint}"
