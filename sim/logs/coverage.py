"""What the server was logging, and when: from changed settings, and from the lines themselves."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from sim.logs.record import SECOND

TRACE, STATEMENTS, DURATIONS = "trace_notify", "log_statement", "log_min_duration_statement"
_PARAMETER = re.compile(r'parameter "(\w+)" (?:changed to "(.*)"|removed from configuration file)')
_OFF = ("off", "false", "no", "0")
_SAMPLING = ("log_statement_sample_rate", "log_transaction_sample_rate", "log_min_duration_sample")
#: The fastest statements of a complete log take far less, in microseconds.
_THRESHOLD = 1000
#: So many transaction ids in a row, and none missing, are no sample's luck.
_ENOUGH_IDS = 8


@dataclass
class Coverage:
    #: When a setting that shows every notification was on. None is the log's own start or end.
    periods: list[list[int | None]] = field(default_factory=list)
    quiet: bool = False  # the last of them has been turned off
    from_start: bool = False  # the log begins with the server
    #: The connections that were open when logging began after that, if they are all known.
    open_before: int | None = 0
    flushes: bool = True  # by synchronous_commit and fsync

    # Of the trace. What a backend's own lines prove holds until the epoch changes.
    epoch: int = 0
    trace_lines: int = 0
    debug_everywhere: bool = False  # the server's own processes write DEBUG lines
    partly_traced: bool = False  # some session set it for itself, or notified without it
    still_tracing: dict[str, None] = field(default_factory=dict)  # processes, after the reset

    # Of statements.
    statement_lines: int = 0
    duration_lines: int = 0
    every_statement: bool = False
    bare_durations: int = 0  # that stand for a statement which is not logged
    shortest: int | None = None  # duration, in microseconds
    unseen_ends: int = 0
    ids_checked: int = 0
    ids_missing: int = 0
    samples: bool = False
    longest_parameter: int = 0  # that was not cut

    _on: dict[str, bool] = field(default_factory=dict)  # True if a parameter line said so
    _said: set[str] = field(default_factory=set)  # ever turned on by such a line
    _unflushed: set[str] = field(default_factory=set)

    @property
    def has_statements(self) -> bool:
        return bool(self.statement_lines or self.duration_lines)

    @property
    def traces_all(self) -> bool:
        """Now, and in every session."""
        if self._on.get(TRACE):
            return self.debug_everywhere or self.trace_lines > 0
        return TRACE in self._on and self.debug_everywhere and not self.partly_traced

    @property
    def trace_was_turned_on(self) -> bool:
        return TRACE in self._said

    @property
    def traced_throughout(self) -> bool:
        return self.traces_all and not self.epoch

    def shows(self, setting: str, at: int) -> None:
        """A line that only this setting writes."""
        if setting in self._on:
            return
        if self.quiet:
            if at < (self.periods[-1][1] or 0) + SECOND:  # it was under way
                return
            self.periods[-1][1], self.quiet = None, False
        self.periods = self.periods or [[None, None]]
        self._on[setting] = False
        self.every_statement |= setting == STATEMENTS

    def changed(self, line: str, at: int) -> bool:
        """Follow a line of a reload. Returns whether the log's traffic begins with it."""
        if not (match := _PARAMETER.match(line)):
            return False
        name, value = match[1], (match[2] or "").lower()
        if name in ("synchronous_commit", "fsync"):
            (self._unflushed.add if value in _OFF else self._unflushed.discard)(name)
            self.flushes = not self._unflushed
        elif name == "log_parameter_max_length":
            self.longest_parameter = 0
        elif name in _SAMPLING:
            self.samples = value not in ("", "0", "1", "-1")
        elif name == "log_min_messages":
            self.debug_everywhere = value.startswith("debug")
            if not self.debug_everywhere and TRACE in self._on:
                self._switch(TRACE, False, at)
        elif name == TRACE:
            return self._switch(name, value not in ("", *_OFF), at)
        elif name == STATEMENTS:
            return self._switch(name, value == "all", at)
        elif name == DURATIONS:
            return self._switch(name, bool(re.fullmatch("0 ?[a-z]*", value)), at)
        return False

    def _switch(self, setting: str, on: bool, at: int) -> bool:
        self.epoch += setting == TRACE
        if not on:
            if self._on.pop(setting, None) is not None and not self._on:
                self.periods[-1][1], self.quiet = at, True
            return False
        if self._on == {setting: False} and len(self.periods) == 1:  # those lines were strays
            self.periods, self._on = [], {}
        begins = not self.periods
        if not self._on:
            self.periods.append([at, None])
        self._on[setting], self.quiet = True, False
        self._said.add(setting)
        self.every_statement |= setting != TRACE
        return begins

    def signs_of_sampling(self) -> list[str]:
        """Why notifications may be missing from the log."""
        traced = self.trace_lines and (self.trace_was_turned_on or self.traced_throughout)
        if traced or not self.has_statements or self._said - {TRACE}:
            return []
        if not self.duration_lines:
            return [] if self.every_statement else ["only statements that write are logged"]
        signs = ["sampling was turned on"] * self.samples
        if self.bare_durations and not self.every_statement:
            signs.append(f"{self.bare_durations:,} statements show only their duration")
        if (self.shortest or 0) >= _THRESHOLD:
            signs.append(f"none took under {(self.shortest or 0) / 1000:g} ms")
        if self.unseen_ends:
            signs.append(f"{self.unseen_ends:,} transactions lack their end")
        if self.ids_missing:
            share = self.ids_checked / (self.ids_checked + self.ids_missing)
            signs.append(f"virtual transaction ids show {share:.0%} of the transactions")
        if not signs and self.ids_checked < _ENOUGH_IDS:
            return ["a sample of the statements would look the same"]
        return signs
