import functools
import json

import pytest

from sim.core.registry import resolve
from sim.notify.mechanism import NOTIFY
from sim.search.model_hunt import hunt


@functools.cache
def _hunted(protocol, situation, name):
    found = hunt(NOTIFY.model(resolve(protocol), situation, {}, wide=True), enough=name.__eq__)
    return json.dumps(found["counterexamples"][name])


@pytest.fixture
def counterexample():
    """A fresh copy of a trace that `hunt` found, as a file would hold it."""
    return lambda *fault: json.loads(_hunted(*fault))
