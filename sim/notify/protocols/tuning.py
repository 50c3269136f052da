"""The server settings that patches add, as parameters of their protocols."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sim.base.errors import InputError
from sim.core.registry import derive
from sim.notify.protocols.protocol import Protocol

#: The choice that has the parameter, the parameter, and the unit of a bare number.
_SETTINGS = {
    "notify_multicast_threshold": ("multicast", "threshold", ""),
    "notify_latency_target": ("latency-target", "target", "ms"),
}


def tuned(protocol: Protocol, settings: Mapping[str, str]) -> tuple[Protocol, list[str]]:
    """The protocol under a scenario's settings, and those of them that it heeds.

    A parameter written after the protocol's name wins, so that one scenario can compare values.
    """
    heeded = []
    for name, (kind, parameter, unit) in _SETTINGS.items():
        chosen = kind in (protocol.targets.kind, protocol.signals.kind)
        if name in settings and chosen and f"{parameter}=" not in protocol.spec:
            value = settings[name] + (unit if settings[name].isdigit() else "")
            try:
                changed = derive(protocol, **{parameter: value})
            except InputError as error:
                raise InputError(f"the setting {name}: {error.cause}") from None
            protocol = replace(changed, name=protocol.name, evidence=protocol.evidence)
            heeded.append(name)
    return protocol, heeded
