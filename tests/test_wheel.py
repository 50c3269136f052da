"""A wheel carries the specs and models, and runs from any directory."""

import json
import os
import subprocess
import sys
import zipfile

from tests.paths import ROOT


def test_the_wheel_runs_away_from_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")

    def python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    assert str(tmp_path) in python(
        "-c", "from sim.base import files; print(files.bundled('specs'))"
    )
    point = ("--set", "sessions.idle.count=3", "--protocol", "pg19", "--out", "out")
    assert json.loads(python("-m", "sim", "ping-pong", *point, "--json"))["runs"][0]["totals"]
    assert (tmp_path / "out" / "report.html").stat().st_size > 1000
    checked = python("-m", "sim", "check", "pg19", "--situation", "steady", "--entries", "1")
    assert "holds" in checked
