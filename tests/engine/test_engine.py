"""The general engine, against queueing theory and hand-worked cases."""

from itertools import pairwise
from random import Random
from statistics import fmean

import pytest

from sim.engine.clock import Clock
from sim.engine.kernel import SLEEP, Hardware, Kernel
from sim.engine.locks import HeavyweightLock, LWLock, SpinLock
from sim.engine.stats import Histogram, Series, average, interval
from sim.notify.timed.storage import Slru
from sim.notify.timed.thread import Fiber, Thread

MS = 10**6


def free_kernel(cores, seed=1, **keys):
    clock = Clock(seed)
    return clock, Kernel(clock, Hardware(cores=cores, context_switch=0, **keys))


def mean_stay(cores, job, jobs=20_000, gap=1000):
    """Poisson arrivals of processes that each run `job(kernel, own process)`."""
    clock, kernel = free_kernel(cores, timeslice=10**12, protected=1)
    rng, stays = Random(5), []

    def arrive():
        def work(began=clock.now):
            yield from job(kernel, process, rng)
            stays.append(clock.now - began)

        process = kernel.spawn(work())

    at = 0
    for _ in range(jobs):
        at += round(rng.expovariate(1 / gap))
        clock.call_later(at, arrive)
    clock.run()
    assert len(stays) == jobs
    return fmean(stays)


def test_two_cores_are_an_m_m_2_queue():
    def job(kernel, process, rng):
        yield round(rng.expovariate(1 / 1200))

    assert mean_stay(2, job) == pytest.approx(1200 / (1 - 0.6**2), rel=0.06)


def test_a_lock_held_for_a_fixed_time_is_an_m_d_1_queue():
    locks = {}

    def job(kernel, process, rng):
        lock = locks.setdefault("only", HeavyweightLock(kernel.clock))
        yield from lock.acquire(process)
        yield 700
        yield from lock.release()

    waiting = 0.7 * 700 / (2 * 0.3)
    assert mean_stay(64, job) == pytest.approx(700 + waiting, rel=0.06)
    assert locks["only"].utilization() == pytest.approx(0.7, rel=0.03)
    assert locks["only"].mean_waiters() == pytest.approx(waiting / 1000, rel=0.1)  # Little's law


def test_long_work_is_shared_fairly_and_all_accounted_for():
    clock, kernel = free_kernel(2)
    hogs = [kernel.spawn(iter([1000 * MS])) for _ in range(5)]
    clock.run(500 * MS)
    assert [hog.used for hog in hogs] == pytest.approx([200 * MS] * 5, rel=0.05)
    clock.run()
    assert kernel.busy_time() == 5000 * MS


def test_a_woken_sleeper_overtakes_busy_processes():
    clock, kernel = free_kernel(1)
    waits = []

    def sleeper():
        for _ in range(50):
            due = clock.now + 7 * MS
            yield from kernel.sleep(process, 7 * MS)
            waits.append(clock.now - due)

    for _ in range(8):
        kernel.spawn(iter([100 * MS]))
    process = kernel.spawn(sleeper())
    clock.run()
    # First come, first served, it would wait for eight timeslices of 3 ms.
    assert min(waits) < 0.2 * MS
    assert max(waits) < 3.5 * MS


def test_newcomers_do_not_starve_an_old_process():
    clock, kernel = free_kernel(1)
    old = kernel.spawn(iter([10 * MS]))
    for at in range(1, 200):
        clock.call_later(at * MS, lambda: kernel.spawn(iter([2 * MS])))
    clock.run(200 * MS)
    assert old.used == 10 * MS


def test_a_wakeup_before_the_sleep_is_not_lost():
    clock, kernel = free_kernel(1)
    seen = []

    def work():
        yield 100
        yield SLEEP
        seen.append(clock.now)
        yield SLEEP
        seen.append("never")

    clock.call_later(50, kernel.spawn(work()).wake)
    clock.run()
    assert seen == [100]


def test_slow_cores_are_taken_last():
    clock, kernel = free_kernel(2, slow_cores=1)
    first = kernel.spawn(iter([100]))
    second = kernel.spawn(iter([100]))
    clock.run()
    assert (first.used, second.used) == (100, 200)


def test_ties_follow_the_seed():
    def order(seed):
        clock, seen = Clock(seed), []
        for each in range(8):
            clock.call_later(5, lambda each=each: seen.append(each))
        clock.run()
        return seen

    assert order(1) == order(1) != order(2)


def test_an_lwlock_shares_and_excludes():
    clock, kernel = free_kernel(4)
    lock, inside, seen = LWLock(clock), [], set()

    def user(index, shared):
        for _ in range(200):
            yield from lock.acquire(users[index], shared=shared)
            inside.append(shared)
            seen.add(tuple(inside))
            yield 100 + index
            inside.remove(shared)
            yield lock.release() + 150

    users = [kernel.spawn(user(index, index > 1)) for index in range(6)]
    clock.run()
    assert lock.acquisitions == 400
    assert (True, True) in seen
    assert all(each == (False,) or all(each) for each in seen)


def test_a_spinlock_serves_in_turn():
    lock = SpinLock()
    assert [lock.pass_through(100, 10, 0, 5, 1) for _ in range(3)] == [10, 25, 40]
    assert lock.pass_through(126, 10, 7, 5, 1) == 145 + 10 + 7 - 126  # one is still before it
    assert lock.pass_through(50, 10, 7, 5, 1) == 10  # it is through before the others come


def test_fibers_of_a_thread_never_run_at_once():
    clock, kernel = free_kernel(4)
    thread = Thread(kernel)
    for _ in range(3):
        Fiber(thread, iter([100, 200])).wake()
    clock.run()
    assert clock.now == 900


def test_old_pages_miss_once_if_they_fit_and_always_if_not():
    slru = Slru(16)
    assert not slru.is_miss(95, head_page=100)
    assert [slru.is_miss(page, 100) for page in (1, 2, 1, 2)] == [True, True, False, False]
    assert all(slru.is_miss(page, 100) for page in [*range(10, 50)] * 2)


def test_a_histogram_is_small_and_close():
    histogram, rng = Histogram(), Random(1)
    values = sorted(int(rng.lognormvariate(12, 2)) for _ in range(50_000))
    for value in values:
        histogram.add(value)
    assert len(histogram.buckets) < 3000
    assert histogram.percentile(50) == pytest.approx(values[24_999], rel=0.005)
    assert histogram.percentile(99) == pytest.approx(values[49_499], rel=0.005)
    assert histogram.summary()["max_ms"] == values[-1] / 1e6


def test_a_series_stays_bounded_and_even():
    series = Series(0, 1)
    while series.due < 10**6:
        series.add(series.due, {"x": 0})
    times = [now for now, _ in series.rows]
    assert 100 <= len(times) <= 200
    assert len({b - a for a, b in pairwise(times)}) == 1


@pytest.mark.parametrize("size", [2, 5, 20])
def test_intervals_cover_the_mean_19_times_in_20(size):
    rng = Random(size)
    found = [interval([rng.gauss(0, 1) for _ in range(size)]) for _ in range(1500)]
    assert fmean(each["low"] < 0 < each["high"] for each in found) == pytest.approx(0.95, abs=0.02)


def test_averages_take_a_missing_count_for_zero():
    assert average([{"a": {"x": 4}}, {"a": {"y": 2}}]) == {"a": {"x": 2, "y": 1}}
