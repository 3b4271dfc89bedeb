"""Each folder of fixtures/ is a project as a release left it, with the rows that its views gave then."""

import json
import shutil

import pytest

from everdict_dagster import EverdictError
from everdict_dagster.project import Choice
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.store import Store
from tests.support.folder import ROOT

FIXTURES = ROOT / "tests/fixtures"


def copied(fixture, folder):
    shutil.copytree(FIXTURES / fixture, folder.path, dirs_exist_ok=True)
    (folder.path / "store").rename(folder.path / ".everdict")
    return folder


@pytest.fixture
def released(folder):
    return copied("format-1", folder)


@pytest.mark.slow
@pytest.mark.parametrize("fixture", sorted(path.name for path in FIXTURES.glob("format-*")))
def test_every_view_gives_the_rows_that_it_gave(folder, fixture):
    released = copied(fixture, folder)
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_what_format_1_has_gained_opens_and_is_not_paid_for_again(folder):
    """Its model has no key here, so whatever was not found would be unmeasured."""
    project = copied("format-2", folder).open()
    files = set(folder.path.glob(".everdict/*/[rsp]*/**/part-*"))
    card = project.evaluate("s", name="second", harness="wordy")
    assert (card.verdict.passed, card.gate.decision, card.gate.preference.losses) == (2, "inconclusive", 6)
    assert project.scorecard("s", "first").added_trials[0].runs == 3
    assert project.scorecard("s", "first", judge="good@1.0.0").usage.judges.calls == 6
    assert sorted((one.value, one.modes) for one in project.judgments.all()) == [(1, ["wrong sum"]), (4, []), (5, [])]
    draft = project.calibrate("s", {"id": "draft", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it right?"})
    assert (draft.n, draft.splits, len(draft.looks)) == (3, {"train": 1, "dev": 0, "test": 2}, 1)
    assert project.steps("s").alerts.of_gates()[0] == []

    [live] = project.evaluations("live")
    assert (live.verdict.passed, live.verdict.failed, live.usd) == (1, 1, 0.002)  # at a batch's price
    assert [(work.missing, work.submitted) for work in project.rejudge("live", dry_run=True).judges] == [(0, 0)]
    assert project.steps("live").sampled(live.evaluation) is None
    assert set(folder.path.glob(".everdict/*/[rsp]*/**/part-*")) == files
    folder.write("prompt.txt", "{}")
    with pytest.raises(EverdictError, match=r"prompt\.txt"):
        project.evaluate("s", name="second", harness="wordy")


def test_reading_leaves_its_format_and_writing_raises_it(released):
    def format_number():
        return json.loads((released.path / ".everdict/format.json").read_text())["format"]

    project = released.open()
    assert (len(project.evaluations("s")), format_number()) == (3, 1)
    project.judgments.record(
        suite="s", evaluation="first", case_id=project.runs("s", "first").frame().case_id[0], trial=0, verdict="no"
    )
    assert format_number() == 2


def test_an_import_of_format_1_resumes(folder):
    row = {"id": "a", "task": "Capital of Peru?", "output": "Lima", "topic": "maps"}
    as_released = Evaluation(suite="s", name="old", cases=1, runs=1, import_digest="b73f4910fb2ef4fbacfa74753c568ed2")
    Store(str(folder.suite().path / ".everdict")).begin(as_released)
    with pytest.raises(EverdictError, match=r"An earlier release imported 'old'.*everdict rejudge s"):
        folder.imported([row | {"output": "Cusco"}], "old")
    assert folder.imported([row], "old").runs == 1
