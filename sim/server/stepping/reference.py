"""The step machine at a server's sizes, and its comparison with the server after every step."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import cast

from sim.core.machine import Move
from sim.core.mechanism import Model
from sim.core.trace import Frame, Step, Symptom
from sim.notify.machine import steps
from sim.notify.machine.state import QUEUE_FULL, Entry, Transaction
from sim.notify.mechanism import NOTIFY
from sim.notify.protocols.protocol import Protocol
from sim.notify.traces import moves
from sim.notify.traces.adapter import Adapter, Setup
from sim.server.properties import CONFORMANCE
from sim.server.stepping import points, sql
from sim.server.stepping.run import SteppedRun
from sim.server.stepping.schedule import REAL, Schedule, bare, place, unseen
from sim.sql.statement import Notification


class Reference:
    """A machine whose steps end where a server's backend can be paused."""

    def __init__(self, protocol: Protocol, schedule: Schedule) -> None:
        geometry = replace(REAL, max_pages=schedule.max_pages)
        self.adapter = Adapter(Model(NOTIFY, protocol, Setup(geometry)))
        self.queue = queue = self.adapter.queue
        if sizes := sql.padding(0, schedule.start):
            filler = queue.connect("")
            queue.pre_commit(filler, Transaction([Notification("p", "", each) for each in sizes]))
            queue.settle()
            queue.begin(filler)
            queue.queue_usage(filler)
            queue.settle()
            queue.disconnect(filler)
        #: Not 0 for a design whose entries do not grow with their payloads, and so take no padding.
        self._origin = queue.head - schedule.start
        moves.populate(queue, schedule.backends)
        queue.on_deliver = lambda b, entry: self.received[b.name].append(self._numbers[entry])
        #: By session, the numbers of its notifications, as `sql.statement` gives them out.
        self.received: dict[str, list[int]] = defaultdict(list)
        self._counter = count(1)
        self._sending: dict[str, list[int]] = {}
        self._numbers: dict[Entry, int] = {}
        self._refusals = Counter[str]()

    def next_move(self, name: str) -> Step | None:
        return self._step(self.adapter.next_move(name))

    def _step(self, move: Move | None) -> Step | None:
        if move is None:
            return None
        return cast(Step, {"backend": move.backend, "step": move.step, **self.adapter.encode(move)})

    def where(self, name: str) -> str:
        """The backend's next step, even if it would have to wait there."""
        backend = self.queue.backends.get(name)
        return (self.queue.next_step(backend) or backend.pc) if backend else steps.GONE

    def allows(self, move: Step) -> bool:
        return self.adapter.allows(self.adapter.decode(move))

    def make(self, move: Step) -> None:
        name = move["backend"]
        if move["step"] in steps.STATEMENTS:
            self._sending[name] = [next(self._counter) for _ in move.get("notify", ())]
            for _ in move.get("undone", {}).get("notify", ()):
                next(self._counter)
        self.adapter.make(self.adapter.decode(move))
        backend = self.queue.backends.get(name)
        if backend and (txn := backend.txn):
            self._numbers.update(zip(txn.entries, self._sending[name], strict=False))
            self._refusals[name] += move["step"] == steps.APPEND_PAGE and txn.error == QUEUE_FULL
        if backend and backend.pc is steps.SEND_SIGNAL and backend in backend.targets:
            self.make({"backend": name, "step": steps.SEND_SIGNAL, "target": name})
        elif (following := self.next_move(name)) and unseen(following):
            self.make(following)

    def own(self, made: Step) -> Step:
        """A server's step under the model's name for it."""
        step = self.where(made["backend"])
        same = points.point_of(step) == points.point_of(made["step"])
        return bare(made) | ({"step": step} if same else {})

    def unasked(self) -> Step | None:
        """What happens next if clients do no more than end their transactions."""
        return self._step(self.adapter.next_move())

    def symptom(self, name: str) -> Symptom | None:
        if not (violation := self.adapter.violations.get(name)):
            return None
        victim = violation.backend
        owed = self.queue.backends[victim].owed if victim in self.queue.backends else {}
        missing = self._numbers[owed[min(owed)]] if owed else 0
        if name in ("NoLost", "NoStranded") and not missing:
            return None  # it has since stopped listening, or been woken after all
        delay = self.queue.geometry.cleanup_delay
        return Symptom(
            property=name,
            victim=victim,
            received=self.received[victim],
            missing=missing,
            refusals=self._refusals[victim],
            pages=delay,
        )

    def state(self) -> Frame:
        queue, origin = self.queue, self._origin
        return {
            "head": queue.head - origin,
            "tail": queue.tail - origin,
            "slots": {each.name: {"pos": each.pos - origin} for each in queue.listeners},
            "stopPage": queue.stop_page,
        }


