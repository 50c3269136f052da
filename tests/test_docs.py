"""The commands in the docs run as written, and their links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.marks import long_unless
from tests.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED = {
    f"{file.stem}:{page.partition(chr(10))[0]}": page
    for file in sorted((ROOT / "tests" / "released").glob("commands-*.md"))
    for page in file.read_text().split("\n## ")[1:]
}


def commands(text):
    """Each command of each ```sh block, and the status that it says it exits with."""
    for block in re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S):
        joined = block.replace("\\\n", " ")
        for line in re.findall(r"^[^\n]*<<'END'\n.*?^END$|^[^\n]+", joined, re.M | re.S):
            # `make` would run these very tests; .ci/run calls it instead.
            if line.strip() and not line.startswith(("#", "make", ". .venv")):
                status = re.search(r"# exits (\d)", line)
                yield line, int(status[1]) if status else 0


@pytest.mark.parametrize(
    "page",
    long_unless(
        lambda p: p.parent.name != "reference", [p for p in PAGES if any(commands(p.read_text()))]
    ),
    ids=lambda p: p.name,
)
def test_commands_run(page, tmp_path):
    run_commands(page.read_text(), tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("name", RELEASED)
def test_the_commands_of_released_docs_still_do_what_they_said(name, tmp_path):
    run_commands(RELEASED[name], tmp_path)


def run_commands(text, tmp_path):
    for name in ("models", "specs", "examples", "tests/recordings"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "scenario.yaml", tmp_path)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)}
    del environment["LOKY_MAX_CPU_COUNT"]  # with workers, as users run them
    for line, status in commands(text):
        ran = subprocess.run(
            ["bash", "-c", line], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert ran.returncode == status, f"{line}\n{ran.stderr}"
        assert "Traceback" not in ran.stderr, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [
        page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme
    ] == []


def test_the_readme_s_table_is_today_s(cli):
    out = cli(ROOT / "scenario.yaml", "--jobs", 1).out
    assert len(out.splitlines()) <= 40 and "Warnings" not in out
    table = out.split("\n\n")[2]
    assert "pg19" in table
    assert table in PAGES[0].read_text()
