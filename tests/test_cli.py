import os
import pty
import subprocess
import sys

from conftest import ECHO, EVERDICT, MATCH, code_judge, numbered_cases


def test_help_loads_nothing_heavy():
    loaded = subprocess.run(
        [sys.executable, "-X", "importtime", EVERDICT, "--help"], capture_output=True, text=True, check=True
    )
    modules = {line.split("|")[-1].strip() for line in loaded.stderr.splitlines()}
    assert "typer" in modules
    assert not modules & {"dagster", "pandas", "openai", "anthropic", "duckdb"}


def test_init_gives_a_working_project_and_overwrites_nothing(folder):
    folder.cli("init")
    assert "Pass rate 66.7%" in folder.cli("eval", "sums", "--name", "first").out
    assert folder.json("scorecard", "sums", "first")["verdict"]["passed"] == 4
    assert [(item["evaluation"], item["status"]) for item in folder.json("list")] == [("first", "complete")]
    assert all(finding["ok"] for finding in folder.json("doctor", "--runtime", "local"))
    folder.write("my_agent.py", "mine")
    assert "Nothing was written" in folder.cli("init", status=2).err
    assert (folder.path / "my_agent.py").read_text() == "mine"


def test_mistakes_exit_2_with_a_hint(folder):
    assert "everdict init" in folder.cli("list", status=2).err
    folder.agent(ECHO, numbered_cases(1)).suite(MATCH)
    assert "Known: s" in folder.cli("eval", "other", status=2).err
    assert "cannot name an evaluation" in folder.cli("eval", "s", "--name", "../x", status=2).err
    assert "no evaluation" in folder.cli("scorecard", "s", "none", status=2).err
    assert "scorez" in folder.cli("sql", "FROM scorez", status=2).err
    assert not folder.has_store


def test_doctor_names_each_problem(folder):
    folder.agent(ECHO, '{"text": 1}').suite(code_judge("pass"))
    findings = folder.json("doctor", status=2, env={"DOCKER_HOST": f"unix://{folder.path}/no.sock"})
    assert [finding["subject"] for finding in findings if not finding["ok"]] == [
        "runtime",
        "dataset d",
        "judge q@1.0.0",
    ]


def test_the_project_may_be_elsewhere(folder):
    folder.cli("init", "inner")
    assert folder.json("--project", "inner", "eval", "sums")["runs"] == 6
    assert len(folder.json("list", "--project", "inner/everdict.yaml")) == 1


def test_text_from_a_run_cannot_drive_the_terminal(folder):
    folder.suite().imported([{"output": "\x1b]0;owned\x07[bold]x[/nope]"}])
    assert "\\x1b]0;owned\\x07[bold]x[/nope]" in folder.cli("sql", "SELECT answer FROM runs").out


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


def test_a_crash_of_ours_is_neither_a_pass_nor_the_gate(folder):
    sabotage = "from everdict_dagster.store import parquet\nparquet.table_of = None\n"
    process = folder.agent(sabotage + ECHO, numbered_cases(1)).suite(MATCH, gate={}).start("eval", "s")
    assert "Traceback" in process.communicate()[1]
    assert process.returncode == 4


def test_a_closed_stdout_is_not_the_gate(folder):
    process = folder.agent(ECHO, numbered_cases(1)).suite(MATCH, gate={}).start("eval", "s")
    process.stdout.close()
    assert process.wait() == 4
    process.stderr.close()
