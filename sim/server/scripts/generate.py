"""Seeded scripts that reach the branches which async.c has for size and for order.

Each kind of script goes past one kind of limit: the 16 notifications after which a transaction
hashes them, the 4 listeners after which a channel's array grows, the longest name and payload, the
end of a page, of a segment and of the queue. Payloads are numbered, so that each can be followed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from random import Random

from sim.server.scripts.script import CHANNELS, FREEZE, PREPARE, QUIT, TAKE_XID, USAGE, Line, Script
from sim.server.stepping.schedule import PAGE, REAL, SMALLEST_QUEUE
from sim.server.stepping.sql import identifier
from sim.sql.statement import ENTRY_HEADER, MAX_CHANNEL, MAX_PAYLOAD

_LONG = "w" * (MAX_CHANNEL - 1)
#: Names that differ only in their last byte, their length or their case.
_ALIKE = (_LONG, f"{_LONG}a", f"{_LONG}b", f"{_LONG[1:]}é", "A", "a", "ab", "a b", "*")
_REFUSED = (
    "SELECT pg_notify('', '1')", "SELECT pg_notify(NULL, '1')",
    f"SELECT pg_notify('{_LONG}ab', '')",
    f"SELECT pg_notify('a', repeat('x', {MAX_PAYLOAD + 1}))",
    f"SELECT pg_notify('a', repeat('é', {MAX_PAYLOAD // 2 + 1}))",
)  # fmt: skip


class _Writer:
    def __init__(self, random: Random) -> None:
        self.random = random
        self.lines: list[Line] = []
        self.elsewhere: set[str] = set()
        self.max_pages = REAL.max_pages
        self.channels: Sequence[str] = "abc"
        self._number = 1

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def add(self, session: str, *statements: str) -> None:
        self.lines += (Line(session, each) for each in statements)

    def sessions(self, count: int, abroad: float = 0) -> list[str]:
        names = [f"l{number}" for number in range(1, count + 1)]
        self.elsewhere |= {each for each in names if self.chance(abroad)}
        return names

    def numbers(self, count: int = 1) -> int:
        """The first of so many new ones."""
        self._number += count
        return self._number - count

    def notify(self, channel: str, length: int = 0) -> str:
        number = self.numbers()
        if (filler := length - len(str(number))) <= 0:
            return f"NOTIFY {identifier(channel)}, '{number}'"
        return f"SELECT pg_notify('{channel}', '{number}' || repeat('x', {filler}))"

    def series(self, channel: str, count: int, filler: int = 0, first: int = 0) -> str:
        """With a `filler`, the payloads differ only at their ends."""
        first = first or self.numbers(count)
        payload = f"repeat('x', {filler}) || i" if filler else "i::text"
        rows = f"generate_series({first}, {first + count - 1})"
        return f"SELECT pg_notify('{channel}', {payload}) FROM {rows} i"

    def pages(self, channel: str, count: int) -> str:
        return self.series(channel, count, 7990)

    def action(self) -> str:
        channel = identifier(self.random.choice(self.channels))
        options = f"LISTEN {channel}", f"UNLISTEN {channel}", "UNLISTEN *"
        return self.random.choices(options, (6, 3, 1))[0]

    def notify_each(self) -> None:
        """One commit for each channel, so that no wakeup makes up for another that is missing."""
        for sender in ("n", "o") if self.elsewhere else ("n",):
            self.add(sender, *map(self.notify, self.channels))

    def nested(self, statement: Callable[[], str], depth: int = 0) -> list[str]:
        """Some statements, among savepoints that are released, rolled back or left open."""
        body: list[str] = []
        for _ in range(self.random.randint(1, 4 if depth < 2 else 2)):
            if depth == 3 or self.chance(0.62):
                body.append(statement())
                continue
            name = f"s{depth + 1}"
            body += [f"SAVEPOINT {name}", *self.nested(statement, depth + 1)]
            undo = f"ROLLBACK TO {name}"
            ends = [[f"RELEASE {name}"], [undo], [], [_REFUSED[0], undo], [undo, f"RELEASE {name}"]]
            body += self.random.choices(ends, (6, 2, 2, 1, 1))[0]
        return body

    def transaction(self, session: str, statement: Callable[[], str]) -> None:
        ends = ["COMMIT"], ["ROLLBACK"], [PREPARE], [_REFUSED[0], "COMMIT"], [QUIT]
        (end,) = self.random.choices(ends, (16, 2, 1, 1, 1))
        self.add(session, "BEGIN", *[TAKE_XID] * self.chance(0.3), *self.nested(statement), *end)


def _notifications(w: _Writer) -> None:
    """Long lists of them in one transaction, with repeats, across savepoints."""
    random = w.random
    w.channels = ("a", "b", "c", "ab")
    for name, channel in zip(w.sessions(4), w.channels, strict=True):
        w.add(name, f"LISTEN {identifier(channel)}")
    w.add("l4", "LISTEN b")
    for _ in range(7):
        first, filler, sent = w.numbers(80), random.choice((0, 0, 70, 300)), list[str]()

        def statement(first: int = first, filler: int = filler, sent: list[str] = sent) -> str:
            channel, count = random.choice(w.channels), random.choice((1, 2, 8, 15, 16, 17, 40))
            options = (
                w.series(channel, count, filler, first + random.choice((0, 0, 1, 10, 16, 40))),
                w.notify(channel),
                random.choice(sent or ["NOTIFY a"]),
                random.choice(("NOTIFY a", "NOTIFY a, 'b'", 'NOTIFY "ab"', "NOTIFY a, ''")),
            )
            sent.append(random.choices(options, (5, 2, 2, 1))[0])
            return sent[-1]

        w.transaction(random.choice(("n", "n", "n", "l1")), statement)


def _actions(w: _Writer) -> None:
    """Lists of LISTEN and UNLISTEN in one transaction, across savepoints."""
    random, sessions = w.random, w.sessions(2)
    w.channels = "abc"[: random.choice((1, 2, 3))]
    w.add("l1", *random.choice(([CHANNELS], ["UNLISTEN a"], ["UNLISTEN *"], [])))
    for _ in range(9):
        name = random.choice(sessions)
        w.transaction(name, lambda: w.action() if w.chance(0.85) else w.notify(w.channels[0]))
        w.add(name, *["DISCARD ALL"] * w.chance(0.1), CHANNELS)
        w.notify_each()


def _crowd(w: _Writer) -> None:
    """Many listeners on one channel, who leave from every place in its list and come back."""
    random = w.random
    sessions = w.sessions(random.choice((5, 6, 9, 10, 18)), abroad=random.choice((0, 0, 0.2)))
    w.channels = "ab"
    for name in random.sample(sessions, len(sessions)):
        w.add(name, "LISTEN a", *["LISTEN b"] * w.chance(0.3))
    w.notify_each()
    for _ in range(14):
        name = random.choice(sessions)
        leave = random.choice((QUIT, QUIT, "UNLISTEN a", "UNLISTEN *", "LISTEN a"))
        w.add(name, leave, *random.choice(([], ["LISTEN a"], ["LISTEN b"], [CHANNELS])))
        w.notify_each()
    w.add("n", w.pages("c", REAL.segment_pages + 2), USAGE)


def _limits(w: _Writer) -> None:
    """Names and payloads at their limits, and entries that end at or near the end of a page."""
    random = w.random
    w.channels = [*_ALIKE[:3], *random.sample(_ALIKE[3:], 2)]
    for name, channel in zip(w.sessions(5), w.channels, strict=True):
        w.add(name, f"LISTEN {identifier(channel)}")
    w.add("k", "LISTEN a", f"LISTEN {_LONG}a_is_cut_off", f"LISTEN {_LONG}b", CHANNELS)
    for spare in random.sample(range(-4, 28, 4), 8):  # each pair ends its page, or starts the next
        rest = PAGE // 2 - ENTRY_HEADER - len("a")
        w.add("n", w.notify("a", rest), w.notify("a", rest - spare))
        w.add("n", *[w.notify("a", 0), "NOTIFY a"] * (spare > 16))
    w.notify_each()
    w.add("k", f"UNLISTEN {_LONG}{random.choice('ab')}", CHANNELS)
    w.notify_each()
    for channel in w.channels:
        w.add("n", w.notify(channel, MAX_PAYLOAD - random.choice((0, 0, 1, 2, 3))))
    w.add("n", w.notify(_ALIKE[1], MAX_PAYLOAD), "SELECT pg_notify('a', NULL)", *_REFUSED)
    w.add("n", f"SELECT pg_notify('a', repeat('é', {MAX_PAYLOAD // 2}))")


def _laggards(w: _Writer) -> None:
    """Listeners that sit in a transaction while the queue moves on, and then read or leave."""
    random, sessions = w.random, w.sessions(4, abroad=w.random.choice((0, 0.4)))
    w.channels = "ab"
    senders = ("n", "o") if w.elsewhere else ("n",)
    for name in sessions:
        w.add(name, f"LISTEN {random.choice(w.channels)}")
    for _ in range(7):
        lagging = random.sample(sessions, random.choice((1, 1, 2)))
        for name in lagging:
            w.add(name, "BEGIN")
        for _ in range(random.randint(1, 3)):
            channel, pages = random.choice("aabbc"), random.choice((0, 0, 0, 1, 3, 5, 34))
            sql = w.pages(channel, pages) if pages else w.notify(channel)
            w.add(random.choice(senders), sql, *[USAGE] * w.chance(0.4))
        for name in lagging:
            ends = (
                ["COMMIT"],
                ["ROLLBACK"],
                ["UNLISTEN *", "COMMIT"],
                [w.action(), "COMMIT"],
                [QUIT],
            )
            w.add(name, *random.choice(ends), *[f"LISTEN {random.choice('ab')}"] * w.chance(0.7))
        w.notify_each()
        w.add("n", *[USAGE] * w.chance(0.5))


def _channels(w: _Writer) -> None:
    """More channels than the tables of one session, one transaction or the server start with."""
    random = w.random
    w.channels = [f"c{number}" for number in range(random.choice((20, 70, 140)))]
    w.add("l1", "BEGIN", *(f"LISTEN {each}" for each in w.channels), "COMMIT", CHANNELS)
    for name in ("l2", "l3", "l4"):
        w.add(name, f"LISTEN {random.choice(w.channels)}")
    every = f"SELECT pg_notify('c' || i, '{{}}') FROM generate_series(0, {len(w.channels) - 1}) i"
    for change in (f"UNLISTEN {random.choice(w.channels)}", random.choice((QUIT, "UNLISTEN *"))):
        w.add("n", every.format(w.numbers()))
        w.add("l1", change, CHANNELS)
    w.add("l1", "LISTEN c0")
    w.add("n", every.format(w.numbers()))


def _small_queue(w: _Writer) -> None:
    """A steady flow of twice the queue's size, or a listener that holds the queue till it fills."""
    random = w.random
    w.max_pages = SMALLEST_QUEUE
    w.add("l1", "LISTEN a")
    w.add("l2", "LISTEN b")
    if w.chance(0.35):
        channels = random.choice(("a", "c", "ac"))
        for _ in range(SMALLEST_QUEUE + 16):
            w.add("n", w.notify(random.choice(channels), MAX_PAYLOAD))
        return
    w.add("l1", "BEGIN")
    w.add("n", w.pages("a", 30), w.pages("a", 31), USAGE, w.notify("a"))
    w.add("l2", "BEGIN", "LISTEN a", "LISTEN b", w.pages("a", 5), "COMMIT", CHANNELS)
    w.add("n", USAGE, *[FREEZE] * w.chance(0.5))
    w.add("l1", "COMMIT")
    if cured := w.chance(0.6):  # or the known fault would end the script, and hide what follows
        w.add("l1", "UNLISTEN *")
        w.add("l2", QUIT)
        w.add("n", USAGE, w.pages("a", SMALLEST_QUEUE + 2), USAGE)
        w.add("l1", "LISTEN a")
    w.add("n", *[USAGE] * (not cured and w.chance(0.5)), w.notify("a"), w.notify("b"))


def _freezing(w: _Writer) -> None:
    """VACUUM freezes the XIDs of entries that a listener has yet to read."""
    w.add("l1", "LISTEN a", "BEGIN")
    w.add("n", w.notify("a"), w.pages("a", w.random.choice((2, 20))), w.notify("a"), FREEZE)
    w.add("l1", "COMMIT")


_KINDS = (
    _notifications, _actions, _crowd, _limits, _laggards, _small_queue, _channels, _freezing,
    _notifications, _actions, _crowd, _laggards, _small_queue, _notifications, _actions, _laggards,
)  # fmt: skip


def generated(seed: int, number: int, *, small_queue: bool) -> Script:
    """`small_queue` if the server has max_notify_queue_pages."""
    writer, kind = _Writer(Random(f"{seed} script {number}")), _KINDS[number % len(_KINDS)]
    (_laggards if kind is _small_queue and not small_queue else kind)(writer)
    elsewhere = writer.elsewhere | {"o"} if writer.elsewhere else ()
    return Script(tuple(writer.lines), frozenset(elsewhere), writer.max_pages)
