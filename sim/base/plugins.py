"""Running users' Python files, and laying the blame for an error on them."""

from __future__ import annotations

import sys
import traceback
from pathlib import Path
from types import ModuleType

from sim.base.errors import InputError
from sim.base.files import read_text

#: By file, in the order of loading.
loaded: dict[Path, ModuleType] = {}


def load(path: str | Path) -> ModuleType:
    """Run the file, once."""
    file = Path(path).resolve()
    if file not in loaded:
        source = read_text(path)
        module = ModuleType(f"notifysim_plugin_{len(loaded)}")
        module.__file__ = str(file)
        sys.modules[module.__name__] = module  # dataclasses and pickle look classes up there
        try:
            exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
        except SyntaxError as error:
            raise InputError(f"SyntaxError: {error.msg}", str(path), error.lineno) from None
        except Exception as error:
            raise blame(error, file) or error from None
        loaded[file] = module
    return loaded[file]


def blame(error: BaseException, *more: Path) -> InputError | None:
    """The error as bad input at a plugin's line, if a plugin's code was running."""
    files = {str(file) for file in (*loaded, *more)}
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in files]
    if not frames:
        return None
    return InputError(f"{type(error).__name__}: {error}", frames[-1].filename, frames[-1].lineno)
