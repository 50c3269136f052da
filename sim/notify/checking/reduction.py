"""Partial-order reduction: Hurried, of models/tlc/Situations.tla, and when it may be used.

docs/reference/situations.md argues each case.
"""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from sim.base.files import read_text
from sim.core.mechanism import Model
from sim.notify.machine import steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend
from sim.notify.protocols.internals import Internals
from sim.notify.protocols.protocol import Protocol

#: What a rule would have to read to tell that a backend was hurried: one that can listen, which
#: hooks are handed, and any at all. `proc` is the spec's name for both.
_OF_LISTENERS = frozenset(
    {"pc", "txn", "in_transaction", "cursor", "limit", "snapshot", "page_copy", "replying"}
    | {"owed", "deliveries", "useful_wakeups", "next_step", "inbox"}
)
_OF_ANYONE = frozenset(
    {"backends", "writer_lock", "tail_lock", "open_transactions", "quiet", "holds", "monitor"}
    | {"stop_page", "stopPage", "entries", "moves", "proc", "vars", "__dict__"}
)
_BEFORE_APPEND = frozenset(
    {steps.REGISTER, steps.TAKE_WRITER_LOCK, steps.APPEND_PAGE, steps.LOG_PAYLOADS, steps.COMMIT}
)


def names_read(protocol: Protocol) -> frozenset[str] | None:
    """Every attribute that its plugins' files mention, or None if their source is not at hand."""
    rules = [cls for part in protocol.parts().values() for cls in type(part).__mro__[:-1]]
    found: set[str] = set()
    for rule in rules:
        if not rule.__module__.startswith("sim.notify."):
            file = Path(getattr(sys.modules.get(rule.__module__), "__file__", None) or "")
            if not file.is_file():
                return None
            found |= _names_in(file)
            if (module := file.with_name(f"{rule.__name__}.tla")).is_file():
                found.update(re.findall(r"\w+", read_text(module)))
    return frozenset(found)


@cache
def _names_in(file: Path) -> frozenset[str]:
    def names(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from node.value.split(".")  # for getattr and attrgetter
        elif isinstance(node, ast.Name) and node.id == "vars":
            yield node.id

    return frozenset(name for node in ast.walk(ast.parse(read_text(file))) for name in names(node))


def hurrying(model: Model) -> list[str]:
    """The sessions whose interleavings may be reduced, as no rule of the protocol could tell."""
    names = names_read(model.protocol) if model.reduced else None
    if names is None or names & _OF_ANYONE:
        return []
    roles = model.situation.cast(model.bounds)
    watched = names & _OF_LISTENERS or type(model.protocol.internals) is not Internals
    return [each.name for each in roles if not (each.audible and watched)]


def unnoticed(m: Machine, b: Backend) -> bool:
    """So far it has enabled nobody and changed nothing that others read."""
    txn = b.txn
    if txn is None or b.pc not in _BEFORE_APPEND or txn.recorded or txn.before >= 0 or txn.retried:
        return False
    return not txn.listen or m.writer_lock is b or b.pc is steps.REGISTER


def may_advance_tail(b: Backend) -> bool:
    if b.try_advance_tail or b.pc in (steps.ADVANCE_TAIL, steps.TRUNCATE):
        return True
    return b.txn is not None and b.txn.appended < len(b.txn.notify)


def nobody_wants_deleted(m: Machine) -> bool:
    """Of the pages that the Truncate under way will delete."""
    if m.internals.publishes_tail_last:
        return False
    page = m.tail // m.page_size
    first = (page - page % m.geometry.segment_pages) * m.page_size
    return all(
        m.positions.resume(m, b) >= first and (b.pc not in steps.MID_READ or b.cursor >= first)
        for b in m.listeners
    )
