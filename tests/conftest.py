import gc
import json
import os
import signal
import tempfile
import textwrap
from typing import NamedTuple

import pytest

from sim.base import plugins
from sim.base.garbage import collect_seldom
from sim.cli import main
from sim.core.table import TableMachine
from tests.server import initdb

TableMachine.checked = True
collect_seldom()
# Other tests keep the other cores busy, so a command starts workers only if it is given --jobs.
os.environ["LOKY_MAX_CPU_COUNT"] = "1"

# Under nohup or in a shell's background these are ignored, and so would be by the commands that
# the tests interrupt. A handler, unlike that, is not inherited.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


def pytest_collection_finish():
    gc.freeze()  # or every full collection goes through all the modules and tests again


@pytest.fixture(scope="session", autouse=True)
def _one_initdb():
    with pytest.MonkeyPatch.context() as monkeypatch, tempfile.TemporaryDirectory() as folder:
        initdb.share(monkeypatch, folder)
        yield


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return Ran(status, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    """Save dedented text, or bytes, in the test's directory and give the path."""

    def save(content, name="s.yaml"):
        path = tmp_path / name
        if isinstance(content, str):
            content = textwrap.dedent(content).removeprefix("\n").encode()
        path.write_bytes(content)
        return path

    return save


@pytest.fixture
def no_plugins():
    plugins.loaded.clear()
    yield
    plugins.loaded.clear()
