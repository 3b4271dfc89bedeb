import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.folder import ROOT


@pytest.mark.slow
def test_the_notebook_runs_to_its_decision():
    notebook = nbformat.read(ROOT / "notebooks/choosing_a_judge.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<svg" in output.get("data", {}).get("text/html", "") for output in outputs) >= 2
    assert "Use resolved@2.0.0" in outputs[-1]["text"]
