import os
import pty
import subprocess
import sys

import pytest

from tests.support.folder import EVERDICT
from tests.support.samples import ECHO, MATCH, numbered_cases


def test_help_loads_nothing_heavy():
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", EVERDICT, "--help"], capture_output=True, text=True, check=True
    )
    modules = {line.split("|")[-1].strip() for line in loaded.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & {"dagster", "pandas", "openai", "anthropic", "duckdb"}


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(folder):
    folder.agent(ECHO, numbered_cases(3)).suite(MATCH)
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    subprocess.run(
        [EVERDICT, "eval", "s"], cwd=folder.path, env=environment, stdout=subprocess.DEVNULL, stderr=theirs, check=True
    )
    assert "3/3" in os.read(ours, 1 << 16).decode(errors="replace")
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_a_crash_of_ours_is_neither_a_pass_nor_the_gate(folder):
    folder.write("hooks.py", "from everdict_dagster.store import parquet\nparquet.table_of = None\nredact = str")
    folder.configure(redact="hooks:redact")  # which is imported into the command's own process
    process = folder.agent(ECHO, numbered_cases(1)).suite(MATCH, gate={}).start("eval", "s")
    assert "Traceback" in process.communicate()[1]
    assert process.returncode == 4


@pytest.mark.slow
def test_a_closed_stdout_is_not_the_gate(folder):
    process = folder.agent(ECHO, numbered_cases(1)).suite(MATCH, gate={}).start("eval", "s")
    process.stdout.close()
    assert process.wait() == 4
    process.stderr.close()
