"""Each client-side check passes an honest history and catches a dishonest one."""

from itertools import count

import pytest

from sim.server.history import Delivery, History
from sim.server.oracle import Oracle, first_of_each
from sim.sql import parse


class Story:
    """What clients saw, told one event at a time. Session `o` is in another database."""

    def __init__(self):
        self.ticks = count(1)
        self.sessions = {
            name: History(name, pid, "other" if name == "o" else "main")
            for pid, name in enumerate("klmno")
        }

    def run(self, name, sql, error=None):
        for statement in parse(sql).statements:
            self.sessions[name].record(statement, next(self.ticks), next(self.ticks), error)

    def overlap(self, **sql):
        requests = {name: next(self.ticks) for name in sql}
        for name, text in sql.items():
            self.sessions[name].record(parse(text).statements[0], requests[name], next(self.ticks))

    def hear(self, name, *payloads, sender="n", channel="c"):
        for payload in payloads:
            delivery = Delivery(next(self.ticks), self.sessions[sender].pid, channel, payload)
            self.sessions[name].received.append(delivery)

    def audit(self, **options):
        return Oracle(list(self.sessions.values()), **options)

    def violated(self):
        return [each.property for each in first_of_each(self.audit().violations())]


@pytest.fixture
def story():
    story = Story()
    story.run("l", "LISTEN c")
    return story


@pytest.mark.parametrize(
    ("sql", "heard", "violated"),
    [
        ("NOTIFY c, '1'; NOTIFY c, '2'", "12", []),
        ("NOTIFY c, '1'; NOTIFY c, '2'", "21", ["CommitOrder"]),
        ("NOTIFY c, '1'; NOTIFY c, '2'", "1", ["NoStranded"]),
        ("NOTIFY c, '1'; NOTIFY c, '2'", "122", ["NoDuplicate"]),
        ("NOTIFY c, '1'; NOTIFY c, '1'", "11", []),
        ("NOTIFY c, '1'; NOTIFY c, '1'", "1", ["NoStranded"]),
        ("BEGIN; NOTIFY c, '1'; NOTIFY c, '2'; NOTIFY c, '1'; COMMIT", "12", []),
        ("BEGIN; NOTIFY c, '1'; NOTIFY c, '2'; COMMIT", "21", ["CommitOrder"]),
        ("BEGIN; NOTIFY c, '1'; NOTIFY c, '1'; COMMIT", "11", ["NoDuplicate"]),
        ("BEGIN; NOTIFY c, '1'; ROLLBACK", "1", ["OnlyCommitted"]),
        ("BEGIN; NOTIFY c, '1'", "1", ["OnlyCommitted"]),
        ("BEGIN; SAVEPOINT s; NOTIFY c, '1'; ROLLBACK TO s; COMMIT", "1", ["OnlyCommitted"]),
        ("BEGIN; SAVEPOINT s; NOTIFY c, '1'; RELEASE s; COMMIT", "1", []),
    ],
)
def test_one_sender(story, sql, heard, violated):
    story.run("n", sql)
    story.hear("l", *heard)
    assert story.violated() == violated


@pytest.mark.parametrize(("after_probe", "violated"), [("", "NoLost"), ("1", "NoStranded")])
def test_a_probe_tells_lost_from_stranded(story, after_probe, violated):
    story.run("n", "NOTIFY c, '1'")
    audit = story.audit()
    story.hear("l", *after_probe)
    story.hear("l", "", sender="m")
    assert [each.property for each in audit.violations()] == [violated]


def test_a_refused_commit_sends_nothing(story):
    story.run("n", "NOTIFY c, '1'", error="54000")
    assert story.violated() == []
    story.hear("l", "1")
    assert story.violated() == ["OnlyCommitted"]


def test_a_delivery_before_the_commit_was_even_requested(story):
    story.run("n", "BEGIN; NOTIFY c, '1'")
    story.hear("l", "1")
    story.run("n", "COMMIT")
    assert story.violated() == ["OnlyCommitted"]


@pytest.mark.parametrize(("sender", "channel"), [("o", "c"), ("n", "d")])
def test_another_database_or_channel(story, sender, channel):
    story.run(sender, f"NOTIFY {channel}, '1'")
    assert story.violated() == []
    story.hear("l", "1", sender=sender, channel=channel)
    assert story.violated() == ["OnlyCommitted"]


@pytest.mark.parametrize(("heard", "violated"), [("12", []), ("2", []), ("1", ["NoStranded"])])
def test_what_came_before_the_listen_may_arrive(heard, violated):
    story = Story()
    story.run("n", "NOTIFY c, '1'")
    story.run("l", "LISTEN c")
    story.run("n", "NOTIFY c, '2'")
    story.hear("l", *heard)
    assert story.violated() == violated


@pytest.mark.parametrize(("heard", "violated"), [("", []), ("1", []), ("2", ["NoLost"])])
def test_a_listener_that_leaves_may_miss_the_end_but_not_the_middle(story, heard, violated):
    story.run("n", "NOTIFY c, '1'; NOTIFY c, '2'")
    story.hear("l", *heard)
    story.run("l", "UNLISTEN c")
    assert story.violated() == violated


def test_a_delivery_after_unlisten(story):
    story.run("l", "UNLISTEN *")
    story.run("n", "NOTIFY c, '1'")
    story.hear("l", "1")
    assert story.violated() == ["OnlyCommitted"]


@pytest.mark.parametrize(
    ("first", "second", "violated"),
    [("mn", "mn", []), ("nm", "nm", []), ("mn", "nm", ["CommitOrder"])],
)
def test_overlapping_commits_have_one_order_for_all(story, first, second, violated):
    story.run("k", "LISTEN c")
    story.overlap(m="NOTIFY c", n="NOTIFY c")
    for listener, senders in (("k", first), ("l", second)):
        for sender in senders:
            story.hear(listener, "", sender=sender)
    assert story.violated() == violated


def test_a_history_that_was_cut_short_owes_nothing_at_its_end(story):
    story.run("n", "NOTIFY c, '1'")
    assert story.audit(whole=False).violations() == []
