import gzip
import json
from pathlib import Path

import sim
from sim.notify.timed.traffic.events import TrafficFile

HERE = Path(__file__).parent
ALL = ("statements", "durations", "traced", "trace-only")


def truth(name):
    return json.loads((HERE / f"{name}.truth.json").read_text())


def lines(name, suffix="log"):
    return gzip.decompress((HERE / f"{name}.{suffix}.gz").read_bytes()).splitlines(keepends=True)


def totals(imported, protocol="pg18", **changes):
    return replay(imported, protocol, unknowns={}, **changes)["totals"]


def replay(imported, protocol="pg18", **changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    changes["sensitivity"] = False
    [run] = sim.run(imported.scenario, protocols=[protocol], overrides=changes, jobs=1).runs
    assert run["violations"] == []
    return run


def events(imported):
    return list(TrafficFile.at(imported.scenario.parent / "traffic.jsonl.gz").events())


def sent(imported):
    notify = (
        each for event in events(imported) for each in event.details.notify + event.details.maybe
    )
    return [(channel, size) for channel, size, times in notify for _ in range(times)]


def says(imported, words):
    return words in " ".join(str(imported).split())


def span(imported, name="notifications"):
    return imported.data["ranges"].get(name)
