"""Running independent tasks on the local cores or on a Dask cluster, with the same results."""

from __future__ import annotations

import os
import signal
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from cloudpickle import dumps, loads

from sim.base import plugins as loader
from sim.base.errors import InputError, NoVerdict
from sim.base.files import read_text
from sim.base.garbage import collect_seldom
from sim.base.journal import Journal, code_digest

if TYPE_CHECKING:
    from collections.abc import Generator

Task = TypeVar("Task")
Value = TypeVar("Value")
Plugins = tuple[tuple[str, str], ...]  # path and text

#: Worker deaths in a row, with no task finished between them, after which we give up.
DEATHS = 3
CONNECT_SECONDS = 15
_loaded: Plugins = ()


def local_cores() -> int:
    """The cores that this process may use, heeding its affinity and its container's quota."""
    from loky import cpu_count

    return int(cpu_count())


def run_tasks(
    function: Callable[[Task], Value],
    tasks: Iterable[Task],
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    journal: str | Path | None = None,
    on_done: Callable[[], object] | None = None,
    until: Callable[[Value], object] | None = None,
) -> list[Value]:
    """`[function(task) for task in tasks]`, in parallel. Both must be picklable.

    `jobs` is the number of local processes, by default one per core. `scheduler` is the address
    of a Dask scheduler to use in their place. With a `journal` directory each JSON-ready result
    is saved as it arrives, and a later call takes it from there if the task, the plugins and
    notifysim are all unchanged. `on_done` is called once per finished task. The first error in
    a task stops the rest and is raised here. A result for which `until` is true also stops the
    rest, and then only the finished results are returned.
    """
    if jobs is not None and (isinstance(jobs, bool) or not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"jobs must be a whole number of at least 1, not {jobs!r}")
    listed = list(tasks)
    plugins = tuple((str(path), read_text(path)) for path in loader.loaded)
    saved = Journal(Path(journal), (function, plugins), listed) if journal is not None else None
    results: dict[int, Value] = saved.load() if saved else {}
    tick = on_done or (lambda: None)
    for _ in results:
        tick()

    todo = {index: task for index, task in enumerate(listed) if index not in results}
    if scheduler is not None and todo:
        finished = _on_dask(function, todo, plugins, scheduler)
    elif len(todo) > 1 and (workers := min(jobs or local_cores(), len(todo))) > 1:
        finished = _on_cores(function, todo, plugins, workers)
    else:
        finished = ((index, function(task)) for index, task in todo.items())
    with closing(finished):
        for index, value in finished:
            results[index] = value
            if saved:
                saved.save(index, value)
            tick()
            if until and until(value):
                break
    return [results[index] for index in sorted(results)]


def _on_cores(
    function: Callable[[Task], Value], todo: dict[int, Task], plugins: Plugins, workers: int
) -> Generator[tuple[int, Value], None, None]:
    """loky, unlike multiprocessing, does not run the caller's script again in each worker."""
    from concurrent.futures import FIRST_COMPLETED, wait
    from itertools import islice

    from loky import BrokenProcessPool, ProcessPoolExecutor

    todo = dict(todo)
    deaths = 0
    # Killed workers cannot clean up, so their temporary files go where we can.
    with tempfile.TemporaryDirectory(prefix="notifysim-", ignore_cleanup_errors=True) as scratch:
        while todo:
            pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(scratch,))
            waiting = iter(list(todo))
            running: dict[Any, int] = {}
            try:
                while todo:
                    with _sigint_blocked():
                        for index in islice(waiting, 2 * workers - len(running)):
                            running[pool.submit(_call, dumps((function, todo[index])), plugins)] = (
                                index
                            )
                    done, _ = wait(running, return_when=FIRST_COMPLETED)
                    for future in sorted(done, key=lambda each: each.exception() is not None):
                        value = future.result()
                        index = running.pop(future)
                        del todo[index]
                        deaths = 0
                        yield index, value
            except BrokenProcessPool:
                deaths += 1
                if deaths == DEATHS:
                    raise NoVerdict(
                        f"a worker process died {DEATHS} times in a row, perhaps for lack of "
                        "memory; try fewer --jobs"
                    ) from None
            finally:
                with _sigint_blocked():
                    _shut_down(pool, kill=bool(todo))


