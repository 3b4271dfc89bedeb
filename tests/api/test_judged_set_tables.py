import json
import math

import pandas as pd
import pytest

from everdict_dagster import Project
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.samples import builtin

NDCG = "judge:judged-items:ndcgAtK"
GRADES = {"a": 3, "b": 1, "x": 0}


def dcg(*gains):
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains))


def graded(grades=GRADES):
    return pd.DataFrame(
        [
            {"case_id": f"q{n}", "item": item, "grade": grade, "task": f"Q{n}"}
            for n in range(3)
            for item, grade in grades.items()
        ]
    )


def ranked(project, name, items, cases=3):
    rows = pd.DataFrame([{"id": f"q{n}", "output": [{"id": item} for item in items]} for n in range(cases)])
    return project.import_runs("gold", rows, name=name)


@pytest.fixture
def project(folder):
    project = folder.suite(builtin("judged-items")).open()
    project.judged_sets.build("gold", suite="s", labels=graded(), items={"maxList": 500})
    return project


def test_labels_go_out_as_a_frame_and_come_back_edited(folder, project):
    sets = project.judged_sets
    labels = sets.labels("gold").frame()
    assert labels[["case_id", "item", "grade", "yes"]].values.tolist()[:2] == [["q0", "a", 3, 1], ["q0", "b", 1, 1]]
    assert sets.cases("gold").frame()[["labels", "accepted"]].values.tolist() == [[3, 2]] * 3
    assert str(sets.build("gold", labels=labels)) == "gold@1.0.0"
    labels.loc[2, "grade"] = 2
    sets.build("gold", labels=labels.drop(index=[3, 6, 7, 8]))
    changes = sets.diff("gold").frame().fillna("")[["case_id", "item", "change", "verdict_before", "verdict_after"]]
    assert changes.values.tolist()[:2] == [["q0", "x", "changed", "no", "yes"], ["q1", "a", "removed", "yes", ""]]
    assert changes.values.tolist()[-1] == ["q2", "", "removed", "", ""]
    assert "Labels: 4 added, 0 removed, 1 changed." in folder.cli("judged-set", "diff", "gold", "gold@1.0.0").out


