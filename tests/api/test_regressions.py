import csv
import json
import shutil
from xml.etree import ElementTree

import pyarrow.parquet as pq
import pytest
from markdown_it import MarkdownIt

from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.regressions import HOSTILE, write_reports
from tests.support.samples import BREAKS_TEN, ECHO, MATCH, answers, builtin, model_judge, numbered_cases, outputs


@pytest.fixture
def reports(folder):
    return write_reports(folder)


@pytest.mark.slow
def test_the_baseline_is_pinned_until_another_is_promoted(folder):
    folder.agent(ECHO, numbered_cases(40)).suite(MATCH, gate={})
    assert folder.json("eval", "s", "--limit", "5")["gate"]["baseline"] is None
    assert folder.json("eval", "s", "--name", "first")["gate"]["decision"] == "no_baseline"
    folder.write("agent.py", BREAKS_TEN)
    for name in ("second", "third"):
        gate = folder.json("eval", "s", "--name", name, status=1)["gate"]
        assert (gate["baseline"], gate["decision"], len(gate["broke"])) == ("first", "block", 10)
    assert folder.json("eval", "s", "--case", "c20")["gate"]["decision"] == "pass"
    folder.cli("baseline", "promote", "s", "third")
    assert folder.json("eval", "s")["gate"]["baseline"] == "third"
    assert [item["evaluation"] for item in folder.json("list") if item["isBaseline"]] == ["third"]


@pytest.mark.slow
def test_an_exported_baseline_gates_on_an_empty_store(folder):
    folder.agent(ECHO, numbered_cases(40)).suite(MATCH).cli("eval", "s")
    folder.cli("baseline", "export", "s", "-o", "baseline.json")
    shutil.rmtree(folder.path / ".everdict")
    assert "no evaluation" in folder.cli("eval", "s", "--baseline", "gone", status=2).err
    assert "not a baseline" in folder.cli("eval", "s", "--baseline", folder.write("x.json", "{}"), status=2).err
    assert not folder.has_store
    folder.cli("eval", "s", "--baseline", "baseline.json")
    folder.write("agent.py", BREAKS_TEN)
    assert "Gate: block" in folder.suite(MATCH, baseline="baseline.json").cli("eval", "s", status=1).out


@pytest.mark.slow
def test_an_agent_that_crashes_on_its_hard_cases_is_not_cheaper_or_better(folder):
    source = """
        from everdict_dagster import record_usage
        def answer(case):
            hard = int(case.task) < 15
            if hard and CRASH: raise RuntimeError
            record_usage("m", 1, 1, usd=1 if hard else 0.01)
            return "no" if int(case.task) < 5 else case.task
        CRASH = """
    project = folder.agent(source + "False", numbered_cases(40)).suite(MATCH).open()
    project.evaluate("s", name="a")
    folder.write("agent.py", source + "True")
    project.evaluate("s", name="b")
    comparison = project.compare("s", "a", "b")
    assert (comparison.decision, comparison.verdict.delta) == ("block", -0.25)
    assert [(metric.metric, metric.delta, metric.lost) for metric in comparison.metrics[:2]] == [
        ("judge:match", 0, 15),
        ("agent:usd", 0, 15),
    ]
    assert "improved" not in {metric.reading for metric in comparison.metrics[:2]}  # the third is the wall clock's


@pytest.mark.slow
def test_lower_is_better_for_steps_and_a_named_metric_can_block(folder):
    def with_calls(count):
        calls = [{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}}] * count}]
        return [row | {"messages": calls} for row in answers()]

    folder.suite(MATCH, builtin("steps")).imported(with_calls(1), "few")
    folder.imported(with_calls(3), "many")
    assert folder.open().compare("s", "many", "few").metrics[1].reading == "improved"
    assert (
        folder.open().compare("s", "few", "many").metrics[1].reading,
        folder.open().compare("s", "few", "many").decision,
    ) == ("regressed", "pass")
    assert (
        folder.suite(MATCH, builtin("steps"), gate={"metrics": ["judge:steps"]})
        .open()
        .compare("s", "few", "many")
        .decision
        == "block"
    )


def test_a_suite_with_scores_but_no_verdicts_is_gated_on_the_scores(folder):
    for name, stars in (("good", 4.5), ("bad", 3.5)):
        folder.suite().imported([row | {"score.stars": stars} for row in answers()], name)
    assert [folder.open().compare("s", *pair).decision for pair in (("good", "bad"), ("bad", "good"))] == [
        "block",
        "pass",
    ]


def test_changed_and_new_cases_are_reported_and_not_paired(folder):
    folder.suite(MATCH).imported(answers(), "a")
    folder.imported([row | {"task": "other"} if row["id"] == "c1" else row for row in answers(count=41)], "b")
    comparison = folder.open().compare("s", "a", "b")
    assert (comparison.missing, comparison.new, comparison.verdict.pairs) == (["c1"], ["c40"], 39)
    folder.imported([row | {"id": f"x{row['id']}"} for row in answers()], "c")
    assert folder.open().compare("s", "a", "c").decision == "not_comparable"


