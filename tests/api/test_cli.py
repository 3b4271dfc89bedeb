import json
import logging

import pytest

from tests.support.samples import ECHO, MATCH, code_judge, numbered_cases


@pytest.mark.slow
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


def test_a_command_leaves_no_option_or_log_handler_to_the_next(folder):
    logger = logging.getLogger("everdict_dagster")
    before = (list(logger.handlers), logger.level)
    folder.cli("init", "inner")
    assert json.loads(folder.cli("--json", "--project", "inner", "list").out) == []
    assert "everdict init" in folder.cli("list", status=2).err
    assert (logger.handlers, logger.level) == before


def test_a_mistake_under_a_key_that_is_named_as_the_kind_is_placed(folder):
    folder.write("everdict.yaml", "judges:\n  - id: g\n    kind: model\n    rubric: Good\n    model:\n      reff: m\n")
    assert "line 6: model.reff: Unknown key 'reff'. Did you mean 'ref'?" in folder.cli("list", status=2).err