def symptom_under(protocol: Protocol, schedule: Schedule, name: str) -> Symptom | None:
    """The violation, if the protocol shows it on those of the moves that it can make."""
    model = Reference(protocol, schedule)
    for move in map(model.own, schedule.moves):
        if move["step"] != points.EXTRA and model.allows(move):
            model.make(move)
    while name not in model.adapter.violations and (rest := model.unasked()):
        model.make(rest)
    return model.symptom(name)


def differences(model: Frame, server: Frame) -> list[str]:
    """Between two states of the queue."""
    if all(model[key] == server[key] for key in ("head", "tail", "slots")):
        return []
    ours, theirs = positions(model), positions(server)
    return [
        f"{name} is {theirs.get(name, 'not set')} on the server "
        f"and {ours.get(name, 'not set')} in the model"
        for name in ours | theirs
        if ours.get(name) != theirs.get(name)
    ]


def positions(state: Frame) -> dict[str, str]:
    slots = {f"{name}'s pos": place(slot["pos"]) for name, slot in state["slots"].items()}
    return {"the head": place(state["head"]), "the tail": place(state["tail"])} | slots


class Lockstep:
    """Makes each of a run's steps on the model too, until the two differ or something fails."""

    def __init__(self, protocol: Protocol, run: SteppedRun) -> None:
        self._name = protocol.name
        self._run = run
        self._model = Reference(protocol, run.schedule)
        run.watcher = self._compare

    def _compare(self, made: Sequence[Step]) -> None:
        clients = self._run.clients
        # What follows a failed read is the error's handling, which the model makes one step.
        if CONFORMANCE in clients.reported or "NoTruncatedRead" in self._model.adapter.violations:
            return
        found = [said for move in made if (said := self._take(move))]
        if made and "NoTruncatedRead" not in self._model.adapter.violations:
            found = found or differences(self._model.state(), made[-1]["state"]) or self._sessions()
        if found:
            step = f"{made[-1]['backend']}'s {made[-1]['step']}"
            said = f"The server departs from {self._name} at step {clients.step}, {step}: "
            clients.report(CONFORMANCE, "", said + "; ".join(found))

    def _take(self, made: Step) -> str | None:
        model, name, move = self._model, made["backend"], self._model.own(made)
        if not model.allows(move):
            if "target" in move and model.where(name) == steps.SEND_SIGNAL:
                return f"the model sends no signal to {move['target']}"
            return f"the model does not allow it, and is before {model.where(name)}"
        model.make(move)
        return None

    def _sessions(self) -> list[str]:
        found = []
        for name, session in self._run.sessions.items():
            ours = self._model.where(name)
            waits = session.where == points.BLOCKED and not self._model.next_move(name)
            if points.point_of(ours) != session.where and not waits:
                found.append(f"{name} {self._doing(session.where)} on the server")
                found[-1] += f", and {self._doing(ours)} in the model"
            elif ours == steps.IDLE:  # until then the server may keep them in its send buffer
                got, due = self._run.clients.received[name], self._model.received[name]
                if got != due:
                    found.append(f"{name} has got {got} from the server and {due} in the model")
        return found

    @staticmethod
    def _doing(where: str) -> str:
        resting = where in (steps.IDLE, steps.GONE, points.BLOCKED)
        return f"is {where.lower()}" if resting else f"comes to {where}"
