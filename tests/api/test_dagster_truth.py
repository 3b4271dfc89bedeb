"""Whatever is pressed, Dagster's statuses and checks end up as the store's."""

import shutil
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from everdict_dagster.dagster_defs import sensors
from everdict_dagster.records.base.errors import EverdictError
from tests.support.dagster_runs import Daemon, backfill, materialize, tick
from tests.support.samples import BREAKS_TEN, ECHO, MATCH, code_judge, numbered_cases

pytestmark = pytest.mark.slow

GREEN, RED, UNTOUCHED = ("MATERIALIZED", "SUCCEEDED"), ("MATERIALIZED", "FAILED"), (None, None)
AS_STORED = {"good": GREEN, "bad": RED, "agent@1.0.0": UNTOUCHED}


def defined(folder, judge=MATCH, **settings):
    return build_definitions(folder.suite(judge, gate={}, trials=1, **settings).open())


@pytest.fixture
def daemon(folder, instance, monkeypatch):
    """With a good and a bad evaluation from the command line, and the harness's key."""
    monkeypatch.setenv("EVERDICT_RUNTIME", "local")
    definitions = defined(folder.agent(ECHO, numbered_cases(20)))
    folder.cli("eval", "s", "--name", "good")
    folder.write("agent.py", BREAKS_TEN)
    folder.cli("eval", "s", "--name", "bad", status=1)
    daemon = Daemon(instance)
    assert daemon.settle(definitions) == AS_STORED
    return daemon


@pytest.mark.parametrize("assets", [None, ["s/scorecard"]])
def test_a_backfill_makes_the_missing_scores_and_leaves_keys_that_lack_runs(folder, instance, daemon, assets):
    dear = "from everdict_dagster import record_usage\ndef answer(case): record_usage('m', 1, 1, usd=1); return '0'"
    folder.write("agent.py", dear)
    with pytest.raises(EverdictError, match="budget"):
        folder.suite(MATCH, budget={"usd": 3}, concurrency=1).open().evaluate("s", name="cut")
    definitions = defined(folder, MATCH | {"version": "2.0.0"})
    expected = AS_STORED | {"cut": UNTOUCHED}
    assert (daemon.settle(definitions), daemon.check("scored_by_current_judges").passed) == (expected, False)
    backfill(definitions, instance, assets)
    assert daemon.statuses() == expected
    assert (daemon.settle(definitions), daemon.check("scored_by_current_judges").passed) == (expected, True)
    cards = folder.rows("SELECT evaluation, passed FROM scorecards WHERE latest AND scorecard LIKE '%2.0.0%'")
    assert dict(cards) == {"good": 20, "bad": 10}


def test_a_version_that_always_crashes_changes_no_decision(folder, instance, daemon):
    definitions = defined(folder, code_judge("raise SystemExit(3)") | {"id": "match", "version": "2.0.0"})
    with pytest.raises(dg.Failure, match="stays as it was. Nothing was measured by match"):
        backfill(definitions, instance)
    statuses = daemon.settle(definitions)
    assert (statuses["good"], statuses["bad"], daemon.check("scored_by_current_judges").passed) == (GREEN, RED, False)
    assert folder.rows("SELECT count(*) FROM scorecards") == [(2,)]


def test_the_latest_gate_turns_green_when_the_agent_is_mended(folder, instance, daemon):
    assert not daemon.check("latest_gate").passed
    folder.write("agent.py", ECHO)
    materialize(definitions := defined(folder), instance, "agent@1.0.0")
    assert daemon.check("latest_gate").passed
    assert daemon.settle(definitions) == AS_STORED | {"agent@1.0.0": GREEN}


def test_after_an_edit_finished_keys_stay_green_and_one_key_runs_what_there_is_now(folder, instance, daemon):
    materialize(definitions := defined(folder), instance, "agent@1.0.0")
    assert list(daemon.settle(definitions)) == list(AS_STORED)
    for cases in (21, 22):
        folder.write("cases.jsonl", numbered_cases(cases))
        assert list(daemon.settle(definitions)) == [*AS_STORED, "agent@1.0.0@2"]
    for key in daemon.statuses():
        materialize(definitions, instance, key)
    assert daemon.settle(definitions) == AS_STORED | {"agent@1.0.0": RED, "agent@1.0.0@2": RED}
    assert folder.rows("SELECT count(*) FROM runs") == [(20 * 3 + 22,)]


