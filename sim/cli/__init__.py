"""The command line. Each command is a module here with `main(argv) -> exit status`."""

from __future__ import annotations

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TextIO

from sim.base.errors import InputError, NoVerdict
from sim.base.files import NO_ROOM
from sim.base.garbage import collect_seldom
from sim.base.text import printable

COMMANDS = {
    "review": "tell whether a patched build is worse than its base",
    "check": "model-check protocols with TLC",
    "hunt": "search for schedules that break a protocol; needs no Java",
    "replay": "step through a saved trace",
    "list": "show protocols, situations, properties, scenarios and profiles",
    "import": "find what went wrong in a server's logs and replay them or observe effects",
    "diagnose": "watch a running server, and say whether LISTEN/NOTIFY is in trouble",
    "capacity": "find how many times its load a workload can grow",
    "calibrate": "make a cost profile of this machine from a real server",
    "report": "redraw the HTML report of a saved result",
}
BAD_INPUT, NO_VERDICT, INTERRUPTED, BROKEN_PIPE = 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    arguments = [*(sys.argv[1:] if argv is None else argv)]  # here `list` may be the command
    if arguments[:1] == ["help"]:
        arguments = [*arguments[1:], "--help"]
    command = arguments.pop(0) if arguments and arguments[0] in COMMANDS else "simulate"
    return guarded(
        lambda: import_module(f"sim.cli.{command}").main(arguments), own_process=argv is None
    )


def guarded(command: Callable[[], int], *, own_process: bool) -> int:
    """Run a command, and turn each way of failing into a message and an exit status."""
    if own_process:
        _prepare_process()
    try:
        try:
            return int(command())
        finally:
            print(end="", flush=True)  # after --help too, while a failure can still be told
    except InputError as error:
        return _fail(f"error: {error}", BAD_INPUT)
    except NoVerdict as error:
        return _fail(f"no verdict: {error}", NO_VERDICT)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)
    except BrokenPipeError:
        _give_up(sys.stdout)
        return BROKEN_PIPE
    except MemoryError:
        return _fail("no verdict: out of memory", NO_VERDICT)
    except Exception as error:
        if not (isinstance(error, OSError) and error.errno in NO_ROOM):
            return _crashed(error)
        _give_up(sys.stdout)
        where = error.filename or "the output"
        return _fail(f"no verdict: cannot write {where}: {error.strerror}", NO_VERDICT)


def _give_up(stream: TextIO) -> None:
    """Python would complain again when it flushes on its way out, and exit 120."""
    if stream in (sys.__stdout__, sys.__stderr__):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _prepare_process() -> None:
    collect_seldom()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if threading.current_thread() is threading.main_thread():
        # So that servers, workers and partial files are cleaned up after `kill` too.
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def _crashed(error: Exception) -> int:
    import traceback

    from sim.base.plugins import blame

    if blamed := blame(error):
        return _fail(f"error: {blamed}", BAD_INPUT)
    # Python's own status for this is 1, which here means that a property was violated.
    traceback.print_exception(error)
    return _fail("no verdict: this is a bug in notifysim", NO_VERDICT)


def _fail(message: str, status: int) -> int:
    try:
        print("notifysim: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    except OSError:
        _give_up(sys.stderr)
    return status
