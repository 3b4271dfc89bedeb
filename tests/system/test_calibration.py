import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.folder import ROOT


@pytest.mark.slow
def test_the_notebook_runs_to_its_decision():
    notebook = nbformat.read(ROOT / "notebooks/aligning_a_judge.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("<svg" in output.get("data", {}).get("text/html", "") for output in outputs) >= 2
    assert outputs[-2]["text"].startswith("Nothing is better beyond noise")
    assert outputs[-1]["text"].startswith("Better: threshold 0.8.")
