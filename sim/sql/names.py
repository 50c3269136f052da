"""Channel names that the server cuts to 63 bytes, which it tells a client only in a NOTICE."""

from __future__ import annotations

import re

from sim.base.text import some
from sim.sql import statement as kinds
from sim.sql.statement import MAX_CHANNEL, Statement, length
from sim.sql.tree import is_keyword

#: A cut never splits a character, so it leaves at least this many bytes.
_SHORTEST = MAX_CHANNEL - 3
_MOST_CHANNELS, _MOST_NAMES = 100, 100
_NAMED = re.compile(
    r'\b(?:(?:un)?listen|notify)\b(?:\s|/\*.{0,200}?\*/|--[^\n]*\n)*+(?:"((?:[^"]|"")++)"|([\w$]+))',
    re.IGNORECASE | re.DOTALL,
)


def quoted(channel: str) -> str:
    """As an identifier that means exactly this name."""
    plain = re.fullmatch("[a-z_][a-z0-9_]*", channel)
    return channel if plain and not is_keyword(channel) else '"' + channel.replace('"', '""') + '"'


class LongNames:
    def __init__(self) -> None:
        self._written: dict[str, dict[str, None]] = {}  # by the channel that they become

    def read(self, statement: Statement) -> None:
        if len(statement.text) <= MAX_CHANNEL and statement.text.isascii():
            return
        if statement.notify and statement.kind == kinds.QUERY and not statement.actions:
            channels = [statement.notify[0].channel, statement.notify[-1].channel]
        else:
            channels = [statement.name, *(channel for _, channel in statement.actions)]
        if max(map(length, channels)) < _SHORTEST:
            return
        for in_quotes, bare in _NAMED.findall(statement.text):
            name = in_quotes.replace('""', '"') or bare.encode().lower().decode()
            channel = name.encode()[:MAX_CHANNEL].decode(errors="ignore")
            room = channel in self._written or len(self._written) < _MOST_CHANNELS
            if room and channel in channels:
                names = self._written.setdefault(channel, {})
                if len(names) < _MOST_NAMES:
                    names[name] = None

    def cut(self) -> dict[str, list[str]]:
        """The names as written, by channel. Those that collide come first."""
        found = [(each, [*names]) for each, names in self._written.items() if [*names] != [each]]
        return dict(sorted(found, key=lambda each: len(each[1]) == 1))


def sentence(channel: str, written: list[str]) -> str:
    cut = f"cut to {MAX_CHANNEL} bytes"
    if len(written) == 1:
        return (
            f"The name {written[0]!r} is {cut}, so clients see the channel as {channel!r}, and "
            "pg_notify refuses the whole name. Shorten it."
        )
    ends = some((repr(f"...{each[len(channel) - 8 :]}") for each in written), 4)
    return (
        f"Names collide: those that end in {ends} are one channel once {cut}, {channel!r}. A "
        "listener on one gets the notifications of all. Shorten them, or put what differs first."
    )
