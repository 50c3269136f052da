"""Writing into an --out directory, where other commands have written or are writing."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from sim.base.errors import InputError
from sim.base.files import cannot_write, write_atomically

EARLIER = "earlier"
_PATIENCE = 60  # seconds


def save_files(
    directory: str | PathLike[str],
    files: Mapping[str, str | Path],
    replaced: Callable[[], Iterable[str]] = tuple,
) -> Path | None:
    """Write texts or copies under their relative names, and remove what else `replaced` names.

    If that would lose anything, all of them first go to a new folder under earlier/, which is
    returned. Commands that save at the same time take turns.
    """
    from filelock import SoftFileLock, Timeout

    folder = Path(directory)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with SoftFileLock(folder / ".lock", timeout=_PATIENCE):
            old = [name for name in {*files, *replaced()} if (folder / name).is_file()]
            kept = None
            if not all(name in files and _holds(folder / name, files[name]) for name in old):
                numbered = (folder / EARLIER / str(number) for number in count(1))
                kept = next(each for each in numbered if not each.exists())
                for name in old:
                    write_atomically(kept / name, folder / name)
            # All are written before any is replaced, so that a full disk leaves the old set whole.
            with TemporaryDirectory(prefix=".partial", dir=folder) as staging:
                for name, content in files.items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    write_atomically(Path(staging, name), content)
                for name in files:
                    os.replace(Path(staging, name), folder / name)
            for name in set(old) - files.keys():
                (folder / name).unlink()
    except Timeout as error:
        cause = "another command is saving here; if none is, remove this file"
        raise InputError(cause, error.lock_file) from None
    except OSError as error:
        raise cannot_write(error, error.filename2 or error.filename or folder) from None
    return kept


def _holds(file: Path, content: str | Path) -> bool:
    if isinstance(content, Path):
        return filecmp.cmp(file, content, shallow=False)
    return file.read_bytes() == content.encode()