def test_the_runs_log_says_why_a_finished_key_ran_no_agent(folder, instance, daemon):
    result = materialize(defined(folder), instance, "good")
    log = [entry.user_message for entry in instance.all_logs(result.run_id)]
    assert any(line.startswith("good stays as it is, and no agent runs") for line in log)


def test_an_unversioned_agent_has_one_key_however_often_it_is_saved(folder, instance):
    folder.agent(ECHO, numbered_cases(1)).suite(MATCH)
    del folder.config["harnesses"][0]["version"]
    definitions, daemon, seen = build_definitions(folder.configure().open()), Daemon(instance), set()
    instance.add_dynamic_partitions("s_evaluations", ["agent@0123456789ab", "mine"])
    for save in range(3):
        folder.write("agent.py", f"{ECHO}\nSAVE = {save}")
        mine, key = daemon.settle(definitions)
        seen.add(key)
    assert (mine, len(seen)) == ("mine", 3)


def test_a_store_that_lacks_what_dagster_knows_is_refused(folder, instance, daemon):
    shutil.rmtree(folder.path / ".everdict")
    with pytest.raises(dg.Failure, match="set `store:`"):
        materialize(defined(folder), instance, "agent@1.0.0")
    assert folder.rows("FROM runs") == []


def test_rejudging_unasked_is_tried_again_after_a_failure(folder, instance, daemon, monkeypatch):
    crashing = code_judge("raise SystemExit(3)") | {"id": "match", "version": "2.0.0"}
    definitions = defined(folder, crashing, autoRejudge=True)
    [first] = tick(definitions, instance, "s_rejudge_sensor").run_requests
    job = definitions.resolve_job_def("s_rejudge")
    assert not job.execute_in_process(instance=instance, tags=first.tags, raise_on_error=False).success
    assert not tick(definitions, instance, "s_rejudge_sensor").run_requests
    monkeypatch.setattr(sensors, "FIRST_RETRY_SECONDS", 0)
    [second] = tick(definitions, instance, "s_rejudge_sensor").run_requests
    assert second.run_key != first.run_key


def test_keys_groups_owners_and_tags_are_the_teams_own(folder, instance):
    def translate(spec):
        return spec.replace_attributes(group_name="ml", owners=["team:ml"]).merge_attributes(tags={"tier": "1"})

    project = folder.agent(ECHO, numbered_cases(1)).suite(MATCH, gate={}).open()
    definitions = build_definitions(project, key_prefix="evals/agents", translate=translate)
    specs = definitions.resolve_all_asset_specs()
    assert {(*one.key.path[:3], one.group_name, *one.owners, one.tags["tier"]) for one in specs} == {
        ("evals", "agents", "s", "ml", "team:ml", "1")
    }
    assert len(materialize(definitions, instance, "e").get_asset_materialization_events()) == 5


def test_previewing_a_tick_adds_no_partition_and_can_be_launched(folder, instance):
    definitions = defined(folder.agent(ECHO, numbered_cases(1)), schedule={"cron": "0 3 * * *"})
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    with dg.build_schedule_context(instance, tomorrow, repository_def=definitions.get_repository_def()) as context:
        [request] = definitions.resolve_schedule_def("s_schedule").evaluate_tick(context).run_requests
    assert instance.get_dynamic_partitions("s_evaluations") == []
    definitions.resolve_job_def("s_evaluate").execute_in_process(instance=instance, tags=request.tags)
    assert list(Daemon(instance).statuses().values()) == [GREEN]


def latest(daemon):
    """The evaluations that the assets' latest materializations and the gate's latest execution are of."""
    keys = (dg.AssetKey.from_user_string(f"s/{name}") for name in ("runs", "traces", "scores/match", "scorecard"))
    made = {daemon.instance.get_latest_materialization_event(key).asset_materialization.partition for key in keys}
    return made | {daemon.check("gate").partition}


