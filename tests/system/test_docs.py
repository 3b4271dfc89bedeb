"""The manual's examples run, each page in a project of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from everdict_dagster.records.specs.project import ProjectConfig
from tests.support.manual import PAGES, SCHEMA


def examples(chapter):
    return re.findall(r"^```(sh|python|sql|yaml|csv)\n(.*?)^```", chapter.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "chapter", [chapter for chapter in PAGES if examples(chapter)], ids=lambda chapter: chapter.stem
)
@pytest.mark.slow
def test_the_examples_run(folder, chapter):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    if chapter.stem != "tutorial":
        folder.cli("init")
    for language, text in examples(chapter):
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
