"""Causes that no released server shows, from steps as a patched one has taken them."""

from types import SimpleNamespace

import pytest

from sim.server.stepping.causes import cause_of
from sim.server.stepping.schedule import PAGE


@pytest.mark.parametrize(("moved_to", "blamed"), [(PAGE, "ChooseTargets"), (48, "Truncate")])
def test_a_deleted_page_is_laid_to_the_notifier_that_moved_its_reader_off_it(moved_to, blamed):
    taken = [("l1", "BeginRead", 24), ("n1", "ChooseTargets", moved_to)]
    taken += [("n1", "Truncate", moved_to), ("l1", "ReadPage", moved_to)]
    steps = [
        {"backend": name, "step": step, "state": {"slots": {"l1": {"pos": pos}}}}
        for name, step, pos in taken
    ]
    violation = SimpleNamespace(property="NoTruncatedRead", backend="l1", step=len(steps))
    assert steps[cause_of(SimpleNamespace(steps=steps), violation).at]["step"] == blamed
