"""Upkeep of the list of listeners and of the map from channels to them."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections.abc import Iterable

from sim.notify.machine.monitored import MonitoredQueue
from sim.notify.machine.state import Backend, Transaction, number


def register(m: MonitoredQueue, backend: Backend, pos: int) -> None:
    _reset(m, backend, pos)
    backend.registered = backend.ever_registered = True
    insort(m.listeners, backend, key=number)
    m.monitor.causes.registered(backend)


def unregister_if_idle(m: MonitoredQueue, backend: Backend) -> None:
    """asyncQueueUnregister, once no channel is left. It never advances the tail."""
    if backend.registered and not backend.channels:
        unmap(m, backend, backend.stale)
        backend.stale = frozenset()
        _reset(m, backend, 0)
        backend.registered = False
        del m.listeners[bisect_left(m.listeners, backend.number, key=number)]


def _reset(m: MonitoredQueue, backend: Backend, pos: int) -> None:
    backend.is_advancing = backend.read_failed = backend.announced = False
    m.signals.reset(backend)
    m.positions.register(backend, pos)


def change_channels(m: MonitoredQueue, backend: Backend, txn: Transaction) -> None:
    """ApplyListens, for the session's own set and the map.

    A channel that is UNLISTENed again enters the map first, which may mark it for broadcast.
    """
    gone, unmapped = m.protocol.targets.unlistened(backend, txn)
    if gone is not unmapped:
        mapped = backend.stale | (gone & backend.channels) | (gone & txn.listen)
        backend.stale = mapped - unmapped - (txn.listen - gone)
    backend.channels |= txn.listen
    backend.channels -= gone
    backend.staged = frozenset()
    add_to_map(m, backend, txn.listen)
    unmap(m, backend, unmapped)


def add_to_map(m: MonitoredQueue, backend: Backend, channels: Iterable[str]) -> None:
    for channel in channels:
        key = backend.database, channel
        listeners = m.channel_map.setdefault(key, {})
        listeners[backend] = None
        m.protocol.targets.joined(m, key, len(listeners))


def unmap(m: MonitoredQueue, backend: Backend, channels: Iterable[str]) -> None:
    for channel in channels:
        key = backend.database, channel
        listeners = m.channel_map.get(key)
        if listeners is not None:
            listeners.pop(backend, None)
            if not listeners:
                del m.channel_map[key]
