"""A trace as results and files hold it. docs/reference/traces.md describes its fields."""

from typing import Any

Trace = dict[str, Any]
#: One of a trace's `steps`: a move, with its narration if it is shown.
Step = dict[str, Any]