@pytest.mark.slow
def test_a_new_built_in_version_scores_the_other_side_unasked_and_the_old_results_stay(folder):
    lenient = builtin("regex", "match", pattern=".") | {"version": "2.0.0"}
    folder.suite(MATCH).imported(answers(range(5)), "old")
    folder.imported(answers(), "best")
    folder.suite(lenient).imported(answers(), "new")
    assert folder.json("compare", "s", "old", "new")["verdict"]["delta"] == 0
    assert folder.json("rejudge", "s")["missing"] == 40
    assert folder.json("scorecard", "s", "old")["verdict"]["failed"] == 0
    assert folder.json("scorecard", "s", "old", "--judge", "match@1.0.0")["verdict"]["failed"] == 5
    diff = folder.json("judge", "diff", "s", "match@1.0.0", "match@2.0.0")
    assert ([flip["caseId"] for flip in diff["flips"]], diff["rankingChanged"]) == ([f"c{n}" for n in range(5)], True)
    assert "5 verdicts flipped" in folder.cli("judge", "diff", "s", "match@1.0.0", "match@2.0.0").out


def test_nothing_is_paid_to_score_a_baseline_that_shares_no_case(folder, provider):
    folder.suite(MATCH, gate={}).imported([row | {"expected": "answer"} for row in outputs(3)], "old")
    card = folder.suite(model_judge(), gate={}).imported(outputs(2), "new")
    assert (card.gate.decision, len(provider.calls)) == ("not_comparable", 2)
    assert "everdict rejudge s" in folder.json("compare", "s", "old", "new", status=1)["reasons"][0]


@pytest.mark.slow
def test_a_dry_run_counts_and_estimates_and_the_real_one_calls_only_that(folder, provider):
    folder.suite().imported(outputs(10), "a")
    folder.imported(outputs(15), "b")
    plan = folder.suite(model_judge()).json("rejudge", "s", "--dry-run")
    assert (plan["missing"], plan["judges"][0]["calls"], len(provider.calls)) == (25, 15, 0)
    assert 0.005 < plan["estimatedUsd"] < 0.05
    assert folder.rows("FROM versions") == []
    assert "Estimated cost: $" in folder.cli("rejudge", "s", "--dry-run").out
    assert [
        "Filled in 25" in folder.cli("rejudge", "s").out,
        folder.json("rejudge", "s")["missing"],
        len(provider.calls),
    ] == [True, 0, 15]


def test_text_stays_text_in_markdown_junit_csv_and_parquet(reports):
    rendered = MarkdownIt("commonmark").enable("table").render((reports / "r.md").read_text())
    assert not any(tag in rendered for tag in ("<script", "<img", "<a ", "<b>", "<i>"))
    assert "&lt;b&gt;|id</td>" in rendered

    suite = ElementTree.parse(reports / "r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), suite[1].get("name")) == ("42", "3", "<b>|id")

    with (reports / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    assert (row["output"], row["verdict"], row["score.judge:match"]) == ("'" + HOSTILE, "failed", "0.0")
    assert pq.read_table(reports / "r.parquet").to_pylist()[0]["output"] == HOSTILE


def test_a_report_with_an_unknown_ending_is_refused_before_any_work(folder):
    folder.agent(ECHO, numbered_cases(1)).suite(MATCH)
    assert ".html" in folder.cli("eval", "s", "--report", "r.pdf", status=2).err
    assert not folder.has_store


@pytest.mark.slow
def test_a_subset_cannot_be_promoted(folder):
    project = folder.agent(ECHO, numbered_cases(3)).suite(MATCH).open()
    with pytest.raises(InputError, match="subset"):
        project.promote_baseline("s", project.evaluate("s", limit=1).evaluation)
    project.evaluate("s", name="whole")
    assert json.loads(project.export_baseline("s"))["outcomes"]["caseIds"] == ["c0", "c1", "c2"]


@pytest.mark.slow
def test_an_evaluation_that_crashed_or_lacks_cases_does_not_become_the_baseline(folder):
    project = folder.agent("def answer(case): raise KeyError", numbered_cases(40)).suite(MATCH, gate={}).open()
    project.evaluate("s", name="crashed")
    with pytest.warns(EverdictWarning, match="has no run of: 30"):
        folder.imported(answers(count=10), name="partial")
    folder.imported(answers(), name="whole")
    assert [item["evaluation"] for item in folder.json("list") if item["isBaseline"]] == ["whole"]


@pytest.mark.slow
def test_judging_again_keeps_the_chosen_baseline(folder):
    folder.suite(MATCH, gate={})
    folder.imported(answers(), name="first")
    folder.imported(answers(range(10)), name="chosen")
    folder.imported(answers(range(10)), name="last", baseline="chosen")
    folder.suite(MATCH | {"version": "2.0.0"}, gate={}).open().rejudge("s")
    gate = folder.open().scorecard("s", "last").gate
    assert (gate.baseline, gate.decision) == ("chosen", "pass")


@pytest.mark.slow
def test_a_small_cost_that_multiplies_does_not_pass(folder):
    source = """
        from everdict_dagster import record_usage
        def answer(case):
            record_usage("m", 1, 1, usd=DEAR if int(case.task) < 2 else 0.001)
            return case.task
        DEAR = """
    project = folder.agent(source + "0.001", numbered_cases(10)).suite(MATCH, gate={"metrics": ["agent:usd"]}).open()
    project.evaluate("s")
    folder.write("agent.py", source + "0.02")
    assert project.evaluate("s").gate.decision == "inconclusive"


def test_two_tasks_under_one_case_id_are_refused(folder):
    with pytest.raises(InputError, match="already used for another task"):
        folder.suite(MATCH).imported([{"id": "a", "task": task, "output": "x"} for task in ("one", "two")])
