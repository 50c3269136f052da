import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest

from sim.base.errors import InputError, NoVerdict
from sim.scenario.harmless import harmless
from sim.server import Cluster, server_protocol
from sim.server.build import Build
from tests.paths import ROOT
from tests.server import initdb

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="the other tests run as an ordinary user")


@pytest.fixture(autouse=True)
def _own_initdb(monkeypatch):
    monkeypatch.setattr(Cluster, "_initdb", initdb.REAL)


def fake_build(folder, version, script="exit 0"):
    for name, body in {"postgres": f"echo '{version}'", "initdb": script}.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    return folder


def postmaster(directory):
    return int((Path(directory) / "data" / "postmaster.pid").read_text().split()[0])


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
    return bool(state.strip()) and not state.strip().startswith(b"Z")


@pytest.mark.parametrize(
    ("version", "protocol"),
    [
        ("13.5", "pg18"),
        ("15.18 (Debian 15.18-1)", "pg18"),
        ("19beta1", "pg19"),
        ("20devel", "pg19"),
    ],
)
def test_the_version_names_the_protocol(tmp_path, version, protocol):
    assert server_protocol(fake_build(tmp_path, f"postgres (PostgreSQL) {version}")) == protocol


def test_a_wrong_directory_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="not a directory"):
        Cluster(tmp_path / "nowhere")
    with pytest.raises(InputError, match="no postgres here"):
        Cluster(tmp_path)
    (tmp_path / "bin").mkdir()
    fake_build(tmp_path / "bin", "something else")
    with pytest.raises(InputError, match=r"did you mean .*bin\?"):
        Cluster(tmp_path)
    with pytest.raises(InputError, match="not a version"):
        Cluster(tmp_path / "bin")
    with pytest.raises(InputError, match="older than any model"):
        Cluster(fake_build(tmp_path, "postgres (PostgreSQL) 13.4"))


def test_without_psycopg_it_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(NoVerdict, match=re.escape(".[postgres]")):
        Cluster(fake_build(tmp_path, "postgres (PostgreSQL) 18.6"))


def test_a_failed_initdb_leaves_nothing(tmp_path):
    cluster = Cluster(fake_build(tmp_path, "postgres (PostgreSQL) 18.6", "exit 1"))
    with pytest.raises(NoVerdict), cluster:
        pytest.fail("entered")
    assert not cluster.directory.exists()


def test_it_is_private_and_ignores_the_environment(bin_dir, tmp_path, monkeypatch):
    for name in ("PGDATA", "PGHOST", "PGSERVICEFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("PGSERVICE", "PGUSER", "PGDATABASE", "PGPORT", "PGOPTIONS", "PGSSLMODE"):
        monkeypatch.setenv(name, "nonsense")
    long = tmp_path / ("x" * 120)
    long.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    with pytest.raises(KeyError), Cluster(bin_dir) as cluster:
        cluster.start()
        pid, connection = postmaster(cluster.directory), cluster.connect()
        assert connection.execute("SHOW listen_addresses").fetchone() == ("",)
        assert connection.execute("SHOW server_encoding").fetchone() == ("UTF8",)
        assert cluster.directory.stat().st_mode & 0o777 == 0o700
        assert cluster.directory.stat().st_uid != 0
        raise KeyError
    assert os.environ["PGUSER"] == "nonsense"
    assert list(tmp_path.rglob("*")) == [long]
    assert not cluster.directory.exists() and not is_running(pid)


@pytest.mark.parametrize(
    "sql",
    [
        "COPY (SELECT 1) TO PROGRAM 'true'",
        "SELECT pg_read_file('PG_VERSION')",
        "SELECT lo_import('PG_VERSION')",
        "ALTER SYSTEM SET archive_command = 'true'",
        "SET ROLE postgres",
    ],
)
def test_sessions_can_neither_run_programs_nor_open_files(cluster, sql):
    cluster.start()
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        cluster.connect().execute(sql)


def test_only_harmless_settings_pass():
    assert harmless({"FSYNC": False, "work_mem": "4MB"}) == {"fsync": "off", "work_mem": "4MB"}
    for name in ("archive_command", "shared_preload_libraries", "listen_addresses", "hba_file"):
        with pytest.raises(InputError, match="not passed"):
            harmless({name: "x"})
    with pytest.raises(InputError, match="cannot pass"):
        harmless({"work_mem": "1MB\nport = 1"})


def test_a_setting_that_the_server_refuses_is_bad_input(cluster):
    with pytest.raises(InputError, match="has no setting notify_multicast_threshold"):
        cluster.start({"notify_multicast_threshold": 2})
    with pytest.raises(InputError, match=r"refuses a setting.*wal_level"):
        cluster.start({"wal_level": "high"})


HOLD = """
import sys, time
from sim.server import Cluster
with Cluster(sys.argv[1]) as cluster:
    cluster.start()
    print(cluster.directory, flush=True)
    time.sleep(60)
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_process(bin_dir, how):
    with subprocess.Popen(
        [sys.executable, "-c", HOLD, bin_dir],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        cwd=ROOT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # ignored under `&`
    ) as process:
        directory = Path(process.stdout.readline().strip())
        pid = postmaster(directory)
        assert is_running(pid)
        process.send_signal(how)
    deadline = time.monotonic() + (30 if how == signal.SIGKILL else 0)
    while (directory.exists() or is_running(pid)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not directory.exists() and not is_running(pid)


@as_root
def test_root_can_use_a_build_that_only_root_can_reach(bin_dir, tmp_path):
    tmp_path.chmod(0o700)
    try:
        hidden = Build.at(bin_dir).copied_to(tmp_path / "home")
    except OSError as error:
        assert "works only where it was installed" in str(error)
        pytest.skip(str(error))
    with Cluster(hidden.bin_dir) as cluster:
        cluster.start()
        assert cluster.connect().execute("SELECT 1").fetchone() == (1,)
    assert not cluster.directory.exists() and (hidden.bin_dir / "postgres").exists()


AS_NOBODY = """
import os, pwd, sys, psycopg, psycopg.conninfo, encodings.ascii
from sim.server import Cluster
nobody = pwd.getpwnam("nobody")
os.chdir("/")
os.setgid(nobody.pw_gid)
os.setuid(nobody.pw_uid)
with Cluster(sys.argv[1]) as cluster:
    cluster.start()
    print(cluster.connect().execute("SELECT current_user").fetchone()[0])
print(cluster.directory.exists())
"""


@as_root
def test_an_ordinary_user_can_run_it(cluster):
    reachable = cluster.build.bin_dir
    command = [sys.executable, "-c", AS_NOBODY, reachable]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert ran.stdout.split() == ["client", "False"], ran.stderr
