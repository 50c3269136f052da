"""A PgBouncer in front of a throw-away cluster, on a Unix socket in that cluster's directory."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from sim.base.errors import NoVerdict
from sim.server.build import environment
from sim.server.cluster import PATIENCE, PORT, Cluster


def program() -> str | None:
    """Debian puts it in /usr/sbin, which an ordinary user's PATH lacks."""
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pgbouncer(
    cluster: Cluster,
    conninfo: str,
    mode: Literal["session", "transaction"],
    size: int = 10,
    settings: Mapping[str, object] | None = None,
) -> Iterator[str]:
    """Pool that connection to the running cluster, and give the connection string of the pool."""
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    if not (executable := program()):
        raise NoVerdict("a pooler needs PgBouncer: apt-get install pgbouncer")
    target = conninfo_to_dict(conninfo)
    folder = Path(tempfile.mkdtemp(prefix="", dir=cluster.directory))
    own = {
        "pool_mode": mode, "default_pool_size": size, "max_client_conn": 10_000, **(settings or {}),
        "auth_type": "any", "listen_addr": "", "listen_port": PORT, "unix_socket_dir": folder,
    }  # fmt: skip
    server = f"host='{cluster.directory}' port={PORT} user={target['user']}"
    lines = ["[databases]", f"{target['dbname']} = {server}", "[pgbouncer]"]
    config, log = folder / "pgbouncer.ini", folder / "log"
    config.write_text("\n".join([*lines, *(f"{key} = {each}" for key, each in own.items()), ""]))
    # Like PostgreSQL it will not run as root, so it runs as the cluster's user.
    owner, root = cluster.directory.stat(), os.geteuid() == 0
    for each in (folder, config) if root else ():
        os.chown(each, owner.st_uid, owner.st_gid)
    with open(log, "wb") as output:
        process = subprocess.Popen(
            [executable, config], stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            env=environment(), cwd=folder, user=owner.st_uid if root else None,
            group=owner.st_gid if root else None, extra_groups=[] if root else None,
        )  # fmt: skip
    try:
        deadline = time.monotonic() + PATIENCE
        while b"process up" not in (said := log.read_bytes()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise NoVerdict(f"PgBouncer did not start: {said[-300:].decode(errors='replace')}")
            time.sleep(0.005)
        yield make_conninfo(conninfo, host=str(folder))
    finally:
        process.kill()
        process.wait()
        shutil.rmtree(folder, ignore_errors=True)