def _shut_down(pool: Any, *, kill: bool) -> None:
    """Killing the workers kills their children too."""
    feeder = getattr(getattr(pool, "_call_queue", None), "_thread", None)
    pool.shutdown(kill_workers=kill)
    # loky does not wait for this thread, which removes the queue's semaphores as it ends. If
    # Python exits in the middle of that, the user is warned of a leak.
    if feeder:
        feeder.join(1)


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """A worker inherits the mask, so Ctrl-C cannot catch it half started."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _start_worker(scratch: str) -> None:
    import threading

    collect_seldom()
    tempfile.tempdir = scratch
    # The parent answers Ctrl-C. A handler, unlike SIG_IGN, is not passed on to TLC.
    signal.signal(signal.SIGINT, lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
    threading.Thread(target=_die_with, args=(os.getppid(), scratch), daemon=True).start()


def _die_with(parent: int, scratch: str) -> None:
    """Leave nothing running if the parent is killed outright."""
    import shutil
    import time

    import psutil

    while os.getppid() == parent:
        time.sleep(0.5)
    for child in psutil.Process().children(recursive=True):
        child.kill()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)


def _call(packed: bytes, plugins: Plugins) -> Any:
    """The task comes pickled, since it may hold classes that only a loaded plugin has."""
    _load(plugins)
    function, task = loads(packed)
    try:
        return function(task)
    except (InputError, NoVerdict):
        raise
    except Exception as error:
        # Only here is the traceback at hand to tell whether a plugin is to blame.
        raise loader.blame(error) or error from None


def _load(plugins: Plugins) -> None:
    """Give this worker the caller's plugins. A Dask worker outlives them, and may lack the file."""
    global _loaded
    if plugins == _loaded:
        return
    if _loaded:
        loader.loaded.clear()
    _loaded = plugins
    for path, text in plugins:
        if Path(path).is_file() and read_text(path) == text:
            loader.load(path)
        else:
            with tempfile.TemporaryDirectory(prefix="notifysim-") as folder:
                copy = Path(folder, Path(path).name)
                copy.write_text(text, encoding="utf-8")
                loader.load(copy)


def _call_remotely(packed: bytes, plugins: Plugins, digest: str) -> tuple[Any, Exception | None]:
    """Our own errors travel as values, or Dask would log each with a traceback."""
    try:
        if digest != code_digest():
            raise NoVerdict("a Dask worker has another version of notifysim; install the same one")
        return _call(packed, plugins), None
    except (InputError, NoVerdict) as error:
        return None, error


def _on_dask(
    function: Callable[[Task], Value], todo: dict[int, Task], plugins: Plugins, address: str
) -> Generator[tuple[int, Value], None, None]:
    try:
        import distributed
    except ImportError:
        raise NoVerdict("--scheduler needs Dask: in a clone, pip install '.[dask]'") from None
    from concurrent.futures import CancelledError
    from functools import partial

    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot read {address!r} as a scheduler's address: {error}") from None
    except OSError:
        raise NoVerdict(f"no Dask scheduler answers at {address}") from None
    with client:
        try:
            # Tasks go inside partials so that Dask does not look into them for its own keys.
            calls = [
                partial(_call_remotely, dumps((function, task)), plugins, code_digest())
                for task in todo.values()
            ]
            futures: Sequence[Any] = client.map(_apply, calls, key="notifysim", pure=False)
            index_of = {future.key: index for future, index in zip(futures, todo, strict=True)}
            for future in dask.as_completed(futures, loop=client.loop):
                value, failure = future.result()
                if failure:
                    raise failure
                future.release()
                yield index_of[future.key], value
        except dask.KilledWorker:
            raise NoVerdict("one task keeps killing Dask workers, perhaps for memory") from None
        except (CancelledError, dask.comm.CommClosedError):
            raise NoVerdict(f"lost the Dask scheduler at {address}") from None


def _apply(call: Callable[[], Value]) -> Value:
    return call()
