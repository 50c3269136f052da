"""Writing into an --out directory, where other commands have written or are writing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import count
from os import PathLike
from pathlib import Path

from sim.base.errors import InputError
from sim.base.files import write_atomically

EARLIER = "earlier"
_PATIENCE = 60  # seconds


def save_files(
    directory: str | PathLike[str],
    files: Mapping[str, str],
    replaced: Callable[[], Iterable[str]] = tuple,
) -> Path | None:
    """Write texts under their relative names, and remove the other files that `replaced` names.

    If that would lose anything, all of them first go to a new folder under earlier/, which is
    returned. Commands that save at the same time take turns.
    """
    from filelock import SoftFileLock, Timeout

    folder = Path(directory)
    new = {name: text.encode() for name, text in files.items()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with SoftFileLock(folder / ".lock", timeout=_PATIENCE):
            there = [name for name in {*new, *replaced()} if (folder / name).is_file()]
            old = {name: (folder / name).read_bytes() for name in there}
            kept = None
            if not old.items() <= new.items():
                numbered = (folder / EARLIER / str(number) for number in count(1))
                kept = next(each for each in numbered if not each.exists())
                for name, content in old.items():
                    write_atomically(kept / name, content)
            for name, content in new.items():
                write_atomically(folder / name, content)
            for name in old.keys() - new.keys():
                (folder / name).unlink()
    except Timeout as error:
        cause = "another command is saving here; if none is, remove this file"
        raise InputError(cause, error.lock_file) from None
    except OSError as error:
        raise InputError(f"cannot write the file: {error.strerror}", error.filename) from None
    return kept
