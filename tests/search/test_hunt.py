"""The loop and the tally that the hunts of models and of builds share."""

from itertools import count
from typing import NamedTuple

from sim.search.hunt import RANDOM, Hunt, Item, Kind, Tally, deadline_after

LOST, KNOWN_LOSS = Kind("NoLost"), Kind("NoLost", "first-listen")


class Failed(NamedTuple):
    kind: Kind
    length: int
    number: int = 0

    def order(self):
        return (self.length,)


class Listed(Hunt):
    """Its tests fail as a list says."""

    def __init__(self, failures, deadline=float("inf"), enough=None):
        super().__init__(Tally(), deadline)
        self.failures, self.enough, self.taken = failures, enough, []

    def take(self, item):
        self.taken.append(item.number)
        self.tally.count(item, 10, self.failures.get(item.number, ()))

    def has_enough(self):
        return self.enough in self.tally.shortest


def schedules(numbers):
    return (Item(RANDOM, number) for number in numbers)


def test_a_known_fault_hides_no_other_loss():
    hunt = Listed({1: [Failed(KNOWN_LOSS, 2)], 3: [Failed(LOST, 9)]}, enough=LOST)
    hunt.run(schedules(count()))
    assert hunt.taken == [0, 1, 2, 3] and not hunt.tally.timed_out
    assert hunt.tally.first == {KNOWN_LOSS: 2, LOST: 4}


def test_with_no_time_left_only_the_required_tests_run():
    hunt = Listed({}, deadline_after(-1))
    hunt.run(schedules(count()), required=schedules([2, 5]))
    assert hunt.taken == [2, 5] and hunt.tally.timed_out


def test_batches_add_up_to_one_hunt():
    lengths = [9, 4, 7, 4, 8, 5]
    failures = {n: [Failed(LOST, length, n)] for n, length in enumerate(lengths, 1)}
    hunts = [Listed(failures) for _ in range(3)]
    for hunt, numbers in zip(hunts, (range(8), range(3), range(3, 8)), strict=True):
        hunt.run(schedules(numbers))
    whole, *batches = (each.tally for each in hunts)
    assert Tally.of(batches) == whole
    assert [each.number for each in whole.candidates[LOST]] == [2, 4, 6]
    assert (whole.tried[RANDOM], whole.steps, whole.failed(LOST)) == (8, 80, 6)
