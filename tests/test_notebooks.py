"""Every notebook runs from a clean kernel, and reads well without being run."""

import ast
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

import sim
from tests.marks import long_unless

FOLDER = Path(__file__).parent.parent / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))


def execute(notebook):
    options = {"kernel_name": "python3", "resources": {"metadata": {"path": str(FOLDER)}}}
    client = NotebookClient(notebook, timeout=600, **options)
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = sys.executable  # not a kernel that the user has installed
    client.execute(cleanup_kc=True)


def code(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def pictures(notebook):
    outputs = [output for cell in code(notebook) for output in cell.outputs]
    return sum(any(kind.startswith("image/") for kind in o.get("data", ())) for o in outputs)


@pytest.mark.parametrize(
    "file",
    long_unless(lambda file: file.stem == "2-truncation-race", NOTEBOOKS),
    ids=lambda file: file.stem,
)
def test_it_runs_from_a_clean_kernel(file):
    notebook = nbformat.read(file, as_version=4)
    committed = pictures(notebook)
    execute(notebook)
    assert pictures(notebook) == committed > 0


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_it_reads_well_unrun_and_keeps_to_the_public_interface(file):
    notebook = nbformat.read(file, as_version=4)
    nbformat.validate(notebook)
    cells = code(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert "## Conclusion" in notebook.cells[-1].source
    assert f"({file.name})" in (FOLDER / "README.md").read_text(encoding="utf-8")
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error"
        said = output.get("text", "") + output.get("data", {}).get("text/plain", "")
        assert not re.search(r"(?<![\w.])/(home|root|tmp|opt|usr|Users)/", said)

    for node in ast.walk(ast.parse("\n".join(cell.source for cell in cells))):
        if isinstance(node, ast.Import):
            assert not any(each.name.startswith("sim.") for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.module.partition(".")[0] != "sim"
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "sim":
            assert node.attr in sim.__all__


def test_a_notebook_that_fails_is_noticed():
    assert len(NOTEBOOKS) >= 5
    with pytest.raises(CellExecutionError):
        execute(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("assert False")]))
