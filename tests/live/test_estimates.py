"""The estimators, against processes whose truth is known."""

from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from sim.live.listeners import _uncaught
from sim.live.work import _utilization


@pytest.mark.parametrize("busy", [0.1, 0.25, 0.5])
def test_a_client_s_utilization_follows_from_how_often_data_waits_in_its_socket(busy):
    rng, now, reads_at, free_at, waited = Random(1), 0.0, 0.0, 0.0, 0.0
    for _ in range(50_000):
        now += rng.expovariate(1)
        if now > reads_at:  # the first of a batch, which waits until the last has been handled
            reads_at = free_at = max(now, free_at)
            waited += reads_at - now
        free_at += busy
    assert _utilization(waited / now) == pytest.approx(busy, rel=0.1)


@pytest.mark.parametrize("catches", [150, 400])
def test_listeners_that_no_sample_caught_are_estimated_from_the_repeats(catches):
    caught = Counter(Random(1).choices(range(200), k=catches))
    remote = SimpleNamespace(host=None, server=SimpleNamespace(major=18))
    guess, most = _uncaught(caught, set(caught), 5000, remote)
    assert len(caught) + guess == pytest.approx(200, rel=0.25)
    assert 200 <= len(caught) + most < 1000
