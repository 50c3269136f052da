from sim.notify.timed import run_workload
from sim.scenario import load

IDLE = {"count": 100, "setup": "LISTEN idle_:client_id"}
PING_PONG = {
    "ping": {"setup": "LISTEN ping", "start": "NOTIFY pong", "on_notify": "NOTIFY pong"},
    "pong": {"setup": "LISTEN pong", "on_notify": "NOTIFY ping"},
}
WRITE_AND_NOTIFY = "BEGIN; INSERT INTO t DEFAULT VALUES; NOTIFY c; COMMIT"


def simulate(sessions, protocol="pg18", **keys):
    (scenario,) = load(
        {"sessions": sessions, "sensitivity": False, **keys}, protocols=[protocol]
    ).points
    return run_workload(scenario, scenario.protocols[0])


def bundled(name, protocol, **overrides):
    """One run; a double underscore in a keyword stands for a dot."""
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    overrides.setdefault("sensitivity", False)
    (scenario,) = load(name, overrides=overrides, protocols=[protocol]).points
    return run_workload(scenario, scenario.protocols[0])


def violated(run):
    return {each["property"] for each in run["violations"]}
