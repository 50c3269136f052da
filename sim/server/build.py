"""A PostgreSQL build: its directory, its version, and how an unprivileged user can run it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from sim.base.errors import InputError

OLDEST = (13, 5)  # before it, notifiers signalled from ProcessCompletedNotifies


def environment() -> dict[str, str]:
    """Ours, without the variables that point PostgreSQL's programs at another cluster."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    return kept | {"LC_ALL": "C", "TZ": "GMT"}


@dataclass(frozen=True)
class Build:
    bin_dir: Path
    version: str  # as it prints it: "18.6", "19devel"
    major: int
    #: Set for a copy, whose programs may still name the original's libraries.
    lib_dir: Path | None = None

    @classmethod
    def at(cls, bin_dir: str | Path) -> Build:
        given, path = str(bin_dir), Path(os.path.expanduser(bin_dir)).absolute()
        for program in ("postgres", "initdb"):
            if not shutil.which(path / program):
                raise InputError(_no_program(path, program), given)
        try:
            said = _output(path / "postgres", "--version")
        except (OSError, subprocess.SubprocessError) as error:
            reason = getattr(error, "stderr", None) or error
            raise InputError(f"cannot run postgres --version: {reason}".strip(), given) from None
        match = re.search(r"\(PostgreSQL\) ((\d+)(?:\.(\d+))?\S*)", said)
        if not match:
            raise InputError(f"postgres --version printed {said[:80]!r}, not a version", given)
        if (int(match[2]), int(match[3] or 0)) < OLDEST:
            raise InputError(f"PostgreSQL {match[1]} is older than any model; use 13.5 or later")
        return cls(path.resolve(), match[1], int(match[2]))

    @property
    def protocol(self) -> str:
        """The protocol that releases of this version have."""
        return "pg19" if self.major >= 19 else "pg18"

    def copied_to(self, target: Path) -> Build:
        """The installation under `target`, for a user who cannot enter, say, root's home.

        PostgreSQL finds its files relative to its programs, so the layout is kept.
        """
        flags = ("--bindir", "--libdir", "--pkglibdir", "--sharedir")
        said = _output(self.bin_dir / "pg_config", *flags)
        parts = [Path(line).resolve() for line in said.splitlines()]
        prefix = Path(os.path.commonpath(parts))
        shared_libraries = parts[0].parent not in parts[1].parents  # such as all of /usr/lib
        for part in set(parts) - ({parts[1]} if shared_libraries else set()):
            if part.is_dir() and not any(other in part.parents for other in parts):
                copy = target / part.relative_to(prefix)
                shutil.copytree(part, copy, symlinks=True, copy_function=_link_or_copy)
        for folder in (target, *target.rglob("*")):
            if folder.is_dir() and not folder.is_symlink():
                folder.chmod(0o755)
        bin_dir, lib_dir = (target / part.relative_to(prefix) for part in parts[:2])
        if not _output(bin_dir / "pg_config", "--sharedir").startswith(str(target)):
            raise OSError("this build works only where it was installed")  # as conda-forge's
        return replace(self, bin_dir=bin_dir, lib_dir=lib_dir)


def _link_or_copy(source: str, target: str) -> None:
    if os.stat(source).st_mode & 0o004:
        try:
            return os.link(source, target)
        except OSError:
            pass  # another file system
    shutil.copyfile(source, target)
    os.chmod(target, 0o755)


def _output(*command: str | Path) -> str:
    return subprocess.run(
        command, env=environment(), stdin=subprocess.DEVNULL, capture_output=True,
        text=True, errors="replace", timeout=30, check=True,
    ).stdout  # fmt: skip


def _no_program(path: Path, program: str) -> str:
    if shutil.which(path / "bin" / program):
        return f"no {program} here; did you mean {path / 'bin'}?"
    problem = f"no {program} here" if os.path.isdir(path) else "not a directory"
    return f"{problem}; name the directory with postgres and initdb, as pg_config --bindir does"


def server_protocol(bin_dir: str | Path) -> str:
    """The name that a run on this server gets, and the model to compare it with by default."""
    return Build.at(bin_dir).protocol
