"""One initdb for all the clusters that a process of tests makes alike."""

import shutil
from pathlib import Path

from sim.server import Cluster

REAL = Cluster._initdb


def share(monkeypatch, folder):
    """Only the first cluster of its kind runs initdb. The others get a copy of what it made."""
    made = {}

    def once(cluster):
        program = cluster.build.bin_dir / "postgres"
        if cluster.variables or not cluster._user_can("-x", program):  # there is more to do
            return REAL(cluster)
        key = program, program.stat().st_mtime_ns, cluster._initdb_options
        if key in made:
            return cluster._copy_data(made[key])
        REAL(cluster)
        made[key] = shutil.copytree(cluster._data, Path(folder, str(len(made))))

    monkeypatch.setattr(Cluster, "_initdb", once)
