"""A mechanism's step machine, as searches, recorders and replays see it.

The machine decides what can happen, and knows no costs. Drivers decide only when.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, ClassVar, Literal, NamedTuple, cast

from sim.base.text import some
from sim.core.bounds import Bounds
from sim.core.protocol import BaseProtocol
from sim.core.trace import Arguments, Frame, Narration, Setting, Step

#: By the names of the spec's variables.
Variables = Mapping[str, Hashable]


class Move(NamedTuple):
    backend: str
    step: str
    arg: Any = 0  # hashable, and the mechanism's own


class Violation(NamedTuple):
    property: str
    backend: str  # the one that suffers
    message: str
    move: int  # how many had been made, with the one that showed it
    fault: str = ""  # the name of its cause, if that is a known one


class Misjudged(Exception):
    """A user's rule has used a field that the search took it to ignore, so it must start again."""

    def __init__(self, seen: frozenset[str]) -> None:
        super().__init__(seen)
        self.seen = seen


#: Called in place of a move, with the function that makes it. Returns what that returns.
Watcher = Callable[[Move, Callable[[], Any]], Any]


class Machine(ABC):
    """One protocol's state within one model, updated in place. Four methods are required."""

    #: Each step, in the order of a backend's work, with the function that it stands for.
    SOURCE: ClassVar[Mapping[str, str]]
    #: The steps that the server takes unasked.
    INTERNAL: ClassVar[frozenset[str]] = frozenset()
    #: The steps that open a piece of work, which a shrinker tries to drop whole.
    STARTS: ClassVar[frozenset[str]] = frozenset()
    #: Raised whenever saved steps may no longer be possible as they stand.
    REVISION: ClassVar[int] = 1

    moves = 0
    watcher: Watcher | None = None

    def __init__(self) -> None:
        #: The first violation of each property.
        self.violations: dict[str, Violation] = {}

    @abstractmethod
    def enabled(self) -> Iterable[Move]:
        """Every move that the model allows now."""

    @abstractmethod
    def apply(self, move: Move) -> Any:
        """Change the state by a move that is allowed. The outcome is for drivers and `note`."""

    @abstractmethod
    def state(self) -> Variables:
        """The spec's variables, as hashable values. Equal states have equal futures."""

    @abstractmethod
    def frame(self, watched: Collection[str] | None = None) -> Frame:
        """What a trace shows of the state. It may leave out backends that are not watched."""

    def make(self, move: Move) -> Any:
        """Make a move, or refuse one that is not allowed. `python -O` leaves the test out."""
        assert self.allows(move), f"{move.backend} cannot take {move.step} now"
        return self.watcher(move, lambda: self.take(move)) if self.watcher else self.take(move)

    def take(self, move: Move) -> Any:
        """`make`, for a search that has the move from `choices` and records nothing."""
        self.moves += 1
        return self.apply(move)

    def allows(self, move: Move) -> bool:
        return move in self.enabled()

    def next_move(self, backend: str | None = None) -> Move | None:
        """The step that this backend, or any, would take unasked."""
        unasked = (each for each in self.enabled() if each.step in self.INTERNAL)
        return next((each for each in unasked if backend in (None, each.backend)), None)

    def report(self, name: str, backend: str, message: str) -> None:
        """For the monitor."""
        self.violations.setdefault(name, Violation(name, backend, message, self.moves))

    # For searches.

    def choices(self) -> Iterable[Move]:
        """The moves that an exhaustive search must try: a reduction may leave some out."""
        return self.enabled()

    def fingerprint(self) -> Hashable:
        return tuple(self.state().values())

    def save(self) -> Any:
        """The state, for `load` on this machine to go back to any number of times."""
        return deepcopy(vars(self), self._shared())

    def load(self, saved: Any) -> None:
        vars(self).update(deepcopy(saved, self._shared()))

    def _shared(self) -> dict[int, Any]:
        """What no move changes, as deepcopy's memo."""
        return {id(each): each for each in (self, *self.constants())}

    def constants(self) -> Iterable[object]:
        """The objects that `save` need not copy."""
        return (each for each in vars(self).values() if isinstance(each, BaseProtocol | Bounds))

    def events(self, move: Move) -> Iterable[str]:
        """What the move just made counts as, in a check's `reached`."""
        return (move.step,)

    def broken(self, move: Move) -> Iterable[str]:
        """The temporal properties that the move just made has shown to be false."""
        return ()

    def fault(self, name: str) -> str:
        """The known fault through which a property has failed; a temporal one, just now."""
        return self.violations[name].fault if name in self.violations else ""

    def lighter(self, move: Move) -> Iterator[Move]:
        """Smaller forms of a move, for the shrinker."""
        return iter(())

    # For traces.

    def watch(self, watcher: Watcher) -> None:
        """From the first move on, pass each through the watcher, whoever makes it."""
        self.watcher = watcher

    def note(self, move: Move, outcome: Any) -> str:
        """What the changed values leave unsaid of the move just made."""
        return ""

    def narrate(
        self, move: Move, make: Callable[[], Any], watched: Collection[str] | None
    ) -> tuple[Any, Narration]:
        """Make the move. Returns its outcome, and its `note`, `changes` and `state`."""
        old = self.frame(watched)
        outcome = make()
        new = self.frame(watched)
        changes = [
            f"{key} {_show(old[key])} -> {_show(value)}"
            for key, value in new.items()
            if old.get(key, value) != value
        ]
        return outcome, {"note": self.note(move, outcome), "changes": changes, "state": new}

    def cause(self, violation: Violation) -> tuple[int, str] | None:
        """The narrated move, counted from 1, that brought a violation about, and what it did."""
        return None

    def header(self, acted: Sequence[str], complete: bool) -> Setting:
        """A trace's `backends` and `setting`, and whatever else its replay needs."""
        return {"setting": self.setting(), "backends": [{"name": each} for each in sorted(acted)]}

    def setting(self) -> str:
        """The sentences that open a trace."""
        return ""

    def concerns(self, move: Move, victim: str) -> Literal["victim", "all"] | None:
        """Whether the excerpt of a long run should show this move, and for whose sake."""
        return "victim"

    def glimpse(self, victim: str) -> object:
        """Something cheap that changes when another backend's move touches the victim."""
        return None

    def visible(self, told: str) -> object:
        """What must be equal for two protocols to have taken a step alike."""
        return told

    def split_off(self, move: Move, revision: int) -> Move | None:
        """After a move saved at an earlier revision: the next step that was then a part of it."""
        return None

    @staticmethod
    def encode(move: Move) -> Arguments:
        """The move's argument, as fields of a trace's step."""
        return {"arg": move.arg} if move.arg else {}

    def as_step(self, move: Move) -> Step:
        return cast(Step, {"backend": move.backend, "step": move.step, **self.encode(move)})

    def decode(self, step: Step) -> Move:
        """A trace's step as a move. Raises ValueError if it is damaged."""
        return Move(step["backend"], step["step"], step.get("arg", 0))


def _show(value: object) -> str:
    return f"[{some(value)}]" if isinstance(value, list) else str(value)
