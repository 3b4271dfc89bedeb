import dagster as dg
import pytest
from conftest import ECHO, MATCH, builtin, code_judge, numbered_cases

from everdict_dagster import StoreResource, build_definitions, docker_judge_op

PASSES = 'print(\'{"metric": "judge", "value": 1, "pass": true}\')'


def materialize(definitions, instance, key, job="s_evaluate", **options):
    instance.add_dynamic_partitions("s_evaluations", [key])
    return definitions.resolve_job_def(job).execute_in_process(instance=instance, partition_key=key, **options)


def shown(result):
    events = (event.materialization for event in result.get_asset_materialization_events())
    return {
        made.asset_key.to_user_string(): {name: entry.value for name, entry in made.metadata.items()} for made in events
    }


def tick(definitions, instance, name, cursor=None):
    with dg.build_sensor_context(instance_ref=instance.get_ref(), cursor=cursor, definitions=definitions) as context:
        return definitions.resolve_sensor_def(name).evaluate_tick(context)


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


def test_the_resource_picks_the_judges_version_for_scores_and_scorecard(folder, instance):
    strict = builtin("regex", "q", pattern="0") | {"version": "2.0.0"}
    definitions = build_definitions(
        folder.agent(ECHO, numbered_cases(3)).suite(builtin("regex", "q", pattern="."), strict).open()
    )
    assert shown(materialize(definitions, instance, "agent@1.0.0"))["s/scorecard"]["passed"] == 1
    older = {"resources": {"s_judge_q": {"config": {"id": "q", "version": "1.0.0"}}}}
    metadata = shown(materialize(definitions, instance, "agent@1.0.0", "s_rejudge", run_config=older))
    assert (metadata["s/scorecard"]["passed"], metadata["s/scores/q"]["judge"]) == (3, "q@1.0.0")


def test_a_key_that_is_no_safe_name_fails_with_the_reason(folder, instance):
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open())
    with pytest.raises(dg.Failure, match="cannot name an evaluation"):
        materialize(definitions, instance, "../x")


def test_ids_that_collide_as_op_names_both_work(folder, instance):
    folder.agent(ECHO, numbered_cases(1)).suite(
        builtin("steps", "a-b"), builtin("steps", "a_b"), builtin("steps", "a.b+c")
    )
    assert {"s/scores/a-b", "s/scores/a_b"} < shown(materialize(build_definitions(folder.open()), instance, "e")).keys()


def test_without_an_engine_no_agent_runs(folder, instance, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{folder.path}/no.sock")
    definitions = build_definitions(folder.agent(ECHO, numbered_cases(1)).suite(code_judge(PASSES)).open())
    with pytest.raises(dg.Failure, match="No Docker engine"):
        materialize(definitions, instance, "e")
    assert folder.rows("FROM runs") == []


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


def test_the_docker_op_and_the_store_resource_serve_a_users_job(folder, image):
    folder.configure(judges=[code_judge(PASSES, image=image, version="1")], suites=[{"id": "s"}])
    folder.imported([{"id": "a", "output": "x"}])
    project = folder.open()
    judge = docker_judge_op(project, suite="s", judge="q")

    @dg.op
    def both(records: list, store: StoreResource):
        return [(record.case_id, record.score.passed) for record in records], store.connect().sql(
            "SELECT judge_id FROM scores"
        ).fetchall()

    @dg.job(resource_defs={"store": StoreResource(root=project.store_root)})
    def mine():
        both(judge())

    result = mine.execute_in_process({"ops": {judge.name: {"inputs": {"evaluation": "e"}}}})
    assert result.output_for_node("both") == ([("a", True)], [("q",)])
