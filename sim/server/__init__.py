"""Running a scenario on a throw-away PostgreSQL, and comparing the run with a model's."""

from sim.server.build import server_protocol
from sim.server.cluster import Cluster
from sim.server.runs.compare import differences, side_by_side
from sim.server.runs.run import run_on_server

__all__ = ["Cluster", "differences", "run_on_server", "server_protocol", "side_by_side"]
