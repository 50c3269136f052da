"""The properties that clients can observe, checked on what they sent and received.

A client sees no queue and no Commit step, only that a commit fell between its request and the
reply. Equal notifications of one sender cannot be told apart, so they are counted. Whatever
is in doubt counts in the server's favour: a violation reported here did happen.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from sim.server.history import NEVER, Commit, Delivery, History, Subscription

OBSERVABLE = ("NoLost", "NoStranded", "NoDuplicate", "OnlyCommitted", "CommitOrder")

Key = tuple[int, str, str]  # all that a NotificationResponse says: PID, channel, payload


class Sent(NamedTuple):
    """One committed notification. They sort by request, then by statement."""

    commit: Commit
    place: int
    key: Key


class Audit:
    """Take it when the server is quiet. `whole` is false if the histories were cut short."""

    def __init__(self, histories: Sequence[History], *, whole: bool = True) -> None:
        self._whole = whole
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

        self._found: dict[str, dict[str, str]] = {}
        #: What has not reached a session that still listens: it, an example, its deliveries.
        self.missing: list[tuple[History, Key, int]] = []
        self._comes_after: dict[int, set[int]] = defaultdict(set)  # commits, by `requested`
        for history in histories:
            self._check(history)
        self._check_agreement()

    def violations(self) -> list[dict[str, str]]:
        """The first of each property. Before asking, send a probe on each `missing` channel.

        A probe that overtakes the missing notification shows it lost. If the notification
        comes with it, or nothing comes at all, it was waiting in the queue.
        """
        for history, key, heard in self.missing:
            later = [each[1:] for each in history.received[heard:] if each.channel == key[1]]
            if later and key not in later:
                self._report("NoLost", history, key, "never got {}, yet got a later one")
            else:
                self._report("NoStranded", history, key, "had not got {} when all was quiet")
        return [self._found[name] for name in OBSERVABLE if name in self._found]

    def _report(self, name: str, history: History, key: Key, what: str) -> None:
        pid, channel, payload = key
        sender = self._names.get(pid, f"PID {pid}")
        text = what.format(f"{payload[:24]!r} on {channel!r} from {sender}")
        self._found.setdefault(
            name, {"property": name, "backend": history.name, "message": f"{history.name} {text}"}
        )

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
        self._check_order(history, [known[index] for index in sorted(known)])

    def _check_delivery(self, history: History, delivery: Delivery, earlier: int) -> None:
        key = delivery[1:]
        candidates = self._by_key.get((history.database, key), [])
        subscriptions = history.subscriptions.get(delivery.channel, [])
        latest = bisect_left(subscriptions, delivery.at, key=lambda each: each.requested) - 1
        if not candidates or candidates[0].commit.requested > delivery.at:
            self._report("OnlyCommitted", history, key, "got {}, not committed in its database")
        elif latest < 0 or subscriptions[latest].ended < delivery.at:
            self._report("OnlyCommitted", history, key, "got {} while not listening")
        elif earlier >= len(candidates) or candidates[earlier].commit.requested > delivery.at:
            self._report("NoDuplicate", history, key, "got {} more often than it was committed")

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
        missing = None
        for key, wanted in owed.items():
            last = arrivals.get(key, [])[-len(wanted) :]
            if len(last) < len(wanted) or history.received[last[0]].at < subscription.confirmed:
                missing = missing or key
            else:
                known.update(zip(last, wanted, strict=True))
        if missing:
            self.missing.append((history, missing, len(history.received)))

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
                self._report("NoLost", history, sent.key, "never got {}, yet got a later one")

    def _check_order(self, history: History, received: list[Sent]) -> None:
        newest = 0
        previous = None
        for sent in received:
            same = previous is not None and previous.commit is sent.commit
            if sent.commit.confirmed < newest:
                self._report("CommitOrder", history, sent.key, "got {} after a later commit's")
            elif previous and same and sent.place < previous.place:
                self._report("CommitOrder", history, sent.key, "got {} out of statement order")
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
            self._found.setdefault(
                "CommitOrder", {"property": "CommitOrder", "backend": names[0], "message": message}
            )
