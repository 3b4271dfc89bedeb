"""The manual's reference pages match the product."""

import inspect
import re

import jsonschema
import pytest
import yaml

import everdict_dagster
from tests.support.folder import ROOT
from tests.support.manual import SCHEMA


@pytest.mark.slow
def test_the_schema_is_current_and_refuses_a_slip(folder):
    assert folder.json("schema") == SCHEMA, "run: everdict schema > docs/everdict.schema.json"
    jsonschema.validate(yaml.safe_load((ROOT / "everdict.yaml").read_text()) | {"models": ["specs/*.json"]}, SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"suites": [{"id": "s", "trails": 3}]}, SCHEMA)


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


def written_as(name, member):
    """A call with its parameters' names, or else the name alone."""
    if not (inspect.isroutine(member) or member is everdict_dagster.Project):
        return name
    signature = inspect.signature(member)
    bare = [one.replace(annotation=one.empty, default=one.empty) for one in signature.parameters.values()]
    return name + str(inspect.Signature(bare)).replace(" /,", "")


def test_the_python_reference_has_every_export_and_method_with_its_parameters(folder):
    sections = dict(re.findall(r"^## (.*)\n((?:(?!## ).*\n)*)", (ROOT / "docs/python.md").read_text(), re.MULTILINE))
    project = folder.suite().open()
    parts = [name for name in dir(project) if f"`project.{name}`" in sections]
    owners = {"What the package exports": everdict_dagster, "`project`": project}
    owners |= {f"`project.{name}`": getattr(project, name) for name in parts}
    for heading, owner in owners.items():
        names = getattr(owner, "__all__", None) or [name for name in dir(owner) if not name.startswith("_")]
        public = {written_as(name, getattr(owner, name)) for name in names if owner is not project or name not in parts}
        rows = re.sub(r"^\| Argument .*?\n\n", "", sections[heading], flags=re.DOTALL | re.MULTILINE)
        first_cells = " ".join(re.findall(r"^\| (.*?) \|", rows, re.MULTILINE))
        assert set(re.findall(r"`(.*?)`", first_cells)) == public, heading
