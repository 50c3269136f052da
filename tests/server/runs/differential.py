"""The differential test: generated scripts must do the same on a server and on a model."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any

import hypothesis
from hypothesis import HealthCheck, Phase, Verbosity
from hypothesis.errors import Flaky
from hypothesis.strategies import SearchStrategy

from sim.base.errors import NoVerdict
from sim.core.run import Run
from sim.notify.protocols.tuning import tuned
from sim.notify.scripts.run import run_script
from sim.scenario import load
from sim.server import Cluster, differences, run_on_server
from sim.server.reproducers.scenario import as_yaml
from tests.server.runs.strategies import scripts
from tests.sql.spellings import spellings

if TYPE_CHECKING:
    from sim.notify.protocols.protocol import Protocol


@dataclass
class Disagreement:
    scenario: dict[str, Any]
    server_run: Run
    model_run: Run


@dataclass
class Campaign:
    agreed: set[str] = field(default_factory=set)  # fingerprints, so that a repeat counts once
    #: What happened on the server in those scripts, to show that they were not trivial.
    seen: Counter[str] = field(default_factory=Counter)
    disagreement: Disagreement | None = None


class _Differs(Exception):
    pass


class _Stop(BaseException):
    """Leaves Hypothesis at once, where an Exception would be shrunk."""


def compare_scripts(
    cluster: Cluster,
    protocol: Protocol,
    *,
    count: int,
    seed: int,
    shrink_seconds: float = 60,
    tick: Callable[[], None] = lambda: None,
    strategy: SearchStrategy[dict[str, Any]] | None = None,
) -> Campaign:
    """Run until `count` different scripts have agreed, or one has not."""
    campaign = Campaign()
    give_up = inf
    if strategy is None:
        major = cluster.build.major
        strategy = scripts(small_queue=major >= 17) | spellings(major=major)

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=10 * count + 100,
        database=None,
        deadline=None,
        phases=[Phase.generate, Phase.shrink],
        suppress_health_check=list(HealthCheck),
        report_multiple_bugs=False,
        verbosity=Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def agree(data: dict[str, Any]) -> None:
        nonlocal give_up
        scenario = load(data, protocols=[protocol]).points[0]
        if scenario.fingerprint in campaign.agreed:
            return
        if time.monotonic() > give_up:
            raise _Stop
        try:
            server = run_on_server(scenario, cluster)
        except NoVerdict as error:
            raise _Stop(f"{error}\nThe script:\n{as_yaml(data)}") from None
        model = run_script(scenario, tuned(protocol, scenario.settings.others)[0])
        # The server's own check sees fewer properties than the monitor, never others.
        unforeseen = _violated(server) - _violated(model)
        if differences(server, model) or unforeseen:
            campaign.disagreement = Disagreement(data, server, model)
            give_up = min(give_up, time.monotonic() + shrink_seconds)
            raise _Differs
        if campaign.disagreement is None:
            campaign.agreed.add(scenario.fingerprint)
            campaign.seen.update(_what_happened(data, server))
            tick()
            if len(campaign.agreed) == count:
                raise _Stop

    try:
        with suppress(_Differs, Flaky):  # one that does not repeat is a disagreement all the same
            agree()
    except _Stop as stop:
        if stop.args:
            raise NoVerdict(*stop.args) from None
    return campaign


def _violated(run: Run) -> set[str]:
    return {each["property"] for each in run["violations"]}


def _what_happened(data: dict[str, Any], run: Run) -> Counter[str]:
    steps = [sql for step in data["script"] for sql in step.values()]
    seen = Counter({key.replace("_", " "): value for key, value in run["totals"].items()})
    seen.update(f"errors {sqlstate}" for _, sqlstate in run["errors"])
    seen["steps"] = len(steps)
    seen["sessions ended by the server"] = len(run["ended"])
    seen["disconnects"] = steps.count("\\q")
    seen["queue usages above zero"] = sum(value > 0 for _, value in run["queue_usage"])
    seen["scripts with several databases"] = int("databases" in data)
    return seen
