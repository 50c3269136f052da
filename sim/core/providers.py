"""Where the bundled mechanisms come from. It imports nothing, so that `import sim` stays quick."""

from collections.abc import Callable, Iterable
from typing import Any

#: Functions that give mechanisms. sim.api adds the bundled ones.
providers: list[Callable[[], Iterable[Any]]] = []
