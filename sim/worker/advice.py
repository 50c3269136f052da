"""The smallest change of keys with which a worker strands no job, found by checking each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from sim.base.text import roughly
from sim.core.check import violated
from sim.core.mechanism import Model
from sim.core.protocol import derived
from sim.search.explore import explore
from sim.worker.protocols import WORKER, Protocol

_Changes = dict[str, str | bool]
#: Session mode keeps the pooler.
_CHANGES: _Changes = {
    **{key: getattr(WORKER, key) for key in ("start", "reconnect", "fetch", "wake", "notify")},
    "heartbeat": True,
    "pool": "session",
    "barrier": True,
}
_IN_WORDS = {
    "start": "at the start, LISTEN and then fetch",
    "reconnect": "on each new connection, LISTEN and then fetch",
    "fetch": "after a wakeup, fetch until no job is left",
    "wake": "clear the worker's own wakeup flag before the fetch, not after it",
    "notify": "NOTIFY in the transaction that inserts the job",
    "heartbeat": "test the listening connection now and then, and reconnect if it is dead",
    "pool": "listen through a pool in session mode, or on a direct connection",
}


def advise(models: Sequence[Model]) -> list[str]:
    """For one protocol that has failed in some of these models."""
    protocol: Protocol = models[0].protocol

    def passes(**changes: Any) -> bool:
        changed = (replace(each, protocol=replace(protocol, **changes)) for each in models)
        checks = (explore(each, enough=lambda _: True, time_limit=10) for each in changed)
        return not any(violated(each) or "no_verdict" in each for each in checks)

    def smallest(**fixed: Any) -> _Changes | None:
        differing = [each for each in _CHANGES.items() if getattr(protocol, each[0]) != each[1]]
        differing = [e for e in differing if e[0] != "pool" or protocol.pool == "transaction"]
        every = (each for n in range(len(differing) + 1) for each in combinations(differing, n))
        return next((dict(each) for each in every if passes(**fixed, **dict(each))), None)

    said = []
    own, whole = smallest(server="ideal"), smallest()
    if whole:
        spec = derived(protocol, whole, None).spec
        said.append(f"The smallest change that passes is {_spelled(whole)}, which makes {spec}.")
        said += [
            f"{_spelled({key: value})}: {_IN_WORDS[key]}."
            for key, value in whole.items()
            if key != "barrier"
        ]
    if own == {}:
        said.append("Only the lost first LISTEN of released servers strands a job here.")
    if whole and "barrier" in whole:
        said.append(
            "barrier=true: after LISTEN, run a NOTIFY on any other channel, and only then fetch. "
            "A released server's first LISTEN can miss a commit that is under way, and the NOTIFY "
            "waits for that commit. Or keep another session listening in the database."
        )
    return [*said, _poll(protocol)]


def _spelled(changes: _Changes) -> str:
    return ",".join(f"{key}={str(value).lower()}" for key, value in changes.items())


def _poll(protocol: Protocol) -> str:
    if not protocol.poll:
        return "With no timed poll, a stranded job waits until another one wakes a worker."
    each = " for each job that waits" * (protocol.fetch == "one")
    return f"The timed poll bounds that wait at {roughly(protocol.poll / 1e9)} s{each}."
