import dagster as dg
import pytest

from everdict_dagster import build_definitions
from tests.support.dagster_runs import materialize, shown, tick
from tests.support.samples import ECHO, MATCH, PASSES, builtin, code_judge, numbered_cases


@pytest.mark.slow
def test_the_assets_form_the_chain_and_say_what_they_hold(folder, instance):
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(7)).suite(MATCH, shards=3, trials=2).open())
    specs = {spec.key.path[-1]: spec for spec in definitions.resolve_all_asset_specs()}
    assert {name: [dep.asset_key.path[-1] for dep in spec.deps] for name, spec in specs.items()} == {
        "dataset": [],
        "runs": ["dataset"],
        "traces": ["runs"],
        "match": ["traces"],
        "scorecard": ["match"],
    }
    assert specs["match"].code_version.startswith("1.0.0+")
    assert not folder.has_store

    metadata = shown(materialize(definitions, instance, "agent@1.0.0"))
    assert metadata["s/dataset"]["dagster/row_count"] == 7
    assert metadata["s/runs"]["completed"] == metadata["s/scores/match"]["measured"] == 14
    assert "Pass rate 100.0%" in metadata["s/scorecard"]["scorecard"]
    materialize(definitions, instance, "agent@1.0.0")
    assert folder.rows("SELECT (SELECT count(*) FROM stored.runs), (SELECT count(*) FROM score_history)") == [(14, 14)]


@pytest.mark.slow
def test_the_resource_picks_the_judges_version_for_scores_and_scorecard(folder, instance):
    strict = builtin("regex", "q", pattern="0") | {"version": "2.0.0"}
    definitions = build_definitions(
        folder.agent(ECHO, numbered_cases(3)).suite(builtin("regex", "q", pattern="."), strict).open()
    )
    assert shown(materialize(definitions, instance, "agent@1.0.0"))["s/scorecard"]["passed"] == 1
    older = {"resources": {"s_judge_q": {"config": {"id": "q", "version": "1.0.0"}}}}
    metadata = shown(materialize(definitions, instance, "agent@1.0.0", "s_rejudge", run_config=older))
    assert (metadata["s/scorecard"]["passed"], metadata["s/scores/q"]["judge"]) == (1, "q@1.0.0")
    assert "3 passed" in metadata["s/scorecard"]["by_other_judges"]


def test_a_key_that_is_no_safe_name_fails_with_the_reason(folder, instance):
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open())
    with pytest.raises(dg.Failure, match="cannot name an evaluation"):
        materialize(definitions, instance, "../x")


@pytest.mark.slow
def test_ids_that_collide_as_op_names_both_work(folder, instance):
    folder.agent(ECHO, numbered_cases(1)).suite(
        builtin("steps", "a-b"), builtin("steps", "a_b"), builtin("steps", "a.b+c")
    )
    assert {"s/scores/a-b", "s/scores/a_b"} < shown(materialize(build_definitions(folder.open()), instance, "e")).keys()


@pytest.mark.slow
def test_without_an_engine_no_agent_runs(folder, instance, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder.path}/no.sock")
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(1)).suite(code_judge(PASSES)).open())
    with pytest.raises(dg.Failure, match="No Docker engine"):
        materialize(definitions, instance, "e")
    assert folder.rows("FROM runs") == []


@pytest.mark.slow
def test_the_sensor_adds_keys_and_reports_only_what_dagster_has_not_seen(folder, instance):
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(2)).suite(MATCH).open())
    materialize(definitions, instance, "inside")
    folder.cli("eval", "s", "--name", "outside")
    first = tick(definitions, instance, "s_evaluations_sensor")
    assert first.dynamic_partitions_requests[0].partition_keys == ["outside", "agent@1.0.0"]
    assert [(event.asset_key.path[-1], event.partition) for event in first.asset_events[:-1]] == [
        (asset, "outside") for asset in ("runs", "traces", "match", "scorecard")
    ]
    assert not tick(definitions, instance, "s_evaluations_sensor", first.cursor).asset_events
