"""The one oracle: the properties that clients can observe, judged on their histories.

A client sees no queue and no Commit step, only that a commit fell between its request and the
reply; a driver that knows the instant gives it as both. Equal notifications of one sender cannot
be told apart, so they are counted. Whatever is in doubt counts in the server's favour: a
violation reported here did happen.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from sim.server.history import NEVER, Commit, Delivery, History, Subscription

OBSERVABLE = ("NoLost", "NoStranded", "NoDuplicate", "OnlyCommitted", "CommitOrder")

Key = tuple[int, str, str]  # all that a NotificationResponse says: PID, channel, payload
_MOST_MISSING = 40  # of one listener's channel
_PASSED_OVER = "never gets {}, though one sent afterwards comes"


class Violation(NamedTuple):
    property: str
    backend: str
    message: str
    #: The tick at which it showed; NEVER if only once all was quiet.
    at: int = NEVER
    #: The notification concerned.
    key: Key | None = None


class Sent(NamedTuple):
    """One committed notification. They sort by request, then by statement."""

    commit: Commit
    place: int
    key: Key


class Oracle:
    """Make it when the server is quiet. `whole` is false if the histories were cut short."""

    def __init__(
        self,
        histories: Sequence[History],
        *,
        whole: bool = True,
        describe: Callable[[Key], str | None] = lambda _: None,
    ) -> None:
        """`describe` may have a better name for a notification than its payload."""
        self._whole = whole
        self._describe = describe
        if unseen := {history.pid for history in histories if history.unseen}:
            histories = [history for history in histories if not history.unseen]
            for history in histories:
                history.received = [each for each in history.received if each.pid not in unseen]
        self._names = {history.pid: history.name for history in histories}
        self._by_key: dict[tuple[str, Key], list[Sent]] = defaultdict(list)
        self._by_channel: dict[tuple[str, str], list[Sent]] = defaultdict(list)
        commits = [(commit, history) for history in histories for commit in history.commits]
        for commit, history in sorted(commits, key=lambda pair: pair[0].requested):
            for place, (channel, payload) in enumerate(commit.notify):
                sent = Sent(commit, place, (history.pid, channel, payload))
                self._by_key[history.database, sent.key].append(sent)
                self._by_channel[history.database, channel].append(sent)

        self._found: dict[tuple[str, str, Key | None], Violation] = {}
        #: What has not reached a session that still listens: it, the key, and how
        #: many deliveries it had by then.
        self.missing: list[tuple[History, Key, int]] = []
        self._comes_after: dict[int, set[int]] = defaultdict(set)  # commits, by `requested`
        for history in histories:
            self._check(history)
        self._check_agreement()

    def violations(self) -> list[Violation]:
        """Each session's first of each property, and every loss, since causes may differ.

        Before asking, send a probe on each `missing` channel. A probe that overtakes the missing
        notification shows it lost. If the notification comes with it, or nothing comes at all, it
        was waiting in the queue.
        """
        for history, key, heard in self.missing:
            later = [each[1:] for each in history.received[heard:] if each.channel == key[1]]
            if later and key not in later:
                self._report("NoLost", history, key, _PASSED_OVER)
            else:
                how = (
                    "only a later one brings it"
                    if later
                    else "not even one sent afterwards wakes it"
                )
                self._report(
                    "NoStranded", history, key, f"sleeps on, though it is owed {{}}; {how}"
                )
        return sorted(self._found.values(), key=lambda each: each.at)

    def _name(self, key: Key) -> str:
        sender = self._names.get(key[0], f"PID {key[0]}")
        return self._describe(key) or described(sender, *key[1:])

    def _report(self, name: str, history: History, key: Key, what: str, at: int = NEVER) -> None:
        apart = name in ("NoLost", "NoStranded") and len(self._found) < 4 * _MOST_MISSING
        if (place := (name, history.name, key if apart else None)) not in self._found:
            message = f"{history.name} {what.replace('{}', self._name(key), 1)}"
            self._found[place] = Violation(name, history.name, message, at, key)

    def _check(self, history: History) -> None:
        arrivals: dict[Key, list[int]] = defaultdict(list)  # indexes into `received`
        for index, delivery in enumerate(history.received):
            key = delivery[1:]
            self._check_delivery(history, delivery, len(arrivals[key]))
            arrivals[key].append(index)

        known: dict[int, Sent] = {}  # the deliveries that can be only one notification
        for key, indexes in arrivals.items():
            candidates = self._by_key.get((history.database, key), [])
            if len(candidates) == len(indexes):
                known.update(zip(indexes, candidates, strict=True))
        ended = []
        for channel, subscriptions in history.subscriptions.items():
            for subscription in subscriptions:
                if subscription.ended == NEVER and self._whole:
                    self._check_complete(history, channel, subscription, arrivals, known)
                else:
                    ended.append((channel, subscription))
        for channel, subscription in ended:
            self._check_gaps(history, channel, subscription, arrivals, known)
        self._check_order(history, known)

    def _check_delivery(self, history: History, delivery: Delivery, earlier: int) -> None:
        at, key = delivery.at, delivery[1:]
        candidates = self._by_key.get((history.database, key), [])
        subscriptions = history.subscriptions.get(delivery.channel, [])
        latest = bisect_left(subscriptions, delivery.at, key=lambda each: each.requested) - 1
        if not candidates or candidates[0].commit.requested > at:
            said = "gets {}, which has not committed in its database"
            self._report("OnlyCommitted", history, key, said, at)
        elif latest < 0 or subscriptions[latest].ended < at:
            said = "gets {}, though it does not listen there"
            self._report("OnlyCommitted", history, key, said, at)
        elif earlier >= len(candidates) or candidates[earlier].commit.requested > at:
            how = "a second time" if earlier == 1 else "more often than it has committed"
            self._report("NoDuplicate", history, key, f"gets {{}} {how}", at)

    def _owed(self, history: History, channel: str, subscription: Subscription) -> Iterator[Sent]:
        sent = self._by_channel.get((history.database, channel), [])
        first = bisect_left(sent, subscription.confirmed, key=lambda each: each.commit.requested)
        for index in range(first, len(sent)):
            if sent[index].commit.requested > subscription.leaving:
                return
            yield sent[index]

    def _check_complete(
        self,
        history: History,
        channel: str,
        subscription: Subscription,
        arrivals: dict[Key, list[int]],
        known: dict[int, Sent],
    ) -> None:
        """A session that still listens has everything. Earlier ones may have come before."""
        owed: dict[Key, list[Sent]] = defaultdict(list)
        for sent in self._owed(history, channel, subscription):
            owed[sent.key].append(sent)
        missing = []
        for key, wanted in owed.items():
            last = arrivals.get(key, [])[-len(wanted) :]
            if len(last) < len(wanted) or history.received[last[0]].at < subscription.confirmed:
                missing.append(key)
            else:
                known.update(zip(last, wanted, strict=True))
        self.missing += ((history, key, len(history.received)) for key in missing[:_MOST_MISSING])

    def _check_gaps(
        self,
        history: History,
        channel: str,
        subscription: Subscription,
        arrivals: dict[Key, list[int]],
        known: dict[int, Sent],
    ) -> None:
        """One that left is owed nothing more, but was not to be led past a notification."""
        start, stop = (
            bisect_left(history.received, tick, key=lambda each: each.at)
            for tick in (subscription.confirmed, subscription.leaving)
        )
        seen = (known[index].commit.requested for index in range(start, stop) if index in known)
        reached = max(seen, default=0)
        for sent in self._owed(history, channel, subscription):
            if sent.commit.confirmed < reached and sent.key not in arrivals:
                self._report("NoLost", history, sent.key, _PASSED_OVER)

    def _check_order(self, history: History, known: dict[int, Sent]) -> None:
        newest = 0
        previous = None
        for index, sent in sorted(known.items()):
            same = previous is not None and previous.commit is sent.commit
            overtaken = sent.commit.confirmed < newest
            if previous and (overtaken or (same and sent.place < previous.place)):
                order = "commit order" if overtaken else "the order of the statements"
                said = f"gets {{}} after {self._name(previous.key)}, against {order}"
                self._report("CommitOrder", history, sent.key, said, history.received[index].at)
            elif previous and not same:
                self._comes_after[sent.commit.requested].add(previous.commit.requested)
            newest = max(newest, sent.commit.requested)
            previous = sent

    def _check_agreement(self) -> None:
        """Overlapping commits may come in any order, but it is one order for everybody."""
        try:
            TopologicalSorter(self._comes_after).prepare()
        except CycleError as error:
            cycle = set(error.args[1])
            every = (sent for group in self._by_key.values() for sent in group)
            senders = {self._names[s.key[0]] for s in every if s.commit.requested in cycle}
            names = sorted(senders)
            message = f"deliveries from {', '.join(names)} fit no single commit order"
            violation = Violation("CommitOrder", names[0], message)
            self._found.setdefault(("CommitOrder", names[0], None), violation)


def brief(text: str) -> str:
    """A payload or a channel, with enough of each end to tell it from others."""
    return repr(text) if len(text) <= 16 else f"{text[:6] + '...' + text[-6:]!r}"


def described(sender: str, channel: str, payload: str) -> str:
    size = f" ({len(payload.encode()):,} bytes)" if payload[16:] else ""
    return f"{brief(payload)}{size} on {brief(channel)} from {sender}"


def first_of_each(violations: Sequence[Violation]) -> list[Violation]:
    """One for each property, in the order of OBSERVABLE."""
    first = {each.property: each for each in reversed(violations)}
    return [first[name] for name in OBSERVABLE if name in first]
