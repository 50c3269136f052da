"""Which of a scenario's `settings` may reach a real server.

A list of what is allowed: many settings run a program (archive_command), load a library or
name a file, and every release adds more.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

from sim.base.errors import InputError, unknown

HARMLESS = (
    "commit_delay", "commit_siblings", "commit_timestamp_buffers", "deadlock_timeout",
    "default_transaction_isolation", "fsync", "full_page_writes", "max_connections",
    "max_locks_per_transaction", "max_notify_queue_pages", "max_wal_size", "min_wal_size",
    "notify_buffers", "shared_buffers", "subtransaction_buffers", "synchronous_commit",
    "trace_notify", "transaction_buffers", "wal_buffers", "wal_compression", "wal_level",
    "wal_sync_method", "wal_writer_delay", "wal_writer_flush_after", "work_mem",
    # Those of the patches that the protocols model.
    "notify_latency_target", "notify_multicast_threshold", "publish_out_of_order_notifications",
)  # fmt: skip


def harmless(settings: Mapping[str, object]) -> dict[str, str]:
    """The settings as postgres -c takes them, or InputError."""
    passed = {}
    for name, value in settings.items():
        if name.lower() not in HARMLESS:
            hint = unknown("setting", name, HARMLESS).partition("; ")[2]
            raise InputError(f"the setting {name!r} is not passed to a real server; {hint}")
        text = ("on" if value else "off") if isinstance(value, bool) else str(value)
        if not re.fullmatch(r"[\w .+-]{1,40}", text, re.ASCII):
            raise InputError(f"cannot pass {text!r} to a real server as the value of {name}")
        passed[name.lower()] = text
    return passed
