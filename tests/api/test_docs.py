"""The manual's reference pages match the product."""

import re

import jsonschema
import pytest
import yaml

from tests.support.folder import ROOT
from tests.support.manual import SCHEMA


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
