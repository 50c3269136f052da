import functools
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from sim.server.template import Server, templated
from tests.server.builds import RETURN_0, sabotaged
from tests.server.stepping.conftest import _stepper, bin_dir  # noqa: F401


@pytest.fixture(scope="package")
def sound(_stepper):  # noqa: F811
    """The installed build, with one initdb for all."""
    with templated(Server(str(_stepper.cluster.bin_dir))) as server:
        yield server


@pytest.fixture(scope="package")
def broken(sound):
    """Gives the same server with a function that does nothing, or something else."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder).chmod(0o755)

        @functools.cache
        def built(function, code):
            programs = sabotaged(Path(sound.bin_dir), Path(folder), function, code)
            return replace(sound, bin_dir=str(programs))

        yield lambda function, code=RETURN_0: built(function, code)