@pytest.mark.parametrize(
    ("cells", "problem"),
    [({"grade": -1}, "from 0 up"), ({"verdict": "yes"}, "Grade all"), ({"grade": 0, "verdict": "yes"}, "grade is 0")],
)
def test_a_doubtful_grade_is_refused(project, cells, problem):
    with pytest.raises(InputError, match=problem):
        project.judged_sets.build(
            "gold", labels=pd.concat([graded(), pd.DataFrame([{"case_id": "q", "item": "i", **cells}])])
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Cases of the dataset")
def test_stored_outputs_are_scored_by_newer_labels(folder, project):
    old = ranked(project, "old", "bax")
    assert {one.metric: one.mean for one in old.metrics}[NDCG] == pytest.approx(dcg(1, 3) / dcg(3, 1))
    project.judged_sets.build("gold", labels=graded(GRADES | {"x": 2}))
    new, same = ranked(project, "new", "axb"), ranked(project, "same", "bax")
    ranked(project, "some", "axb", cases=2)
    expected = dcg(1, 3, 2) / dcg(3, 2, 1)

    for comparison in (new.gate, project.compare("gold", "old", "new")):
        [ndcg] = [one for one in comparison.metrics if one.metric == NDCG]
        assert (comparison.baseline, comparison.decision, comparison.missing, ndcg.pairs) == ("old", "pass", [], 3)
        assert (ndcg.baseline, ndcg.candidate) == pytest.approx((expected, 1))
    assert project.scorecard("gold", "old").metrics == old.metrics

    table = project.judged_sets.table("gold")
    assert table.frame()[["evaluation", "unscored"]].values.tolist() == [
        ["new", 0],
        ["old", 0],
        ["same", 0],
        ["some", 1],
    ]
    stored = {one.metric.rpartition(":")[2]: (one.mean, one.ci) for one in same.metrics}
    stored["recall"] = stored.pop("judged-items")
    assert {name: (one.mean, one.ci) for name, one in table.agents[1].metrics.items()} == stored
    [row] = folder.json("judged-set", "table", "gold@1.0.0", "new", "--k", "2")["agents"]
    assert row["metrics"]["ndcgAtK"]["mean"] == pytest.approx(3 / dcg(3, 1))


@pytest.mark.slow
def test_a_stand_in_is_paid_once_and_shown_apart(folder, project, provider):
    def reply(call):
        if "broken-doc" in call.text:
            return "no idea"
        return json.dumps({"reason": "So.", "pass": "good-doc" in call.text, "score": int("good-doc" in call.text)})

    provider.reply = reply
    judge = {"id": "relevant", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it relevant?"}
    project = folder.configure(models=[provider.binding()], judges=[*folder.config["judges"], judge]).open()
    ranked(project, "one", ["good-doc", "a", "a", "bad-doc"])
    ranked(project, "two", ["a", "b", "bad-doc"])
    plain, table = project.judged_sets.table("gold"), project.judged_sets.table("gold", stand_in="relevant")
    assert len(provider.calls) == 6
    assert [row.metrics for row in table.agents] == [row.metrics for row in plain.agents]
    assert table.frame().stand_in_ndcgAtK.tolist() == pytest.approx(
        [dcg(3, 1) / dcg(3, 1, 1), dcg(1, 3) / dcg(3, 1, 1)]
    )
    assert "6 unjudged items: 3 yes, 3 no" in table._repr_html_()

    ranked(project, "three", ["broken-doc", "good-doc"])
    table = project.judged_sets.table("gold", "three", stand_in="relevant")
    assert {"broken-doc" in call.text for call in provider.calls[6:]} == {True}
    assert table.agents[0].with_stand_in["coverageAtK"].mean == 0.5
    calls = len(provider.calls)
    project.judged_sets.table("gold", stand_in="relevant")
    assert len(provider.calls) == calls


@pytest.mark.slow
def test_a_judgment_on_a_scale_counts_by_where_it_stands(folder):
    project = folder.suite(labels={"scale": [1, 5], "passThreshold": 4.5}).open()
    outputs = pd.DataFrame({"id": ["p", "q"], "task": ["P", "Q"], "output": "A"})
    project.import_runs("s", outputs, name="e")
    project.import_runs("s", outputs.assign(output=["B", "A"]), name="reworded")
    for case, value in (("p", 2), ("q", 4)):
        project.judgments.record(suite="s", evaluation="e", case_id=case, value=value)
    built = project.judged_sets.build("gold", suite="s")
    labels = project.judged_sets.labels(built).frame()
    assert labels[["verdict", "yes_share"]].values.tolist() == [["no", 0.25], ["no", 0.75]]
    table = project.judged_sets.table(built, "reworded", "s/e").frame()
    assert table[["evaluation", "recall", "weightedYesShare"]].values.tolist() == [
        ["e", 1, 0.5],
        ["reworded", 0.75, 0.75],
    ]


def test_cases_that_were_judged_in_two_imports_are_all_run(folder):
    agent = {"id": "a", "kind": "python", "entrypoint": lambda case: "good"}
    project = Project({"harnesses": [agent], "suites": [{"id": "s"}]}, folder=folder.path)
    rows = pd.DataFrame({"id": list("abcd"), "task": list("ABCD")})
    for output, said in (("good", "yes"), ("bad", "no")):
        project.import_runs("s", rows.assign(output=output, ann=said), name=output, mapping={"label.ann": "ann"})
    project.judged_sets.build("j", suite="s")
    assert project.judged_sets.cases("j").frame().case_id.nunique() == 8
    assert project.judged_sets.score("j", harness="a").runs == 8
    assert [row.cases for row in project.judged_sets.table("j", "s/good", "s/bad").agents] == [8, 8]


def test_a_sets_verdict_on_a_scale_follows_the_pass_mark(folder):
    project = Project({"suites": [{"id": "s", "labels": {"scale": [1, 5], "passThreshold": 3.5}}]}, folder=folder.path)
    rows = pd.DataFrame({"task": ["A", "B"], "output": "x", "p": [2, 3], "q": [5, 3], "r": [3, 5]})
    project.import_runs("s", rows, name="e", mapping={f"label.{name}": name for name in "pqr"})
    project.judged_sets.build("j", suite="s")
    labels = project.judged_sets.labels("j").frame()
    assert list(labels.sort_values("yes_share").verdict) == ["no", "yes"]


def test_new_labels_are_no_gain_in_a_trend_or_a_leaderboard(folder):
    project = Project({"suites": [{"id": "s"}]}, folder=folder.path)
    outputs = pd.DataFrame({"id": list("abcd"), "task": list("abcd"), "output": [["x", "y"]] * 4})
    for name, grades in (("one", [1, 2]), ("two", [2, 1])):
        labels = pd.DataFrame({"case_id": list("aabbccdd"), "item": ["x", "y"] * 4, "grade": grades * 4})
        project.judged_sets.build("j", suite="s", labels=labels)
        project.import_runs("j", outputs, name=name)
    assert [point.changed for point in project.trend("j")] == [[], ["cases"]]
    with pytest.warns(EverdictWarning, match="no run of"):
        project.import_runs("j", outputs[:1], name="smoke")
    board = project.leaderboard("j", metric="judge:judged-items:ndcgAtK")
    ranked = {entry.evaluation: (entry.cases, entry.mean) for entry in board if entry.rank}
    assert ranked == {"one": (4, 1), "two": (4, 1)}


def test_a_ranking_in_a_csv_file_scores_as_the_list_does(folder):
    project = Project({"suites": [{"id": "s"}]}, folder=folder.path)
    project.judged_sets.build(
        "j", suite="s", labels=pd.DataFrame({"case_id": "a", "item": ["x", "y"], "grade": [2, 1]})
    )
    pd.DataFrame({"id": ["a"], "task": ["a"], "output": [["y", "x"]]}).to_csv(folder.path / "runs.csv", index=False)
    card = project.import_runs("j", folder.path / "runs.csv", name="e")
    assert {one.metric: one.mean for one in card.metrics}[NDCG] == pytest.approx(dcg(1, 2) / dcg(2, 1))
