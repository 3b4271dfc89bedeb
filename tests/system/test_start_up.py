"""A library that a command has no use for can double its time, and PyArrow imports pandas at the slightest cause."""

import json
import subprocess
import sys

import pytest

PROGRAM = """
import sys
from everdict_dagster.cli import app

def loaded(*commands):
    assert [app.run(command.split()) for command in commands] == [0] * len(commands)
    print("loaded", *sorted({"dagster", "duckdb", "pandas", "aiohttp"} & sys.modules.keys()), file=sys.stderr)

loaded("list")
loaded("import s rows.jsonl --name e", "scorecard s e", "judgments record s e a yes", "judgments list")
"""


@pytest.mark.slow
def test_commands_load_only_the_libraries_that_they_use(folder):
    folder.write("judge.py", "def short(output): return len(output) < 9")
    judges = [{"id": "short", "kind": "python", "entrypoint": "judge:short"}]
    folder.write("everdict.yaml", json.dumps({"judges": judges, "suites": [{"id": "s", "judges": ["short"]}]}))
    folder.write("rows.jsonl", [{"id": "a", "task": "Capital of Peru?", "output": "Lima"}])
    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=folder.path, capture_output=True, text=True, check=False)
    assert [line for line in done.stderr.splitlines() if line.startswith("loaded")] == ["loaded", "loaded duckdb"]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["", "import statistics"])
def test_a_projects_files_may_have_the_names_of_our_libraries(folder, source):
    for name in ("statistics", "html", "duckdb", "rich"):
        folder.write(f"{name}.py", "" if name in source else "raise SystemExit('It was run.')")
    folder.write("judge.py", f"{source}\ndef short(output): return len(output) < 9")
    folder.suite({"id": "short", "kind": "python", "entrypoint": "judge:short"})
    folder.write("rows.jsonl", [{"task": "Capital of Peru?", "output": "Lima"}])
    assert "Pass rate 100.0%" in folder.cli_process("import", "s", "rows.jsonl", "--name", "e").out
