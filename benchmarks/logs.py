"""How fast logs are imported, and whether memory stays flat in import and replay.

    python benchmarks/logs.py

Each made-up log is imported and replayed at two lengths, one ten times the other, each in a
process of its own. No two statements are equal, and connections come and go. Speed is in lines
per CPU second, and beside it as a ratio to a loop that only splits the same lines. Exits 1 if
memory grows by over a quarter, or if a logged INSERT of 20 MB takes over 500 MiB.
"""

from __future__ import annotations

import argparse
import csv
import io
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from time import process_time

TARGET_LINES, TARGET_GROWTH = 30_000, 1.25
KINDS = ("statements.log", "durations.log", "trace.log", "statements.csv", "statements.json")
Entry = tuple[int, str, str, str, str]  # pid, vxid, severity, message, detail


def entries(kind: str) -> Iterator[Entry]:
    took = "duration: 0.051 ms  " * kind.startswith("durations")
    for number in range(20):
        yield number + 1, "1/1", "LOG", f"{took}statement: LISTEN user_{number}", ""
    for number in range(10**9):
        pid, vxid, channel = 100 + number // 50, f"2/{number + 1}", f"user_{number % 40}"
        if kind.startswith("trace"):
            for message in (f"Async_Notify({channel})", "PreCommit_Notify", "AtCommit_Notify"):
                yield pid, vxid, "DEBUG", message, ""
            continue
        bound = "SELECT pg_notify($1, $2)", f"Parameters: $1 = '{channel}', $2 = 'id {number}'"
        yield pid, vxid, "LOG", f"{took}statement: BEGIN", ""
        yield pid, vxid, "LOG", f"{took}statement: INSERT INTO t VALUES ({number}, 'n{number}')", ""
        if took:
            yield pid, vxid, "LOG", f"{took}parse <unnamed>: {bound[0]}", ""
            yield pid, vxid, "LOG", f"{took}bind <unnamed>: {bound[0]}", bound[1]
        yield pid, vxid, "LOG", f"{took}execute <unnamed>: {bound[0]}", bound[1]
        yield pid, vxid, "LOG", f"{took}statement: COMMIT", ""


def lines(kind: str) -> Iterator[str]:
    for index, (pid, vxid, severity, message, detail) in enumerate(entries(kind)):
        at = datetime(2026, 1, 1) + timedelta(microseconds=400 * index)
        stamp = f"{at.isoformat(' ', 'milliseconds')} UTC"
        if kind.endswith("json"):
            entry = {"timestamp": stamp, "user": "app", "dbname": "shop", "pid": pid, "vxid": vxid}
            entry |= {"txid": 0, "error_severity": severity, "message": message, "detail": detail}
            yield json.dumps(entry) + "\n"
        elif kind.endswith("csv"):
            row = [
                stamp,
                "app",
                "shop",
                pid,
                *[""] * 5,
                vxid,
                0,
                severity,
                "00000",
                message,
                detail,
            ]
            csv.writer(text := io.StringIO(), lineterminator="\n").writerow(row + [""] * 11)
            yield text.getvalue()
        else:
            prefix = f"{stamp} [{pid}] app@shop {vxid} 0 "
            yield f"{prefix}{severity}:  {message}\n"
            if detail:
                yield f"{prefix}DETAIL:  {detail}\n"


def measure(job: str, log: Path) -> None:
    """In a process of its own."""
    from sim.api.importing import import_logs
    from sim.api.simulation import run

    start = process_time()
    if job == "import":
        import_logs(log, log.parent / "out")
    else:
        changes = {"sensitivity": False, "unknowns": {}}
        run(log.parent / "out" / "scenario.yaml", protocols=["pg19"], overrides=changes, jobs=1)
    seconds = process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps([seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)]))


def apart(job: str, log: Path) -> list[float]:
    command = [sys.executable, __file__, "--measure", job, str(log)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def splitting(log: Path) -> float:
    start = process_time()
    with open(log) as file:
        for line in file:
            line.split()
    return process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=20_000, help="of the shorter log")
    parser.add_argument("--kind", choices=KINDS, action="append")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        measure(args.measure[0], Path(args.measure[1]))
        return 0
    growths = []
    for index, kind in enumerate(args.kind or KINDS):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, kind)
            # The traffic file is the same for every kind of log, so one replay is enough.
            found: dict[str, list[list[float]]] = {"import": []} | ({} if index else {"replay": []})
            for length in (args.lines, 10 * args.lines):
                with open(log, "w") as file:
                    file.writelines(
                        line for line, _ in zip(lines(kind), range(length), strict=False)
                    )
                for job, results in found.items():
                    results.append(apart(job, log))
            for job, ((_, short), (seconds, long)) in found.items():
                growths.append(long / short)
                print(
                    f"{kind:<16} {job}  {length / seconds:>7,.0f} lines/s  "
                    f"{seconds / splitting(log):4.0f}x splitting  "
                    f"{short:.0f} MiB, then {long:.0f} MiB ({growths[-1]:.2f}x)",
                    flush=True,
                )
    with tempfile.TemporaryDirectory() as folder:
        log, start = Path(folder, "insert.log"), "2026-01-01 00:00:00.000 UTC [1] LOG:  statement:"
        with open(log, "w") as file:
            file.write(f"{start} NOTIFY c\n{start} INSERT INTO t VALUES (0, '')")
            file.writelines(f",({n},'notify {n % 99}')" for n in range(10**6))
            file.write("\n")
        seconds, peak = apart("import", log)
        print(f"an INSERT of {log.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, {peak:.0f} MiB")
    print(f"targets: {TARGET_LINES:,} lines/s in import, and memory within {TARGET_GROWTH}x")
    return int(max(growths) > TARGET_GROWTH or peak > 500)


if __name__ == "__main__":
    sys.exit(main())