def test_a_rejudged_baseline_does_not_become_the_latest(folder, instance, daemon):
    materialize(definitions := defined(folder, MATCH | {"version": "2.0.0"}), instance, "agent@1.0.0")
    assert daemon.settle(definitions) == AS_STORED | {"agent@1.0.0": RED}
    assert latest(daemon) == {"agent@1.0.0"}
    assert folder.open().steps("s").own_scorecard("good").gate.reasons[0] == "This is the baseline."
    daemon.settle(definitions)
    quiet = tick(definitions, instance, "s_evaluations_sensor", daemon.cursor)
    assert (quiet.asset_events, quiet.run_requests) == ([], [])


def test_the_newest_is_the_latest_again_after_a_backfill_or_an_old_key(folder, instance, daemon):
    definitions = defined(folder)
    for press in (lambda: backfill(definitions, instance), lambda: materialize(definitions, instance, "good")):
        press()
        assert (daemon.settle(definitions), latest(daemon)) == (AS_STORED, {"bad"})


def test_a_key_that_cannot_be_run_goes_and_comes_back_when_it_can(folder, instance, daemon):
    dear = "from everdict_dagster import record_usage\ndef answer(case): record_usage('m', 1, 1, usd=1); return '0'"
    folder.write("agent.py", dear)
    for name in ("agent@1.0.0", "cut"):
        with pytest.raises(EverdictError, match="budget"):
            folder.suite(MATCH, budget={"usd": 3}, concurrency=1).open().evaluate("s", name=name)
    definitions = defined(folder)
    assert set(daemon.settle(definitions)) == {*AS_STORED, "cut"}
    folder.write("agent.py", ECHO)
    for key in ("agent@1.0.0", "nosuch@1"):
        with pytest.raises(dg.Failure, match=r"materialize the key 'agent@1\.0\.0@2'"):
            materialize(definitions, instance, key)
    instance.add_dynamic_partitions("s_evaluations", ["nightly@monday"])
    assert set(daemon.settle(definitions)) == {"good", "bad", "agent@1.0.0@2", "nightly@monday"}
    (folder.path / "cases.jsonl").rename(folder.path / "away")  # in the middle of an edit, nothing can be told
    assert "cut" not in daemon.settle(definitions)
    (folder.path / "away").rename(folder.path / "cases.jsonl")
    folder.write("agent.py", dear)
    assert set(daemon.settle(definitions)) == {*AS_STORED, "cut", "nightly@monday"}


def test_a_key_with_all_its_runs_is_judged_though_the_agent_has_changed(folder, instance, daemon):
    running = [dg.AssetKey(["s", name]) for name in ("runs", "traces")]
    materialize(definitions := defined(folder), instance, "agent@1.0.0", asset_selection=running)
    folder.write("agent.py", ECHO)
    assert "agent@1.0.0" in daemon.settle(definitions)
    materialize(definitions, instance, "agent@1.0.0")
    assert daemon.settle(definitions)["agent@1.0.0"] == RED


def test_judging_only_keys_that_lack_runs_fails_with_the_advice(folder, instance, daemon):
    scorecard = [dg.AssetKey(["s", "scorecard"])]
    with pytest.raises(dg.Failure, match="Materialize s/runs first"):
        materialize(definitions := defined(folder), instance, "agent@1.0.0", "s_rejudge", asset_selection=scorecard)
    assert daemon.settle(definitions)["agent@1.0.0"] == ("FAILED", None)
    materialize(definitions, instance, "agent@1.0.0")
    assert daemon.settle(definitions) == AS_STORED | {"agent@1.0.0": RED}


def test_one_stale_evaluation_is_in_the_singular(folder, instance):
    folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open().evaluate("s")
    (daemon := Daemon(instance)).settle(defined(folder, MATCH | {"version": "2.0.0"}))
    assert daemon.check("scored_by_current_judges").description.startswith("1 evaluation lacks scores")


def test_repeating_the_newest_hides_no_scorecard_that_is_stored_meanwhile(folder, instance, daemon):
    materialize(definitions := defined(folder), instance, "good")
    result = tick(definitions, instance, "s_evaluations_sensor", daemon.cursor)
    definitions = defined(folder, MATCH | {"version": "2.0.0"})
    folder.open().rejudge("s")
    for event in result.asset_events:
        instance.report_runless_asset_event(event)
    daemon.cursor = result.cursor
    daemon.settle(definitions)
    made = instance.get_latest_materialization_event(dg.AssetKey(["s", "scorecard"])).asset_materialization
    assert (made.partition, made.metadata["judges"].value) == ("bad", "match@2.0.0")
