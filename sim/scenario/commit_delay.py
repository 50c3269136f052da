"""Whether a scenario's `costs.wal_flush` includes its `commit_delay`.

Both are in use: what pg_test_fsync measures does not, and a delay that is set only to make a real
server's flush as slow as the model's is the whole wait. They can differ twofold.
"""

from __future__ import annotations

from sim.scenario.scenario import Scenario
from sim.scenario.unknowns import Unknown

KEY = "flush_includes_delay"


def may_include_delay(scenario: Scenario) -> dict[str, Unknown]:
    """As an unknown. The scenario is then read as if it did, and its heaviest reading as if not."""
    workload, settings = scenario.workload, scenario.settings
    if not (hasattr(workload, KEY) and settings.fsync) or KEY in workload.model_fields_set:
        return {}
    if not 0 < settings.commit_delay * 1000 <= workload.costs.get("wal_flush", 0):
        return {}
    unknown = Unknown(
        fact="whether `costs.wal_flush` includes `commit_delay`",
        range=(0, 1),
        unit="(no or yes)",
        settle=f"give `{KEY}` as true or false",
        heavy={KEY: False},
    )
    return {KEY: unknown}
