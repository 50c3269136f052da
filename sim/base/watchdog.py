"""Running a program that must not outlive us, however we die.

A small process of its own session stands between. It holds one end of a pipe, and when the other
closes, it kills the program and removes its folder.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from typing import IO


def run(command: list[str], folder: str, output: IO[bytes], timeout: float | None = None) -> None:
    """Run in a scratch folder, which is removed if we die. Raises TimeoutExpired."""
    with subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, folder, *command],
        stdin=subprocess.PIPE,
        stdout=output,
        stderr=output,
        start_new_session=True,
    ) as watchdog:
        assert watchdog.stdin is not None
        try:
            watchdog.wait(timeout)
        except BaseException:
            # Any byte says that we are alive, and will see to the folder ourselves.
            if watchdog.poll() is None:
                os.write(watchdog.stdin.fileno(), b".")
            raise


def _watch(folder: str, command: list[str]) -> None:
    program = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL)
    orphaned = threading.Event()

    def await_parent() -> None:
        if not os.read(0, 1):
            orphaned.set()
        program.kill()

    threading.Thread(target=await_parent, daemon=True).start()
    program.wait()
    if orphaned.is_set():
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(sys.argv[1], sys.argv[2:])
