import os
import sys
from datetime import datetime
from zoneinfo import ZoneInfo

import dagster as dg
import pytest

from everdict_dagster import build_definitions
from tests.support.dagster_runs import materialize, shown, tick
from tests.support.samples import BREAKS_TEN, ECHO, MATCH, builtin, numbered_cases

COUNTING = "def answer(case):\n    open(__file__ + '.calls', 'a').write('.')\n    return case.task"


def gate_of(result):
    [found] = [check for check in result.get_asset_check_evaluations() if check.check_name == "gate"]
    return found


@pytest.mark.slow
def test_a_tick_is_a_new_evaluation_and_a_repeated_one_pays_nothing(folder, instance):
    folder.agent(COUNTING, numbered_cases(3)).suite(
        MATCH, trials=1, schedule={"cron": "0 3 * * *", "timezone": "Asia/Tokyo"}
    )
    definitions = build_definitions(folder.open())
    for day in (1, 2, 2):
        when = datetime(2027, 1, day, 3, tzinfo=ZoneInfo("Asia/Tokyo"))
        with dg.build_schedule_context(instance, when, repository_def=definitions.get_repository_def()) as context:
            [request] = definitions.resolve_schedule_def("s_schedule").evaluate_tick(context).run_requests
        check = gate_of(materialize(definitions, instance, request.partition_key))
    assert (check.passed, check.partition, check.metadata["baseline"].value) == (
        True,
        "agent@1.0.0@20270101-1800Z",
        "agent@1.0.0@20261231-1800Z",
    )
    assert (folder.path / "agent.py.calls").read_text() == "." * 6


@pytest.mark.parametrize(("gate", "severity"), [({}, "ERROR"), ({"alpha": 0.0001}, "WARN")])
@pytest.mark.slow
def test_a_regression_fails_the_check_and_alerts_once(folder, instance, gate, severity):
    alerts = []
    project = folder.agent(ECHO, numbered_cases(40)).suite(MATCH, trials=1, gate=gate).open()
    definitions = build_definitions(project, on_regression=lambda context, card: alerts.append(card.evaluation))
    materialize(definitions, instance, "good")
    cursor = tick(definitions, instance, "s_regression_sensor").cursor
    folder.write("agent.py", BREAKS_TEN)
    check = gate_of(materialize(definitions, instance, "bad"))
    assert (check.passed, check.severity.value, check.metadata["broke"].value) == (False, severity, 10)
    cursor = tick(definitions, instance, "s_regression_sensor", cursor).cursor
    folder.suite(MATCH, builtin("steps"), gate=gate).open().rejudge("s")
    tick(definitions, instance, "s_regression_sensor", cursor)
    assert alerts == ["bad"]


@pytest.mark.slow
def test_a_new_judge_version_over_100_evaluations_is_one_run_and_no_agent_call(folder, instance, monkeypatch):
    # A worker for each of so many evaluations would take most of a minute.
    monkeypatch.setattr("everdict_dagster.harnesses.isolated.can_isolate", lambda spec: False)
    project = folder.agent(COUNTING, numbered_cases(2)).suite(MATCH).open()
    names = [project.evaluate("s", name=f"e{n}").evaluation for n in range(100)]
    instance.add_dynamic_partitions("s_evaluations", [*names[:50], "agent@1.0.0", *names[50:]])
    definitions = build_definitions(folder.suite(MATCH | {"version": "2.0.0"}, gate={}, autoRejudge=True).open())
    pending = tick(definitions, instance, "s_evaluations_sensor", '{"scorecards": 100}').asset_events[-1]
    assert (pending.passed, pending.metadata["pending_evaluations"].value) == (False, 100)

    [request] = tick(definitions, instance, "s_rejudge_sensor").run_requests
    result = definitions.resolve_job_def("s_rejudge").execute_in_process(instance=instance, tags=request.tags)
    assert folder.rows("SELECT judge_version, count(*) FROM scores GROUP BY ALL ORDER BY 1") == [
        ("1.0.0", 200),
        ("2.0.0", 200),
    ]
    assert (folder.path / "agent.py.calls").read_text() == "." * 200
    events = (event.materialization for event in result.get_asset_materialization_events())
    made = {event.partition: event.metadata for event in events if event.asset_key.path[-1] == "scorecard"}
    assert {made[name]["judges"].value for name in names} == {"match@2.0.0"}
    checks = result.get_asset_check_evaluations()
    assert {check.partition for check in checks if check.check_name == "gate"} >= set(names)
    assert all(check.passed for check in checks)
    assert not tick(definitions, instance, "s_rejudge_sensor").run_requests


def test_rejudging_unasked_is_off_by_default(folder):
    sensors = build_definitions(folder.agent(ECHO, numbered_cases(1)).suite(MATCH).open()).sensors
    assert [sensor.name for sensor in sensors] == ["s_evaluations_sensor"]


@pytest.mark.slow
def test_a_users_asset_feeds_the_dataset_in_merged_definitions(folder, instance):
    folder.agent(ECHO, []).suite(MATCH)

    @dg.asset
    def tickets():
        folder.write("cases.jsonl", numbered_cases(4))

    mine = dg.Definitions(assets=[tickets], executor=dg.multiprocess_executor)
    merged = dg.Definitions.merge(mine, build_definitions(folder.open(), dataset_deps={"d": [tickets]}))
    instance.add_dynamic_partitions("s_evaluations", ["e"])
    assert (
        merged.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance, partition_key="e").success
    )
    assert folder.rows("SELECT passed FROM scorecards") == [(4,)]


def test_the_component_loads_from_defs_yaml(folder):
    folder.agent(ECHO, numbered_cases(1)).suite(MATCH)
    folder.write(
        "pyproject.toml", '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "their_project"'
    )
    for package in ("their_project", "their_project/defs"):
        folder.write(f"{package}/__init__.py", "")
    ours = "key_prefix: ml/evals, group_name: ml, owners: [team:ml], tags: {tier: gold}"
    attributes = f"attributes: {{project: ../../.., dataset_deps: {{d: [raw/tickets]}}, {ours}}}"
    folder.write("their_project/defs/evals/defs.yaml", f"type: everdict_dagster.EverdictComponent\n{attributes}")
    sys.path.insert(0, str(folder.path))
    specs = dg.load_from_defs_folder(path_within_project=folder.path / "their_project").resolve_all_asset_specs()
    [dataset] = [spec for spec in specs if spec.key.path == ["ml", "evals", "s", "dataset"]]
    assert (dataset.group_name, list(dataset.owners), dataset.tags["tier"]) == ("ml", ["team:ml"], "gold")
    assert [dep.asset_key.path for dep in dataset.deps] == [["raw", "tickets"]]


@pytest.mark.slow
def test_each_file_that_arrives_is_imported_and_judged_once(folder, instance):
    definitions = build_definitions(folder.suite(MATCH, watch={"path": "inbox", "map": {"output": "said"}}).open())
    settled = folder.write("inbox/Monday night.jsonl", [{"said": "a", "expected": "a"}])
    folder.write("inbox/still-writing.jsonl", "{")
    os.utime(folder.path / "inbox/still-writing.jsonl", (2**32, 2**32))
    os.utime(settled, (0, 0))
    first = tick(definitions, instance, "s_import_sensor")
    [request] = first.run_requests
    assert (
        shown(materialize(definitions, instance, request.partition_key, tags=request.tags))["s/scorecard"]["passed"]
        == 1
    )
    os.utime(settled, (1, 1))
    assert [tick(definitions, instance, "s_import_sensor", cursor).run_requests for cursor in (first.cursor, None)] == [
        [],
        [],
    ]
