"""The manual's examples run, each page in a project of its own, and its reference pages match the product."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from conftest import ROOT

from everdict_dagster.cli import app
from everdict_dagster.records.specs.project import ProjectConfig, SuiteSpec

PAGES = sorted((ROOT / "docs").glob("*.md"))
SCHEMA = json.loads((ROOT / "docs/everdict.schema.json").read_text())


def examples(page):
    return re.findall(r"^```(sh|python|sql|yaml|csv)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run(folder, page):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if page.stem != "tutorial":
        folder.cli("init")
    for language, text in examples(page):
        if named := re.match(r"# (\S+\.(py|yaml))\n", text):
            folder.write(named[1], text)
        if language == "csv":
            folder.write("sheet.csv", text)
        elif language == "yaml":
            ProjectConfig.model_validate(yaml.load(text, yaml.CSafeLoader))
            jsonschema.validate(yaml.load(text, yaml.CSafeLoader), SCHEMA)
        elif language == "sql":
            assert folder.rows(text)
        elif not (named and named[1].startswith("judge_code/")):  # a judge is run by the example that tries it
            command = ["sh", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
            done = subprocess.run(command, cwd=folder.path, env=environment, capture_output=True, text=True)
            assert done.returncode == 0, text + done.stdout + done.stderr


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *PAGES):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_the_schema_is_current_and_refuses_a_slip(folder):
    assert folder.json("schema") == SCHEMA, "run: everdict schema > docs/everdict.schema.json"
    jsonschema.validate(yaml.safe_load((ROOT / "everdict.yaml").read_text()) | {"models": ["specs/*.json"]}, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"suites": [{"id": "s", "trails": 3}]}, SCHEMA)


def test_every_command_and_key_is_in_the_reference():
    commands, keys = ((ROOT / f"docs/{name}.md").read_text() for name in ("cli", "project-file"))
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in commands] == []
    fields = [field.alias for spec in (ProjectConfig, SuiteSpec) for field in spec.model_fields.values()]
    assert [name for name in fields if f"`{name}`" not in keys] == []


def test_the_views_have_the_columns_that_are_listed(folder):
    listed = {}
    for view, per_run, columns in re.findall(
        r"^\| `(\w+)`( \*)? \|.*\| (.*) \|$", (ROOT / "docs/views.md").read_text(), re.MULTILINE
    ):
        names = set(re.findall(r"`(\w+)`", columns))
        shared = {"suite", "evaluation", "case_id", "trial", "run_id"} if per_run else set()
        listed[view] = listed[names.pop()] if columns.startswith("as ") else names | shared
    connection = folder.suite().open().connect()
    assert listed == {view: set(connection.table(view).columns) for (view,) in connection.sql("SHOW TABLES").fetchall()}
