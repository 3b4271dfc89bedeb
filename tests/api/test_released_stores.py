"""Each folder of fixtures/ is a project as a release left it, with the rows that its views gave then."""

import json
import shutil

import pytest

from everdict_dagster.project import Choice
from tests.support.folder import ROOT


@pytest.fixture(params=sorted((ROOT / "tests/fixtures").glob("format-*")), ids=lambda path: path.name)
def released(request, folder):
    shutil.copytree(request.param, folder.path, dirs_exist_ok=True)
    (folder.path / "store").rename(folder.path / ".everdict")
    return folder


@pytest.mark.slow
def test_every_view_gives_the_rows_that_it_gave(released):
    views = json.loads((released.path / "views.json").read_text())
    assert {"runs", "scores", "scorecards", "judgments"} <= views.keys()
    for view, rows in views.items():
        columns = ", ".join(f'"{name}"' for name in rows[0])
        found = released.json("sql", f"SELECT {columns} FROM {view}")
        assert sorted(found, key=json.dumps) == sorted(rows, key=json.dumps), view


@pytest.mark.slow
def test_no_run_is_made_again_and_a_changed_rule_scores_both_sides_once(released):
    def files(table):
        return set(released.path.glob(f".everdict/*/{table}/**/*.parquet"))

    runs, old_scores = files("runs"), files("scores")
    card = released.open().evaluate("s", name="second")
    assert (card.verdict.passed, card.verdict.failed, card.gate.baseline) == (8, 2, "first")
    assert card.gate.verdict.pairs == 5
    scores = files("scores")
    assert scores > old_scores
    assert {path.parts[-3] for path in scores - old_scores} == {"first", "second"}
    released.open().evaluate("s", name="second")
    assert (files("runs"), files("scores")) == (runs, scores)


@pytest.mark.slow
def test_its_evaluations_compare_with_each_other_and_with_new_ones(released):
    project = released.open()
    assert project.compare("s", "first", "second").verdict.pairs == 5
    project.evaluate("s", name="third")
    for pair in (("first", "second"), ("second", "third"), ("third", "second")):
        assert project.compare("s", *pair).verdict.pairs == 5


@pytest.mark.slow
def test_its_baseline_file_is_refused_with_a_remedy_that_works(released):
    project, file = released.open(), str(released.path / "baseline.json")
    gate = project.evaluate("s", name="third", baseline=file).gate
    assert (gate.decision, "everdict baseline export s" in gate.reasons[0]) == ("not_comparable", True)
    project.rejudge("s")
    released.cli("baseline", "export", "s", "-o", file)
    assert project.evaluate("s", name="third", baseline=file).gate.verdict.pairs == 5


def test_its_judgments_and_sets_still_serve(released):
    project = released.open()
    judgments = project.judgments.all()
    assert sorted(judgment.verdict for judgment in judgments) == ["no", "yes"]
    assert {project.judgments.get(judgment.id).id for judgment in judgments} == {judgment.id for judgment in judgments}
    assert project.judgments.get_class("expert").weight == 3
    assert [case.id for case in project.judged_sets.cases("gold@1.0.0")] == ["c0", "c1"]
    assert project.judged_sets.score("gold").gate.decision == "pass"


def test_dagsters_steps_score_its_baseline_again_too(released):
    steps = released.open().steps("s")
    steps.judge(["second"], "match", Choice())
    assert steps.scorecard("second").gate.verdict.pairs == 5
