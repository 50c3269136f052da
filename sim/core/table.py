"""A machine whose steps are a table of functions of a process and a number."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from sim.core.machine import Machine, Move
from sim.core.trace import Backend, Setting

#: The steps that a process can take now, each with the arguments that it can have.
Options = Mapping[str, Sequence[int]]
NO_ARG = (0,)


class TableMachine(Machine):
    #: Whether `step` refuses what `make` would. The tests turn it on; it costs drivers time.
    checked: ClassVar[bool] = False

    def __init__(
        self, processes: Sequence[str], steps: Mapping[str, Callable[[str, int], Any]]
    ) -> None:
        super().__init__()
        self.processes = processes
        self._steps = steps

    @abstractmethod
    def options(self, backend: str) -> Options: ...

    def step(self, backend: str, step: str, arg: int = 0) -> Any:
        """`make`, for a driver that takes millions of steps."""
        if self.watcher or self.checked:
            return self.make(Move(backend, step, arg))
        self.moves += 1
        return self._steps[step](backend, arg)

    def apply(self, move: Move) -> Any:
        return self._steps[move.step](move.backend, move.arg)

    def allows(self, move: Move) -> bool:
        known = move.backend in self.processes
        return known and move.arg in self.options(move.backend).get(move.step, ())

    def enabled(self) -> Iterator[Move]:
        for name in self.processes:
            for step, args in self.options(name).items():
                yield from (Move(name, step, arg) for arg in args)

    def constants(self) -> Iterable[object]:
        return *super().constants(), self.processes, self._steps

    def header(self, acted: Sequence[str], complete: bool) -> Setting:
        listed: list[Backend] = [{"name": each} for each in self.processes if each in acted]
        return super().header(acted, complete) | {"backends": listed}
