"""Traces: a list of moves that repeats a run, and how people read one.

docs/reference/traces.md describes the file. Renderers use only the fields that every model shares.
"""

from typing import Any

Trace = dict[str, Any]
Move = dict[str, Any]
