"""Where the tests find a PostgreSQL server."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from tests.paths import ROOT


@functools.cache
def _found():
    command = [ROOT / "tools" / "install-postgres.sh", "--find"]
    return subprocess.run(command, capture_output=True, text=True)


def bin_dir():
    """The server's programs. Without any, the test fails in CI and is skipped elsewhere."""
    found = _found()
    if found.returncode == 0:
        return Path(found.stdout.strip())
    reason = "no PostgreSQL server: run tools/install-postgres.sh or set NOTIFYSIM_POSTGRES"
    if found.returncode != 1 or os.environ.get("CI", "").lower() in ("true", "1"):
        pytest.fail(found.stderr.strip() or reason, pytrace=False)
    pytest.skip(reason)
