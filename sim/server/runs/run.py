"""One scenario on a real server."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sim.core.run import Run
from sim.server.cluster import Cluster

if TYPE_CHECKING:
    from sim.scenario import Scenario


def run_on_server(scenario: Scenario, bin_dir: str | Path | Cluster) -> Run:
    """A run like a model's, with `"source": "server"` and only what can be observed.

    Give an open Cluster in place of the directory to run initdb once for many scenarios.
    """
    if scenario.model != "notify":
        raise scenario.error(f"a real server cannot run the model {scenario.model!r}", "model")
    if not isinstance(bin_dir, Cluster):
        with Cluster(bin_dir) as cluster:
            return run_on_server(scenario, cluster)
    if scenario.script is not None:
        from sim.server.runs.script import run_script

        return run_script(scenario, bin_dir)
    from sim.server.runs.workload import run_workload

    return run_workload(scenario, bin_dir)
