"""notifysim: simulate and model-check PostgreSQL's LISTEN/NOTIFY queue.

    import sim

    result = sim.run("scenario.yaml", protocols=["pg18", "pg19"])
    print(result)

The names in `__all__` are the public interface. Each is imported when first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim import api as _api  # noqa: F401  (makes the mechanisms known)
from sim.base.version import __version__ as __version__

_HOMES = {
    "sim.api.simulation": ("run",),
    "sim.api.searching": ("check", "hunt"),
    "sim.core.replay": ("replay",),
    "sim.api.stepping": ("hunt_server", "replay_server"),
    "sim.api.review": ("review",),
    "sim.api.importing": ("import_logs",),
    "sim.api.diagnosis": ("diagnose",),
    "sim.api.capacity": ("capacity",),
    "sim.api.result": ("Result", "load_result"),
    "sim.report.diagram": ("draw",),
    "sim.report.accuracy": ("Accuracy",),
    "sim.base.errors": ("InputError", "NoVerdict"),
    "sim.core.registry": ("derive", "load_plugin", "protocol"),
    # The parts that a plugin builds a protocol from.
    "sim.notify.protocols.protocol": ("Protocol",),
    "sim.notify.machine.state": ("Batch", "Slot"),
    "sim.notify.protocols.positions": ("Positions",),
    "sim.notify.protocols.schemes": (
        "AdvisoryPos", "Direct", "DonePos", "Hybrid", "IsAdvancing", "PerEntry", "SkipRanges",
    ),
    "sim.notify.protocols.internals": ("Internals",),
    "sim.notify.protocols.watermark": ("Watermark",),
    "sim.notify.protocols.targets": ("ByChannel", "Targets"),
    "sim.notify.protocols.laggards": ("Laggards",),
    "sim.notify.protocols.signals": ("Signals", "WakeupPending"),
}  # fmt: skip

__all__ = [
    "Accuracy", "AdvisoryPos", "Batch", "ByChannel", "Direct", "DonePos", "Hybrid", "InputError",
    "Internals", "IsAdvancing", "Laggards", "NoVerdict", "PerEntry", "Positions", "Protocol",
    "Result", "Signals", "SkipRanges", "Slot", "Targets", "WakeupPending", "Watermark",
    "capacity", "check", "derive", "diagnose", "draw", "hunt", "hunt_server", "import_logs",
    "load_plugin",
    "load_result", "protocol", "replay", "replay_server", "review", "run",
]  # fmt: skip

if TYPE_CHECKING:
    from sim.api.capacity import capacity
    from sim.api.diagnosis import diagnose
    from sim.api.importing import import_logs
    from sim.api.result import Result, load_result
    from sim.api.review import review
    from sim.api.searching import check, hunt
    from sim.api.simulation import run
    from sim.api.stepping import hunt_server, replay_server
    from sim.base.errors import InputError, NoVerdict
    from sim.core.registry import derive, load_plugin
    from sim.core.registry import resolve as protocol
    from sim.core.replay import replay
    from sim.notify.machine.state import Batch, Slot
    from sim.notify.protocols.internals import Internals
    from sim.notify.protocols.laggards import Laggards
    from sim.notify.protocols.positions import Positions
    from sim.notify.protocols.protocol import Protocol
    from sim.notify.protocols.schemes import (
        AdvisoryPos,
        Direct,
        DonePos,
        Hybrid,
        IsAdvancing,
        PerEntry,
        SkipRanges,
    )
    from sim.notify.protocols.signals import Signals, WakeupPending
    from sim.notify.protocols.targets import ByChannel, Targets
    from sim.notify.protocols.watermark import Watermark
    from sim.report.accuracy import Accuracy
    from sim.report.diagram import draw


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(home), "resolve" if name == "protocol" else name)
    raise AttributeError(f"module 'sim' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
