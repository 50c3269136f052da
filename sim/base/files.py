"""Reading files as people save them, writing them atomically, and finding bundled ones."""

from __future__ import annotations

import errno
import json
import os
import shutil
from pathlib import Path
from typing import Any

from sim.base.errors import InputError, NoVerdict

MIB = 1 << 20
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def bundled(*parts: str) -> Path:
    """A path under specs/ or models/: in the wheel, or else in the checkout."""
    package = Path(__file__).resolve().parents[1]
    root = package / "_data"
    return (root if root.is_dir() else package.parent).joinpath(*parts)


def read_text(path: str | Path, *, limit: int = 16 * MIB) -> str:
    """The text of a UTF-8, UTF-16 or UTF-32 file, with no BOM and with \\n line ends."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the file: {_reason(error)}", str(path)) from None
    if len(data) > limit:
        raise InputError(f"the file is larger than the limit of {limit // MIB} MiB", str(path))
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("not UTF-8 or UTF-16 text; save it as UTF-8", str(path), line) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: str | Path) -> Any:
    text = read_text(path, limit=512 * MIB)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", str(path), error.lineno) from None
    except (RecursionError, ValueError):
        raise InputError("JSON nested too deeply, or a number too long", str(path)) from None


def write_atomically(path: str | Path, content: str | bytes | Path) -> None:
    """Replace the file in one step, so that an interrupt leaves the old one or the new one.

    A Path is a file to copy.
    """
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            if isinstance(content, Path):
                shutil.copyfile(content, partial)
            else:
                partial.write_bytes(content.encode() if isinstance(content, str) else content)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise cannot_write(error, path) from None


def cannot_write(error: OSError, path: str | Path) -> InputError | NoVerdict:
    """A full disk is no fault of the input."""
    if error.errno in NO_ROOM:
        return NoVerdict(f"cannot write {path}: {_reason(error)}")
    return InputError(f"cannot write the file: {_reason(error)}", str(path))


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)
