"""How repeated signals to one listener are suppressed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

from sim.notify.machine.shared import SharedMemory
from sim.notify.machine.state import Backend, Slot
from sim.notify.machine.steps import GO_IDLE, IDLE


@dataclass(frozen=True)
class Signals:
    """They are not: every target gets a system call."""

    kind: ClassVar[str] = "always"
    #: Whether Wake has to call `woken`.
    keeps_state: ClassVar[bool] = False
    #: The step that follows a read.
    after_read: ClassVar[str] = IDLE

    def chosen(self, targets: list[Backend]) -> None:
        """In ChooseTargets."""

    def send(self, m: SharedMemory, target: Backend, cause: str) -> bool:
        """In SendSignal. Returns whether that takes a system call."""
        m.interrupt(target, cause)
        return True

    def woken(self, m: SharedMemory, backend: Backend) -> bool:
        """In Wake. Returns whether to read now."""
        return True

    def woken_for_nothing(self, backend: Backend) -> None:
        """In a Wake that finds no channel."""

    def timer_fires(self, m: SharedMemory, backend: Backend) -> None:
        """For a choice that arms a listener's timer."""

    def reset(self, slot: Slot) -> None:
        """On registering and unregistering."""


@dataclass(frozen=True)
class WakeupPending(Signals):
    """A flag in the slot, set by ChooseTargets and cleared by BeginRead."""

    kind: ClassVar[str] = "wakeup-pending"
    reset_on_register: bool = False

    def chosen(self, targets: list[Backend]) -> None:
        for slot in targets:
            slot.wakeup_pending = True

    def reset(self, slot: Slot) -> None:
        if self.reset_on_register:
            slot.wakeup_pending = False


@dataclass(frozen=True)
class LatencyTarget(WakeupPending):
    """A listener woken less than `target` after a read waits a whole `target`, its flag set."""

    kind: ClassVar[str] = "latency-target"
    keeps_state: ClassVar[bool] = True
    target: int = field(default=10_000_000, metadata={"unit": "ns"})

    def woken(self, m: SharedMemory, backend: Backend) -> bool:
        reads = backend.signal_state == "idle"
        backend.signal_state = "recent" if reads else "deferred"
        m.timers.pop(backend, None)
        m.arm(backend, self.target)
        return reads

    def timer_fires(self, m: SharedMemory, backend: Backend) -> None:
        if backend.signal_state == "deferred":
            m.interrupt(backend, "timer")
        backend.signal_state = "idle"


@dataclass(frozen=True)
class StateMachine(Signals):
    """An atomic IDLE, SIGNALLED or PROCESSING per listener. SIGNALLED needs no signal."""

    kind: ClassVar[str] = "state-machine"
    keeps_state: ClassVar[bool] = True
    after_read: ClassVar[str] = GO_IDLE

    def send(self, m: SharedMemory, target: Backend, cause: str) -> bool:
        news = target.signal_state != "signalled"
        target.signal_state = "signalled"
        return news and super().send(m, target, cause)

    def woken(self, m: SharedMemory, backend: Backend) -> bool:
        backend.signal_state = "processing"
        return True

    def woken_for_nothing(self, backend: Backend) -> None:
        backend.signal_state = "idle"


@dataclass(frozen=True)
class Interrupts(Signals):
    """A pending bit in shared memory; a system call only to wake a sleeper whose bit was clear."""

    kind: ClassVar[str] = "interrupts"

    def send(self, m: SharedMemory, target: Backend, cause: str) -> bool:
        call = not target.interrupt and target.pc is IDLE
        m.interrupt(target, cause)
        return call
