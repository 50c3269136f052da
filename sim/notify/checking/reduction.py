"""Partial-order reduction: Ample, of models/tlc/Situations.tla, and when it may be used.

A plugin's hook could break the arguments given there, so the search watches which fields it uses.
If it uses a backend's local variable, the search starts again with no reduction for listeners, and
for any other unexpected field with none at all. A check lists those fields as `hooks_use`.
"""

from __future__ import annotations

from sim.core.mechanism import Model
from sim.notify.machine import fields, steps
from sim.notify.machine.machine import Machine
from sim.notify.machine.state import Backend
from sim.notify.protocols.internals import Internals
from sim.notify.protocols.plugins import own_hooks

#: Through these a hook gets at entries, or at backends that do not listen.
FAR_REACHING = frozenset({"slot.owed", "slot.page_copy", "slot.targets", "slot.laggards"})
_BEFORE_APPEND = frozenset(
    {steps.REGISTER, steps.TAKE_WRITER_LOCK, steps.APPEND_PAGE, steps.LOG_PAYLOADS, steps.COMMIT}
)


def reduced_sessions(model: Model) -> list[str]:
    """The sessions whose interleavings may be reduced, as no rule of the protocol could tell.

    For a user's rules that rests on the fields which their hooks have used. Up to the first use
    of another, the reduced search and the whole one hand them the same values, so both get there.
    """
    if not model.reduced or (own_hooks(model.protocol) and model.seen is None):
        return []
    used = (model.seen or frozenset()) - fields.UNORDERED
    if used & FAR_REACHING or not all(each.startswith(("slot.", "txn.")) for each in used):
        return []
    watched = any(each.startswith("slot.") for each in used)
    watched = watched or type(model.protocol.internals) is not Internals
    sessions = model.situation.sessions(model.bounds)
    return [each.name for each in sessions if not (each.audible and watched)]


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
