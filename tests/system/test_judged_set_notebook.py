import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.folder import ROOT


def texts(notebook):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [output.get("text") or output["data"]["text/plain"] for output in outputs]


@pytest.mark.slow
def test_the_notebook_gives_the_outputs_that_it_ships_with():
    notebook = nbformat.read(ROOT / "notebooks/a_judged_set.ipynb", 4)
    shipped = texts(notebook)
    NotebookClient(notebook, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    assert texts(notebook) == shipped
    assert "Labels: 0 added, 0 removed, 1 changed." in "".join(shipped)
