"""One log, as each tool hands it over."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re

import pytest
from xopen import xopen

import sim
from tests.logs.helpers import HERE, sent

PLAIN = (HERE / "cases/other-prefix.log").read_text().replace("[user=app,db=shop,app=web] ", "")
LINES = PLAIN.splitlines()
ENTRIES = re.split(r"\n(?!\t)", PLAIN.strip())
ISO = "2026-03-02T10:15:00.123456789Z"


def led(lead):
    return "".join(f"{lead}{line}\n" for line in LINES)


def prefixed(prefix):
    lines = iter(range(1, 99))

    def head(match):
        values = {"m": match[1], "p": match[2], "c": f"69a56374.{int(match[2]):x}"}
        return prefix.format(**values, l=next(lines))

    return re.sub(r"(?m)^(\S+ \S+ UTC) \[(\d+)\] ", head, PLAIN)


def syslog(time, *, bare=False):
    """Numbered parts of 70 characters or fewer, with another program in between."""
    text = ""
    for number, entry in enumerate(ENTRIES, 1):
        pid = re.search(r"\[(\d+)\] ", entry)
        lines = (entry[pid.end() :] if bare else entry).replace("\t", "#011").split("\n")
        parts = [part for line in lines for part in re.findall(r".{1,70}(?= |$)", line)]
        for index, part in enumerate(parts, 1):
            text += f"{time} db1 postgres[{pid[1]}]: [{number}-{index}] {part}\n"
            text += f"{time} db1 CRON[7]: (root) CMD (run-parts)\n"
    return text


def table(column):
    text = io.StringIO()
    csv.writer(text).writerows([("timestamp", column), *((ISO, each) for each in ENTRIES)])
    return text.getvalue()


CLOUD_SQL = re.split(r"\n(?!\t)", prefixed("{m} [{p}]: [{l}-1] db=shop,user=app ").strip())
FORMS = {
    "docker -t": led(f"{ISO} "),
    "compose, coloured": "web-1  | GET /\nweb-1  | \tat x\n" + led("\x1b[36mdb-1  | \x1b[0m"),
    "compose -t": led(f"shop-db-1  | {ISO} "),
    "kubectl": led(f"[pod/db-0/postgres] {ISO} "),
    "CRI": led(f"{ISO} stderr F ").replace("'one'", f"'o\n{ISO} stderr F ne'").replace(
        f"F {LINES[3][:30]}", f"P {LINES[3][:30]}"
    ),
    "json-file": "".join(json.dumps({"log": e + "\n", "time": ISO}) + "\n" for e in LINES),
    "journalctl": "--\n" + led("Mar 02 10:15:00 db1 postgres[9]: ").replace("\t", " " * 8),
    "journalctl, full": led("Mon 2026-03-02 10:15:00 UTC db1 postgresql@18-main[9]: "),
    "journalctl, JSON": "".join(json.dumps({"_PID": "9", "MESSAGE": e}) + "\n" for e in LINES),
    "syslog": syslog("Mar  2 10:15:00"),
    "syslog, no prefix": syslog("2026-03-02T10:15:00.123456+01:00", bare=True),
    "Cloud SQL": json.dumps([{"textPayload": e} for e in CLOUD_SQL[::-1]], indent=2),
    "Cloud SQL, CSV": table("textPayload"),
    "CloudWatch": json.dumps({"events": [{"timestamp": 1, "message": e} for e in ENTRIES]}),
    "CloudWatch, CSV": table("@message"),
    "CloudWatch, S3": "".join(f"{ISO} {each}\n" for each in ENTRIES),
    "aws logs tail": "".join(f"2026-03-02T10:15:00+00:00 shop.0 {e}\n" for e in ENTRIES),
    "process first": prefixed("{p} {m} "),
    "bare numbers": prefixed("{m} {p} 0 10.0.0.1(5432) "),
    "session": prefixed("{m}-{c}-"),
    "labels": prefixed("time={m}, pid={p} line={l} "),
    "led by NULs": "\0" * 100_000 + PLAIN,
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    **{name: (HERE / f"cases/{name}.log").read_bytes() for name in ("compose", "cloudnativepg")},
    "CloudNativePG, from its start": json.dumps({"logger": "postgres", "msg": LINES[0]}).encode()
    + b"\n" + (HERE / "cases/cloudnativepg.log").read_bytes(),
    "other-prefix": (HERE / "cases/other-prefix.log").read_bytes(),
}  # fmt: skip


def check(imported):
    figures = [imported.data[key] for key in ("connections", "listeners", "rollbacks", "databases")]
    assert figures == [2, 1, 1, ["shop"]] and "notifications" not in imported.data["ranges"]
    assert sent(imported) == [("jobs", 3), ("jobs", 3), ("jobs", 5)]


@pytest.mark.parametrize("name", FORMS)
def test_the_same_traffic(name, write, tmp_path):
    content = FORMS[name]
    content = content.encode() if isinstance(content, str) else content
    check(sim.import_logs(write(content, "misnamed.gz"), tmp_path))


def test_zstd(tmp_path):
    with xopen(tmp_path / "a.zst", "wt", threads=0) as file:
        file.write(PLAIN)
    check(sim.import_logs(tmp_path / "a.zst", tmp_path))


def test_two_servers_in_one_stream_are_refused(write, tmp_path):
    with pytest.raises(sim.InputError, match="two servers, 'db-1' and 'db-2'"):
        sim.import_logs(write(led("db-1 | ") + led("db-2 | "), "a"), tmp_path)
