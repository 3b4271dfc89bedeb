import re

import typer

from everdict_dagster.cli.app import app
from everdict_dagster.records.specs.project import ProjectConfig, SuiteSpec
from tests.support.folder import ROOT
from tests.support.manual import PAGES


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *PAGES):
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / target if target else page
            assert linked.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_every_command_and_key_is_in_the_reference():
    commands, keys = ((ROOT / f"docs/{name}.md").read_text() for name in ("cli", "project-file"))
    assert [name for name in typer.main.get_command(app).commands if f"`{name}" not in commands] == []
    fields = [field.alias for spec in (ProjectConfig, SuiteSpec) for field in spec.model_fields.values()]
    assert [name for name in fields if f"`{name}`" not in keys] == []


def test_the_readme_gives_every_page_its_place():
    manual = (ROOT / "README.md").read_text().partition("## Manual")[2]
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in manual] == []
