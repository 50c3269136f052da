"""Generated scripts for the designs that keep a map from channels to listeners.

Where tests.server.runs.strategies looks for the corners of the SQL, these look for those of
SignalBackends: many listeners on few channels, LISTEN and UNLISTEN in every order within one
transaction, sessions that come back in another slot, and batches of whole pages.
"""

from __future__ import annotations

from itertools import groupby
from typing import Any

from hypothesis import strategies as st

_CHANNELS = "abcd"
_SERIES = "SELECT pg_notify('{}', rpad(i::text, 7990, '.')) FROM generate_series(1, {}) AS i"
_OPENS = ("BEGIN", "START", "COMMIT AND CHAIN", "ROLLBACK AND CHAIN")


@st.composite
def crowds(draw: st.DrawFn, *, small_queue: bool) -> dict[str, Any]:
    """A scenario as a dict. `small_queue` if the server has max_notify_queue_pages."""

    def some(*choices: Any) -> Any:
        return draw(st.sampled_from(choices))

    def action() -> str:
        channel = some(*_CHANNELS)
        return str(some(*[f"LISTEN {channel}"] * 3, *[f"UNLISTEN {channel}"] * 2, "UNLISTEN *"))

    def notify() -> str:
        channel = some(*_CHANNELS, "nobody")
        pages = some(0, 0, 0, 0, 1, 1, 2, 3, 5, 33, 66 if small_queue else 4)
        return _SERIES.format(channel, pages) if pages else f"NOTIFY {channel}"

    def move() -> list[str]:
        kind = some(*["notify"] * 8, *["action"] * 2, *["block"] * 4, "usage", "usage", "other")
        if kind == "block":
            body = [some(action, action, action, notify)() for _ in range(some(2, 3, 4))]
            return ["BEGIN", *body, some("COMMIT", "COMMIT", "COMMIT", "ROLLBACK")]
        if kind == "other":
            return [some("BEGIN", "COMMIT", "\\q")]
        if kind == "usage":
            return ["SELECT pg_notification_queue_usage()"]
        return [action() if kind == "action" else notify()]

    sessions = [f"s{number}" for number in range(some(3, 4, 4, 6, 6, 20))]
    crowded = some(*_CHANNELS)
    script = [{name: f"LISTEN {some(*_CHANNELS)}"} for name in sessions[:4]]
    script += [{name: f"LISTEN {crowded}"} for name in sessions[4:]]
    for _ in range(some(10, 30, 50)):
        name = some(*sessions)
        script += [{name: sql} for sql in move()]
    scenario: dict[str, Any] = {}
    if small_queue and draw(st.booleans()):
        scenario["settings"] = {"max_notify_queue_pages": 64}
    if elsewhere := draw(st.sets(st.sampled_from(sessions[:4]), max_size=2)):
        scenario["databases"] = dict.fromkeys(sorted(elsewhere), "db2")
    return scenario | {"script": script}


def without_idle_transactions(scenario: dict[str, Any]) -> dict[str, Any]:
    """The script with each transaction committed before another session's turn."""
    script = []
    for (name,), steps in groupby(scenario["script"], key=tuple):
        turn = list(steps)
        opens = any(step[name].startswith(_OPENS) for step in turn)
        script += turn + [{name: "COMMIT"}] * opens
    return scenario | {"script": script}
