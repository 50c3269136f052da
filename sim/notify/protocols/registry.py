"""Use sim.core.registry."""

from sim.core.registry import resolve

__all__ = ["resolve"]
