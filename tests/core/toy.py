"""A fourth mechanism, for test_toy.py: backends that add to a counter, with or without a lock."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from sim.core.bounds import Bounds, bound
from sim.core.machine import Machine, Move
from sim.core.mechanism import Column, Mechanism, Model, Situation, by_name
from sim.core.protocol import BaseProtocol
from sim.core.recorder import explain


@dataclass(frozen=True, kw_only=True)
class Adding(BaseProtocol):
    lock: Literal["held", "none"] = "held"


@dataclass(frozen=True)
class Sizes(Bounds):
    adders: int = bound(2, 1, 9, "backends that add one")


class Counter(Machine):
    SOURCE = {"Read": "", "Write": ""}  # noqa: RUF012

    def __init__(self, model):
        super().__init__()
        self.locked = model.protocol.lock == "held"
        self.todo = [f"a{i}" for i in range(model.bounds.adders)]
        self.value, self.added, self.seen = 0, 0, {}

    def enabled(self):
        waiting = [] if self.locked and self.seen else self.todo
        return [Move(b, "Write") for b in self.seen] + [Move(b, "Read") for b in waiting]

    def apply(self, move):
        if move.step == "Read":
            self.todo.remove(move.backend)
            self.seen[move.backend] = self.value
            return
        self.value, self.added = self.seen.pop(move.backend) + 1, self.added + 1
        if self.value != self.added:
            self.report("NoLostUpdate", move.backend, f"{move.backend} overwrites an addition")

    def state(self):
        return {"value": self.value, "todo": tuple(self.todo), "seen": frozenset(self.seen.items())}

    def frame(self, watched=None):
        return {"value": self.value}


class Workload(BaseModel):
    adders: int = 3


def drive(machine):
    while moves := machine.enabled():
        machine.make(moves[-1])


def simulate(scenario, protocol):
    model = Model(TOY, protocol, Sizes(scenario.workload.adders))
    drive(machine := model.machine())
    violations = explain(model, drive, machine.violations.values())
    return {"violations": violations, "totals": {"value": machine.value}}


TOY = Mechanism(
    name="toy",
    protocols=(Adding(name="locked"), Adding(name="racy", lock="none")),
    default_protocols=("locked", "racy"),
    properties={"NoLostUpdate": "The counter holds every addition."},
    situations=by_name(Situation("all", "Each backend adds once.")),
    bounds=Sizes(),
    machine=Counter,
    schema=Workload,
    simulate=simulate,
    tables=((Column("counted", "totals.value"),),),
)
