import csv
import math

import dagster as dg
import pytest

from everdict_dagster import Project, build_definitions
from everdict_dagster.records.base.errors import ConflictError
from tests.support.samples import builtin, metric

NAME = "judge:judged-items"
RANKER = "def answer(case): return {{'hits': [{{'id': name}} for name in {!r}]}}"


def judged(folder, source, labels, cases=30, **spec):
    """The set `gold`, from the same labels on each case's run."""
    project = folder.agent(source, [{"id": f"c{n}", "task": str(n)} for n in range(cases)], **spec).suite().open()
    project.evaluate("s", name="e")
    rows = [f"e,c{n},{item},{verdict}" for n in range(cases) for item, verdict in labels(n).items()]
    project.judgments.import_sheet(
        "s", folder.write("sheet.csv", "\n".join(["evaluation,case_id,item,verdict", *rows]))
    )
    project.judged_sets.build("gold", suite="s")
    return project


def rescored(folder, project, source, **options):
    folder.write("agent.py", source)
    return project.judged_sets.score("gold", **options)


@pytest.mark.slow
def test_a_better_ranking_is_an_improvement_and_a_worse_one_blocks(folder):
    project = judged(folder, RANKER.format("xab"), lambda _: {"a": "yes", "b": "yes", "x": "no"})
    card = rescored(folder, project, RANKER.format("abx"), k=2)
    readings = {one.metric: (round(one.baseline, 4), one.candidate, one.reading) for one in card.gate.metrics}
    assert (card.gate.decision, card.gate.baseline) == ("pass", "recorded-gold-1.0.0")
    assert readings[f"{NAME}:weightedPrecisionAtK"] == readings[f"{NAME}:recallAtK"] == (0.5, 1, "improved")
    assert readings[f"{NAME}:ndcgAtK"] == (round(1 / math.log2(3) / (1 + 1 / math.log2(3)), 4), 1, "improved")
    assert metric(card, f"{NAME}:weightedYesShare").ci is not None
    assert rescored(folder, project, RANKER.format("xab"), k=1).gate.decision == "pass"
    project.promote_baseline("gold", card.evaluation)
    assert rescored(folder, project, RANKER.format("axb"), k=2).gate.decision == "block"


@pytest.mark.parametrize("kept", ["a", "ab", "abz", ""])
@pytest.mark.slow
def test_dropping_items_is_no_improvement_and_does_not_pass(folder, kept):
    project = judged(folder, RANKER.format("abx"), lambda _: {"a": "yes", "b": "yes", "x": "no"})
    gate = rescored(folder, project, RANKER.format(kept)).gate
    assert gate.decision == "block"
    assert "improved" not in {one.reading for one in gate.metrics if one.metric.startswith(NAME)}


@pytest.mark.slow
def test_a_reworded_answer_blocks_until_people_have_judged_it(folder):
    source = "def answer(case): return 'good' if int(case.task) % 2 else {!r}"
    project = judged(folder, source.format("bad"), lambda n: {"answer": "yes" if n % 2 else "no"})
    card = rescored(folder, project, source.format("reworded"))
    assert (metric(card, f"{NAME}:weightedYesShare").mean, card.gate.decision) == (1, "block")
    assert "improved" not in {one.reading for one in card.gate.metrics if one.metric.startswith(NAME)}
    assert "judgedCoverage fell from 100.0% to 50.0%" in folder.cli("judged-set", "score", "gold", status=1).out

    [sheet] = project.judgments.export_sheets("gold", folder.path / "new.csv", evaluation=card.evaluation, queue="new")
    with sheet.open(encoding="utf-8-sig") as file:
        asked = list(csv.DictReader(file))
    assert [row["output"] for row in asked] == ["reworded"] * 15
    for row in asked:
        project.judgments.record(suite="gold", evaluation=row["evaluation"], case_id=row["case_id"], verdict="yes")
    assert project.judged_sets.build("gold", suite="s").version == "2.0.0"
    gate = project.judged_sets.score("gold").gate
    assert (gate.decision, gate.metrics[0].reading) == ("pass", "improved")


def test_a_version_is_frozen(folder):
    project = judged(folder, "def answer(case): return 'a'", lambda _: {"answer": "yes"}, cases=2)
    project.judgments.create_class("expert", 3)
    assert project.judged_sets.build("gold", suite="s").version == "1.0.0"
    project.judgments.record(
        suite="s", evaluation="e", case_id="c0", verdict="no", participant_id="p", judge_class_id="expert"
    )
    with pytest.raises(ConflictError, match="its cases changed"):
        project.judged_sets.build("gold", suite="s", version="1.0.0")
    assert project.judged_sets.build("gold", suite="s", min_judgments=2).cases == 1
    project.judgments.update_class("expert", weight=9)
    assert [project.judged_sets.cases(f"gold@{n}.0.0")[0].judged.outputs[0].items[0].total_weight for n in (1, 2)] == [
        1,
        4,
    ]


