"""A judge with no version, and a baseline that other judges scored."""

import pytest

from everdict_dagster import build_definitions
from tests.support.dagster_runs import materialize
from tests.support.samples import ECHO, MATCH, model_judge, numbered_cases, outputs


def draft(folder, rubric, **suite):
    return folder.suite(model_judge(version=None, rubric=rubric), **{"gate": {}} | suite)


@pytest.mark.slow
def test_an_edit_is_no_conflict_and_only_the_baseline_is_scored_again_with_its_cost_told_first(folder, provider):
    def rows(name):
        return [row | {"output": f"{name} {row['output']}"} for row in outputs(3)]

    for name in "ab":
        first = draft(folder, "Is it kind?").imported(rows(name), name)
    draft(folder, "Is it polite?").write("c.jsonl", rows("c"))
    told = folder.cli("import", "s", "c.jsonl", "--name", "c").err
    assert told.index("The baseline a lacks 3 scores") < told.index("estimated cost: $0.0") < told.rindex("Judging")
    project = folder.open()
    assert (project.scorecard("s", "c").gate.decision, len(provider.calls)) == ("pass", 12)
    assert project.scorecard("s", "b").judges == first.judges != project.scorecard("s", "a").judges
    assert [(one.declared, one.registered) for one in project.judges.all()] == [(False, True), (True, True)]
    project.rejudge("s", evaluations=["b"], judges=[str(first.judges[0])])
    assert len(provider.calls) == 12
    assert "Is it kind?" in project.run("s", "b", "c0").runs[0].judges[0].prompt


def test_a_draft_is_listed_checked_and_tagged_before_its_first_use(folder, provider):
    project = draft(folder, "Is it kind?").open()
    [listed] = project.judges.all()
    assert (project.judges.validate("q").valid, listed.registered) == (True, False)
    assert project.judges.register("q").version == project.judges.set_tags("q", ["x"]).version == listed.version


@pytest.mark.slow
def test_a_draft_scores_in_dagster(folder, instance):
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(2)).suite(MATCH | {"version": None}).open())
    materialize(definitions, instance, "agent@1.0.0")
    assert folder.rows("SELECT passed FROM scorecards") == [(2,)]
