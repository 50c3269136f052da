"""Many clusters of one build for the price of one initdb."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from sim.server import coverage
from sim.server.cluster import Cluster

#: A search makes and removes thousands of files, which takes seconds on some disks.
_MEMORY, _ROOM = "/dev/shm", 4 << 30


def _has_room_in_memory() -> bool:
    if "TMPDIR" in os.environ or not os.access(_MEMORY, os.W_OK):
        return False
    return shutil.disk_usage(_MEMORY).free > _ROOM


@dataclass(frozen=True)
class Server:
    """What a worker needs to start a cluster of its own."""

    bin_dir: str
    settings: Mapping[str, str] = field(default_factory=dict)
    #: The folder of a cluster that was never started, to copy in place of another initdb.
    template: Path | None = None
    #: What traces call the build, if not by its version.
    label: str = ""


class Copy(Cluster):
    """A cluster of a Server. On a build with --enable-coverage it counts async.c's lines."""

    _initdb_options = ("--wal-segsize=1",)
    #: Settings that the user's may override.
    _defaults: Mapping[str, object] = {
        "fsync": "off",
        "shared_buffers": "16MB",
        "checkpoint_timeout": "1d",
        "wal_level": "minimal",
        "max_wal_senders": 0,
        "dynamic_shared_memory_type": "mmap",  # in the cluster's folder, which is removed
        "update_process_title": "off",
        "log_min_error_statement": "panic",
    }

    def __init__(self, server: Server) -> None:
        super().__init__(server.bin_dir)
        self.server = server
        if server.template and os.access(server.template, os.W_OK):
            # Inside the template's folder, since a worker that is killed cannot remove its own.
            self._parents = (server.template, *self._parents)
        elif _has_room_in_memory() and self._user_can("-x", self.build.bin_dir / "postgres"):
            self._parents = (_MEMORY, *self._parents)
        self.bin_dir = self.build.bin_dir  # `build` may become a copy
        self._counters = coverage.counters(self.bin_dir)

    @property
    def label(self) -> str:
        return self.server.label or f"server {self.build.version}"

    @property
    def counts_lines(self) -> bool:
        return self._counters is not None

    def lines(self) -> coverage.Lines:
        """Of the processes that have exited."""
        return coverage.read(self._counters, self.directory / "gcov") if self._counters else {}

    def start(self, settings: Mapping[str, object] | None = None) -> None:
        workers = {"io_method": "sync"} if self.build.major >= 18 else {}
        super().start({**workers, **self._defaults, **self.server.settings, **(settings or {})})

    def _initdb(self) -> None:
        if self._counters:
            folder = self.directory / "gcov"
            self.variables = coverage.collect(self._counters, folder)
            self._cleanup.callback(folder.chmod, 0o700)
        template = self.server.template
        if template != self.directory.parent or (template / "install").exists():
            return super()._initdb()
        self._copy_data(template / "data")


@contextmanager
def templated(server: Server) -> Iterator[Server]:
    """The same server, with a template for as long as the context lasts."""
    with Copy(server) as template:
        yield replace(server, bin_dir=str(template.bin_dir), template=template.directory)
