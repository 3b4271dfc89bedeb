"""The manual's examples run, each page in a project of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from everdict_dagster import EverdictError, Project
from tests.support.manual import PAGES, SCHEMA, examples, stand_in
from tests.support.provider import KEY, Provider

RECORDED = [{"task": "What is 2 plus 3?", "output": "5", "expected": "5", "contexts": ["2 plus 3 is 5."]}]


@pytest.fixture
def reader(folder, monkeypatch):
    """Someone with a new project and keys for both providers."""
    with Provider() as model:
        model.reply, url = stand_in, f"http://127.0.0.1:{model.server_port}"
        variables = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "OPENAI_BASE_URL": f"{url}/v1",
            "ANTHROPIC_BASE_URL": url,
            "OPENAI_API_KEY": KEY,
            "ANTHROPIC_API_KEY": KEY,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield lambda page: follow(folder, page, monkeypatch)
        model.shutdown()


def follow(folder, page, monkeypatch):
    """Files are written and programs run in order. YAML is tried last, since the files that it names may follow it."""
    if "```sh\neverdict init\n" not in page:
        folder.cli("init")
    fragments = []
    for example in examples(page):
        if example.language == "yaml":
            fragment = yaml.load(example.text, yaml.CSafeLoader)
            jsonschema.validate(fragment, SCHEMA)
            if not example.file:
                fragments.append(fragment)
        if example.file:
            folder.write(example.file, example.text)
        elif example.language == "sql":
            assert folder.rows(example.text)
        elif example.language == "sh":
            run(folder, ["sh", "-ec"], re.sub(r"# exits with (\d)", r"&& exit 9 || test $? = \1", example.text))
        elif example.language == "python":
            run(folder, [sys.executable, "-c"], example.text)
        if example.language == "python" and example.file and not example.file.startswith("judge_code/"):
            run(folder, [sys.executable], example.file)
    for variable in re.findall(r"(?:secretRef: |apiKeySecret: |\$\{)(\w+)", page):
        monkeypatch.setenv(variable, KEY)
    config = yaml.load((folder.path / "everdict.yaml").read_text(), yaml.CSafeLoader)
    for number, fragment in enumerate(fragments):
        readers = [{"id": f"reads-{one['id']}", "dataset": one["id"]} for one in fragment.get("datasets", [])]
        config = merged(merged(config, fragment), {"suites": readers})  # a dataset is read only for a suite
        # The page's own store and images are someone else's, so they are not looked for.
        try_out(Project(config | {"store": f".try-{number}"}, folder=folder.path, runtime="local"), fragment, folder)


def run(folder, command, text):
    done = subprocess.run([*command, text], cwd=folder.path, capture_output=True, text=True)
    assert done.returncode == 0, text + done.stdout + done.stderr


def merged(config, fragment):
    """An entry replaces the one with its id, but a suite only gains keys."""
    config = dict(config)
    for key, value in fragment.items():
        if isinstance(value, list):
            entries = {entry["id"]: entry for entry in config.get(key, [])}
            for entry in value:
                entries[entry["id"]] = entries.get(entry["id"], {}) | entry if key == "suites" else entry
            config[key] = list(entries.values())
        else:
            config[key] = value
    return config


def try_out(project, fragment, folder):
    """All that it names is there, its judges score a run, and its suites evaluate a Python agent."""
    assert [finding.detail for finding in project.doctor() if not finding.ok] == []
    assert set(re.findall(r"\{ref: ([\w-]+)", yaml.safe_dump(fragment, default_flow_style=True))) <= {
        model.id for model in project.config.models
    }
    # A pairwise judge needs two runs, and another library's scorer speaks to the model in a way of its own.
    judges = [one for one in fragment.get("judges", []) if one["kind"] != "pairwise"]
    judges = [one for one in judges if "model" not in one.get("params", {})]
    if judges:
        project.import_runs("sums", folder.write("recorded.jsonl", RECORDED), name="recorded")
    for judge in judges:
        scores = project.judges.try_on(judge["id"]).scores
        assert scores
        unmeasured = [score for score in scores if score.status != "measured"]
        # One run cannot suit every judge: it has no tool calls, and its expected answer is no JSON object.
        assert [score.detail for score in unmeasured if score.reason != "missing_evidence"] == []
    for suite in project.config.suites:
        is_shown = suite.id in [shown["id"] for shown in fragment.get("suites", [])]
        if is_shown and suite.harnesses == ["agent"]:
            assert project.evaluate(suite.id).verdict.undecided == 0


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page.read_text())], ids=lambda page: page.stem)
@pytest.mark.slow
def test_the_examples_run(reader, page):
    reader(page.read_text())


@pytest.mark.parametrize(
    ("fragment", "named"),
    [
        ("harnesses: [{id: a, kind: python, entrypoint: 'nowhere:answer'}]", "nowhere"),
        ("judges: [{id: j, kind: python, entrypoint: 'my_agent:nothing'}]", "nothing"),
        ("judges: [{id: j, kind: model, model: {ref: unbound}, rubric: Good}]", "unbound"),
        ("datasets: [{id: d, path: absent.csv}]", "absent.csv"),
        ("suites: [{id: sums, gate: {critical: [no-case]}}]", "no-case"),
    ],
)
@pytest.mark.slow
def test_a_page_that_names_what_is_not_there_fails(reader, fragment, named):
    with pytest.raises((AssertionError, EverdictError), match=named):
        reader(f"```yaml\n{fragment}\n```\n")
