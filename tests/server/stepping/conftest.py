import pytest

from sim.base.errors import NoVerdict
from sim.server.stepping import binary, tracer
from sim.server.stepping.stepper import stepping
from sim.server.template import Server
from tests.server import servers
from tests.server.stepping.helpers import play


@pytest.fixture(scope="package")
def _stepper():
    try:
        tracer.check_platform()
    except NoVerdict as error:
        pytest.skip(str(error))
    with stepping(Server(str(servers.bin_dir()))) as stepper:
        try:
            play(stepper, "n NOTIFY a")
        except NoVerdict as error:
            if "not permitted to trace" not in str(error):
                raise
            pytest.skip(str(error))
        yield stepper


@pytest.fixture
def stepper(_stepper):
    """One initdb for all; every test has a fresh server."""
    _stepper.stop()
    yield _stepper
    _stepper.stop()


@pytest.fixture
def bin_dir(_stepper):
    """A build that may be traced here."""
    return _stepper.cluster.bin_dir


@pytest.fixture
def sabotage(monkeypatch, bin_dir):
    """Gives traced backends a bug, by replacing the start of a function with machine code."""
    from elftools.elf.elffile import ELFFile

    def replace(function, code, then=None):
        with open(bin_dir / "postgres", "rb") as file:
            table = ELFFile(file).get_section_by_name(".gnu.hash")
            at = table.get_symbol(function)["st_value"]
            if then:
                distance = table.get_symbol(then)["st_value"] - at - len(code) - 5
                code += b"\xe9" + distance.to_bytes(4, "little", signed=True)
        patches = binary.Binary.patches

        def patched(self, locks):
            usual, traps = patches(self, locks)
            return usual | {at: code}, traps

        monkeypatch.setattr(binary.Binary, "patches", patched)

    return replace