TOOLS = """
from everdict_dagster import tool
def ran(name): open(__file__ + ".ran", "a").write(name + " ")
@tool(kind="read")
def price(item):
    ran("price")
    if item == "gone": raise KeyError(item)
    return 5
@tool(kind="retrieval")
def search(query): ran("search"); return ["doc for " + query]
@tool(kind="approval")
def approve(amount): ran("approve"); return False
@tool
def pay(amount): ran("pay"); return "42"
def missing():
    try: price("gone")
    except KeyError: return "none"
"""


@pytest.mark.slow
def test_a_replay_gives_recorded_results_and_refuses_a_new_change(folder):
    project = judged(
        folder,
        TOOLS + "def answer(case): return [price('a'), missing(), search('x'), approve(1), pay(1)]",
        lambda _: {"answer": "yes"},
        cases=1,
    )
    folder.write("agent.py.ran", "")
    body = "def answer(case): return [price('a'), missing(), search('y'), approve(2), pay(1), "
    body += "price('b'), pay(1)['status']]"
    card = rescored(folder, project, TOOLS + body, name="replayed")
    assert folder.rows("SELECT output::VARCHAR FROM runs WHERE evaluation = 'replayed'") == [
        ('[5,"none",["doc for x"],false,"42",5,"not-executed"]',)
    ]
    assert (folder.path / "agent.py.ran").read_text() == "price "
    assert metric(card, f"{NAME}:recordedCalls").mean == pytest.approx(5 / 7)


@pytest.mark.slow
def test_a_flow_stops_at_a_refused_call(folder):
    project = judged(
        folder, TOOLS + "def answer(case): return pay(1)", lambda _: {"output": "yes"}, cases=1, subject="flow"
    )
    assert (
        "replay does not run it"
        in rescored(folder, project, TOOLS + "def answer(case): return pay(2)").problems[0].detail
    )


@pytest.mark.slow
def test_golden_labels_as_a_suites_dataset_through_dagster(folder, instance):
    folder.agent("def answer(case): return ['d2', 'd1', 'd1']", [{"id": "q", "task": "find"}])
    folder.write("labels.csv", "case_id,item,verdict\nq,d1,yes\nq,d2,no\nq,d3,yes\n")
    folder.configure(
        judges=[builtin("judged-items", version=None) | {"version": "1", "config": {}}],
        judgedSets=[{"id": "gold", "suite": "plain", "labels": "labels.csv"}],
        suites=[
            {"id": "plain", "dataset": "d"},
            {"id": "s", "dataset": "gold", "harnesses": ["agent"], "judges": ["judged-items"]},
        ],
    )
    definitions = build_definitions(folder.open())
    instance.add_dynamic_partitions("s_evaluations", ["e"])
    wanted = dg.AssetSelection.assets(["s", "scorecard"]).upstream()
    assert dg.materialize(
        [*definitions.assets, *definitions.asset_checks],
        selection=wanted,
        instance=instance,
        partition_key="e",
        resources=definitions.resources,
    ).success
    card = folder.open().scorecard("s", "e")
    assert (str(card.dataset), metric(card, NAME).mean, metric(card, f"{NAME}:weightedYesShare").mean) == (
        "gold@1.0.0",
        0.5,
        0.5,
    )


@pytest.mark.slow
def test_a_replay_refuses_a_change_from_a_thread_that_lacks_its_run(folder):
    project = judged(folder, TOOLS + "def answer(case): return pay(1)", lambda _: {"answer": "yes"}, cases=1)
    folder.write("agent.py.ran", "")
    body = "from multiprocessing.pool import ThreadPool\ndef answer(case): return ThreadPool(1).apply(pay, [2])"
    card = rescored(folder, project, TOOLS + body)
    assert "during a replay" in card.problems[0].detail
    assert (folder.path / "agent.py.ran").read_text() == ""


def test_a_shorter_list_of_golden_items_is_covered_as_fully(folder):
    cases = [{"id": f"q{n}", "task": f"t{n}"} for n in range(8)]
    config = {"datasets": [{"id": "d", "cases": cases}], "suites": [{"id": "s", "dataset": "d"}]}
    project = Project(config, folder=folder.path)
    grades = [{"case_id": case["id"], "item": f"d{n}", "grade": int(n < 5)} for case in cases for n in range(10)]
    project.judged_sets.build("g", suite="s", labels=folder.write("labels.jsonl", grades))
    for length in (10, 5):
        rows = [{"id": case["id"], "output": [{"id": f"d{n}"} for n in range(length)]} for case in cases]
        card = project.import_runs("g", folder.write("rows.jsonl", rows), name=f"top-{length}")
        assert {one.metric: one.mean for one in card.metrics}["judge:judged-items:judgedCoverage"] == 1
    assert card.gate.decision == "pass"
