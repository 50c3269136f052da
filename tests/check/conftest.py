import functools
import json

import pytest

from sim.notify.protocols.registry import resolve
from sim.search.hunt import hunt, wide_model


@functools.cache
def _hunted(protocol, situation, name):
    found = hunt(wide_model(resolve(protocol), situation), until=name)
    return json.dumps(found["counterexamples"][name])


@pytest.fixture
def counterexample():
    """A fresh copy of a trace that `hunt` found, as a file would hold it."""
    return lambda *fault: json.loads(_hunted(*fault))
