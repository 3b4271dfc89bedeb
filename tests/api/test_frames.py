"""Every result is a DataFrame, a table and a short text; a DataFrame serves as a file, and a dict as a spec."""

import pandas as pd
import pytest

from everdict_dagster.records.base.errors import InputError
from tests.support.samples import builtin


@pytest.mark.slow
def test_every_result_shows_itself(folder):
    project = folder.suite(builtin("answer-match", "m")).open()
    runs = pd.DataFrame({"caseId": range(120), "task": "<script>" + "long " * 200, "expected": "1"})
    project.import_runs("s", runs.assign(output="1"), name="a")
    card = project.import_runs("s", runs.assign(output=["1", "2"] * 60), name="b")
    sheet = pd.DataFrame({"caseId": range(120), "evaluation": "b", "verdict": "yes", "trial": [0] * 119 + [None]})
    judge = {"id": "n", "version": "1", **builtin("answer-match", "n", mode="numeric")}
    judges, judgments = project.judges, project.judgments
    results = [
        (judgments.import_sheet("s", sheet.set_index("caseId")), 120),
        (judgments.record_all([{"suite": "s", "evaluation": "a", "case_id": "1", "verdict": "no"}]), 1),
        (judgments.all(), 121),
        (judgments.all(evaluation="none"), 0),
        (judgments.page(), 25),
        (judgments.get(judgments.all()[0].id), 1),
        (judgments.create_class("experts", 2), 1),
        (judgments.classes(), 1),
        (judgments.queue("s", "a", "runs"), 120),
        (card, 2),
        (project.explain(card), 0),
        (project.compare("s", "a", "b"), 2),
        (project.evaluations(), 2),
        (project.suites(), 1),
        (project.runs("s", "b"), 120),
        (project.run("s", "b", "1"), 2),
        (project.slices("s", "b"), 1),
        (project.failures("s", "a"), 0),
        (project.case_history("s", "1"), 2),
        (project.side_by_side("s", "a", "b"), 50),
        (project.leaderboard("s"), 2),
        (project.trend("s"), 2),
        (project.health("s"), 120),
        (project.rejudge("s", dry_run=True), 1),
        (project.prune("s", keep=1, dry_run=True), 1),
        (judges.validate(judge), 1),
        (judges.try_on(judge), 1),
        (judges.register(judge), 1),
        (judges.all(), 2),
    ]
    for result, rows in results:
        frame, name = result.frame(), type(result).__name__
        assert len(frame.columns), name
        assert len(frame) == rows or name == "ShownExplanation", name
        assert 0 < len(repr(result)) < 2000, name
        assert "<script>" not in result._repr_html_(), name
    assert card.frame().set_index("metric").loc["verdict", ["mean", "ci_low"]].tolist() == [0.5, card.verdict.ci[0]]
    assert project.runs("s", "b").frame()["judge:m"].sum() == 60


def test_a_dict_is_checked_as_the_project_file_is(folder):
    project = folder.suite().open()
    with pytest.raises(InputError, match="Unknown key 'confg'"):
        project.judges.validate({"id": "n", "kind": "builtin", "grader": "steps", "confg": {}})
    with pytest.raises(InputError, match="scale"):
        project.judges.validate({"id": "n", "kind": "model", "model": {"ref": "m"}, "rubric": "Good?", "scale": [1]})
    with pytest.raises(InputError, match="Judgment 1"):
        project.judgments.record_all([{"verdict": "yes"}])
    rubric = {"id": "r", "version": "1", "text": "Is it kind?"}
    assert project.rubrics.validate(rubric).valid
    assert project.rubrics.register(rubric).id == "r"


def test_an_error_names_the_dataframe_and_not_a_file(folder):
    good, bad = (pd.DataFrame({"task": "t", "output": "x", "score.n": [1, cell]}) for cell in (1, "many"))
    with pytest.raises(InputError, match=r"^The DataFrame, row 2: the score"):
        folder.suite().open().import_runs("s", bad, name="e")
    with pytest.raises(InputError, match=r"^DataFrame 2, row 2: the score"):
        folder.open().import_runs("s", good, bad, name="e")


def test_a_frame_of_golden_labels_with_a_tie_can_be_built_again(folder):
    sets = folder.suite().open().judged_sets
    rows = pd.DataFrame({"case_id": "c", "item": ["a", "a", "b"], "verdict": ["yes", "no", "yes"]})
    first = sets.build("set", suite="s", labels=rows)
    assert list((labels := sets.labels("set").frame()).verdict) == ["tie", "yes"]
    assert sets.build("set", labels=labels).digest == first.digest


@pytest.mark.parametrize(
    ("form", "said", "column", "edit"),
    [
        ({"scale": [1, 5], "passThreshold": 3}, 4, "value", 1),
        ({"choices": {"good": 1, "bad": 0}}, "good", "label", "bad"),
    ],
)
def test_a_frame_of_judgments_can_be_edited_and_given_back(folder, form, said, column, edit):
    folder.suite(labels=form).imported([{"task": "t", "output": "x", "ann": said}], mapping={"label.ann": "ann"})
    judgments = folder.open().judgments
    frame = judgments.all().frame()
    judgments.import_sheet("s", frame)
    assert [one.id for one in judgments.all()] == list(frame.id)
    with pytest.raises(InputError, match="does not go with"):
        judgments.import_sheet("s", edited := frame.assign(**{column: edit}))
    judgments.import_sheet("s", edited.drop(columns=list({"verdict", "value"} - {column})))
    assert [(getattr(one, column), one.verdict) for one in judgments.all()] == [(edit, "no")]
