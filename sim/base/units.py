"""Durations. Simulated time is a whole number of nanoseconds."""

from __future__ import annotations

import re
from decimal import Decimal

from sim.base.errors import InputError

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "min": 60 * 10**9,
    "h": 3600 * 10**9,
    "d": 86_400 * 10**9,
}


def parse_duration(value: object) -> int:
    """Nanoseconds in a text such as `500ms` or `1.5 s`. Only zero may go without a unit."""
    match = re.fullmatch(
        r"([0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})\s*(\S*)", str(value).strip()
    )
    if match and (match[2].lower() in _NANOSECONDS or not (match[2] or Decimal(match[1]))):
        return round(Decimal(match[1]) * _NANOSECONDS.get(match[2].lower(), 0))
    raise InputError(
        f"cannot read {value!r} as a duration; write a number and one of ns, us, ms, s, min, h, d"
    )
