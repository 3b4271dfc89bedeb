"""Each folder of fixtures/ is a project as a release left it, with the rows that its views gave then."""

import json
import shutil

import pytest

from tests.support.folder import ROOT


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").iterdir()), ids=lambda path: path.name)
def released(request, folder):
    shutil.copytree(request.param, folder.path, dirs_exist_ok=True)
    (folder.path / "store").rename(folder.path / ".everdict")
    return folder


def test_every_view_gives_the_rows_that_it_gave(released):
    views = json.loads((released.path / "views.json").read_text())
    assert {"runs", "scores", "scorecards", "judgments"} <= views.keys()
    for view, rows in views.items():
        columns = ", ".join(f'"{name}"' for name in rows[0])
        found = released.json("sql", f"SELECT {columns} FROM {view}")
        assert sorted(found, key=json.dumps) == sorted(rows, key=json.dumps), view


def test_its_work_is_not_done_again(released):
    results = set(released.path.glob(".everdict/*/runs/**/*")) | set(released.path.glob(".everdict/*/scores/**/*"))
    card = released.open().evaluate("s", name="second")
    assert (card.verdict.passed, card.verdict.failed, card.gate.baseline) == (8, 2, "first")
    assert (
        set(released.path.glob(".everdict/*/runs/**/*")) | set(released.path.glob(".everdict/*/scores/**/*")) == results
    )


def test_its_judgments_sets_and_baseline_file_still_serve(released):
    project = released.open()
    judgments = project.judgments.all()
    assert sorted(judgment.verdict for judgment in judgments) == ["no", "yes"]
    assert {project.judgments.get(judgment.id).id for judgment in judgments} == {judgment.id for judgment in judgments}
    assert project.judgments.get_class("expert").weight == 3
    assert [case.id for case in project.judged_sets.cases("gold@1.0.0")] == ["c0", "c1"]
    assert project.judged_sets.score("gold").gate.decision == "pass"
    assert project.evaluate("s", name="third", baseline=str(released.path / "baseline.json")).gate.baseline
