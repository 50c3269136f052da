"""What the public functions do, and the only list of the bundled mechanisms."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.core.providers import providers

if TYPE_CHECKING:
    from sim.core.mechanism import Mechanism


def _bundled() -> tuple[Mechanism, ...]:
    # On demand, so that `import sim` stays quick.
    from sim.aio.mechanism import AIO
    from sim.csn.mechanism import CSN
    from sim.notify.mechanism import NOTIFY
    from sim.worker.mechanism import WORKER

    return NOTIFY, WORKER, AIO, CSN


providers.append(_bundled)
