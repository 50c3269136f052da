"""Python's collector of cycles, in the processes that are our own."""

import gc


def collect_seldom() -> None:
    """At the usual 700 allocations it takes a tenth of the time, and finds next to nothing."""
    gc.set_threshold(20_000)
