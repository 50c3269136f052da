"""The workloads that calibration times, and which costs each set of them decides."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from sim.core.run import Run, Values
from sim.notify.timed.fit import COMMIT, LISTENS, STATEMENT, WAKEUP, Knob

_INSERT = "INSERT INTO stand_in DEFAULT VALUES;"
_NOTIFY = "NOTIFY c;"
_BATCH = "SELECT pg_notify('c', i::text) FROM generate_series(1, {}) AS i;"
_BOTH = f"BEGIN;\n{_INSERT}\n{_NOTIFY}\nCOMMIT;"
_UNFLUSHED = f"BEGIN;\nSET LOCAL synchronous_commit = off;\n{_INSERT}\nCOMMIT;"
CHURN = "LISTEN c_:client_id;\nUNLISTEN c_:client_id;"
_CHATTER = "LISTEN c;\nNOTIFY c;"


@dataclass(frozen=True)
class Probe:
    """Clients in a closed loop, perhaps beside listeners. Its figure is transactions a second."""

    name: str
    clients: int
    loop: str
    idle: int = 0  # listeners on channels that nobody notifies
    elsewhere: bool = False  # the clients are in another database than those
    channels: int = 0  # that the one client listens on, besides
    readers: int = 0  # listeners on c
    #: The clients answer each other in place of a loop, and the figure is round trips a second.
    ping_pong: bool = False
    #: Run by the Python clients of --server, not by pgbench.
    python: bool = False
    #: Transactions to simulate, chosen so that each probe takes about as long.
    length: int = 200

    def scenario(self) -> Values:
        sessions: Values = {
            "idle": {"count": self.idle, "setup": "LISTEN idle_:client_id"},
            "readers": {"count": self.readers, "setup": "LISTEN c"},
            "clients": {"count": self.clients, "loop": self.loop},
        }
        if self.channels:
            sessions["clients"]["setup"] = {"repeat": self.channels, "sql": "LISTEN other_:i"}
        if self.ping_pong:
            answer = {"count": 1, "on_notify": "NOTIFY pong"}
            sessions["clients"] = answer | {"setup": "LISTEN ping", "start": "NOTIFY pong"}
            sessions["pong"] = answer | {"setup": "LISTEN pong", "on_notify": "NOTIFY ping"}
        return {
            "sessions": {name: keys for name, keys in sessions.items() if keys["count"]},
            "databases": {"clients": self.database} if self.elsewhere else {},
        }

    @property
    def database(self) -> str:
        return "elsewhere" if self.elsewhere else "postgres"

    def rate(self, run: Run) -> float:
        totals = run["totals"]
        return float(
            totals["deliveries_per_s"] / 2 if self.ping_pong else totals["transactions_per_s"]
        )


@dataclass(frozen=True)
class Stage:
    probes: tuple[Probe, ...]
    knobs: tuple[Knob, ...]


def stages(cores: int) -> list[Stage]:
    """In the order of fitting. Each depends little on the costs that later ones decide."""
    busy = min(2 * cores, 64)
    round_trips = Stage(
        (
            Probe("NOTIFY, 1 client", 1, _NOTIFY),
            Probe(f"LISTEN again, {busy} clients", busy, "LISTEN c;"),
            Probe(f"NOTIFY, {busy} clients", busy, _NOTIFY),
            Probe(f"NOTIFY, {busy + 28} clients", busy + 28, _NOTIFY, length=250),
        ),
        (
            (*STATEMENT, "client", "context_switch", "wake_call"),
            ("idle_exit",),
            ("lock_queue", "waiter_visit", "deep_idle_exit"),
            COMMIT,
        ),
    )
    signals = Stage(
        (
            Probe("4 clients notify each other", 4, _CHATTER, length=200),
            Probe("24 clients notify each other", 24, _CHATTER, length=150),
            Probe("NOTIFY, 20 idle listeners", 1, _NOTIFY, idle=20, length=150),
            Probe("NOTIFY, 100 idle listeners", 1, _NOTIFY, idle=100, length=50),
            Probe("NOTIFY, 600 idle listeners", 1, _NOTIFY, idle=600, length=20),
        ),
        (
            ("signal",),
            WAKEUP,
            ("cache_refill",),
            ("memory_refill",),
            ("signal_crowding", "signal_handoff"),
        ),
    )
    writes = Stage(
        (
            Probe(f"INSERT with no flush, {busy} clients", busy, _UNFLUSHED, length=100),
            Probe("INSERT, 1 client", 1, _INSERT, length=200),
            Probe("INSERT and NOTIFY, 4 clients", 4, _BOTH, length=150),
            Probe("the same with 50 idle listeners", 4, _BOTH, idle=50, length=80),
        ),
        (("query",), ("wal_flush",), ("wal_write",)),
    )  # fmt: skip
    batches = Stage(
        (Probe("500 notifications at once", 1, _BATCH.format(500), length=20),),
        (("notification", "entry"),),
    )
    slots = Stage(
        (
            Probe(f"LISTEN and UNLISTEN, {busy} clients", busy, CHURN, length=200),
            Probe("NOTIFY, 600 idle in another database", 1, _NOTIFY, idle=600, elsewhere=True),
        ),
        (LISTENS, ("slot_visit",)),
    )
    python = Stage(
        (
            Probe("Python: NOTIFY, 1 client", 1, _NOTIFY, python=True),
            Probe("Python: NOTIFY, 8 clients", 8, _NOTIFY, python=True),
            Probe("Python: 10 listeners hear it", 1, _NOTIFY, readers=10, python=True, length=100),
            Probe("Python: 4 hear 50 at once", 1, _BATCH.format(50), readers=4, python=True,
                  length=30),
            Probe("Python: 2,000 channels", 1, _BATCH.format(200), channels=2000, python=True,
                  length=20),
        ),
        (("python_client",), ("python_client_read",), ("python_client_entry",), ("list_compare",)),
    )  # fmt: skip
    return [round_trips, signals, round_trips, writes, batches, slots, python]


def of(stages: Iterable[Stage]) -> list[Probe]:
    return list(dict.fromkeys(probe for stage in stages for probe in stage.probes))


def checks() -> list[Probe]:
    """Timed with the others and never fitted, to show how far the profile can be trusted."""
    large = "SELECT pg_notify('c', repeat('x', 1000));"
    return [
        Probe("10 clients notify each other", 10, _CHATTER, length=400),
        Probe("1000 bytes, 2 clients, 250 idle listeners", 2, large, idle=250, length=60),
        Probe("INSERT and NOTIFY, 16 clients, 20 idle", 16, _BOTH, idle=20, length=300),
        Probe("Python: 4 clients, 30 hear it", 4, _NOTIFY, readers=30, python=True, length=200),
    ]
