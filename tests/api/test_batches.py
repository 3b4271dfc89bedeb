"""Judging through the providers' batch endpoints."""

import dagster as dg
import pytest

from everdict_dagster.dagster_defs.definitions import build_definitions
from everdict_dagster.operations.evaluation import batch_status
from everdict_dagster.providers.batches import BatchApi, OpenAIBatches
from everdict_dagster.records.base.errors import InputError, SetupError, StoppedError
from tests.support.batch_provider import CANCELLED, EXPIRED, JUDGE, MISSING, SPEND, rows, to_backfill
from tests.support.dagster_runs import Daemon, backfill, materialize, shown, tick
from tests.support.provider import PASS, Status

pytestmark = pytest.mark.slow

FAIL = '{"reason": "no", "score": 0, "pass": false}'
BATCHED = JUDGE | {"batch": True}
AGENT = "def answer(case):\n    return case.task\n"
both = pytest.mark.parametrize("kind", ["openai", "anthropic"])


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(batch_status, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(batch_status, "SETTLING_SECONDS", 0.02)


def by_output(replies):
    return lambda call: next((reply for word, reply in replies.items() if word in str(call.body)), PASS)


def scores(folder):
    return folder.rows("SELECT value, retryable FROM scores WHERE metric = 'judge:j' ORDER BY case_id")


def interrupted(folder, monkeypatch, owner, method, **options):
    async def interrupt(*_):
        raise StoppedError("Interrupted.")

    with monkeypatch.context() as patched:
        patched.setattr(owner, method, interrupt)
        with pytest.raises(StoppedError, match="Interrupted"):
            folder.open().rejudge("s", batch=True, **options)


@pytest.mark.parametrize("binding", [{"kind": "openai", "api": "responses"}, {"kind": "anthropic"}])
def test_equal_prompts_are_sent_once_at_half_the_price_and_reused(folder, batch_provider, binding):
    to_backfill(folder, batch_provider, binding["kind"], "a", "wrong-1", "a", api=binding.get("api", "chat"))
    batch_provider.reply = by_output({"wrong-1": FAIL})
    dry = folder.json("rejudge", "s", "--dry-run", "--batch")
    assert dry["estimatedUsd"] == dry["estimatedBatchUsd"] == dry["estimatedDirectUsd"] / 2 > 0
    assert "In batches (--batch)" in folder.cli("rejudge", "s", "--dry-run").out
    folder.cli("rejudge", "s", "--batch")
    assert [value for value, _ in scores(folder)] == [1, 0, 1]
    assert folder.imported(rows("a"), "later").verdict.passed == 1
    assert (batch_provider.sizes, batch_provider.calls, folder.rows(SPEND)) == ([2], [], [(2, 0.002)])


def test_a_batch_judge_reuses_ordinary_replies_and_splits_the_rest(folder, batch_provider, monkeypatch):
    folder.suite(JUDGE).imported(rows("a"), "first")
    monkeypatch.setattr(OpenAIBatches, "most_requests", 2)
    assert folder.suite(BATCHED).imported(rows(*"abcd")).verdict.passed == 4
    monkeypatch.setattr(OpenAIBatches, "most_bytes", 100)
    assert folder.imported(rows(*"xy"), "large").verdict.passed == 2
    assert (batch_provider.sizes, len(batch_provider.calls)) == ([2, 1, 1, 1], 1)


@both
def test_requests_without_a_verdict_are_unmeasured_and_tried_by_the_next_run(folder, batch_provider, kind):
    replies = {"x-1": EXPIRED, "x-2": CANCELLED, "x-3": MISSING, "x-4": Status(500, "Oops."), "x-5": "Mumble."}
    to_backfill(folder, batch_provider, kind, "fine", *replies, "x-1")
    batch_provider.reply, batch_provider.ending = by_output(replies), "expired"
    folder.open().rejudge("s", batch=True)
    assert scores(folder)[1:] == [(None, True)] * 6
    batch_provider.reply = by_output({"x-5": "Mumble."})
    for _ in range(2):
        folder.open().rejudge("s", batch=True)
    assert [value for value, _ in scores(folder)] == [1, 1, 1, 1, 1, None, 1]
    assert (batch_provider.sizes, folder.rows(SPEND)) == ([6, 5], [(7, 0.007)])


def test_a_failed_batch_and_a_server_without_batches_say_why(folder, batch_provider):
    to_backfill(folder, batch_provider, "openai", "a")
    batch_provider.ending = "failed"
    folder.open().rejudge("s", batch=True)
    assert "The queue is full." in folder.rows("SELECT detail FROM scores")[0][0]
    batch_provider.refuses = Status(404)
    assert "no batch endpoint" in folder.cli("rejudge", "s", "--batch", status=2).err
    assert scores(folder) == [(None, True)]
    assert folder.open().rejudge("s").scorecards[0].verdict.passed == 1


@both
def test_a_creation_whose_outcome_is_unknown_is_looked_for(folder, batch_provider, kind, monkeypatch):
    to_backfill(folder, batch_provider, kind, "a")
    batch_provider.before_creating = lambda: Status(500, "Oops.")
    folder.open().rejudge("s", batch=True)
    assert (scores(folder), batch_provider.sizes) == ([(None, True)], [])
    interrupted(folder, monkeypatch, BatchApi, "create")
    batch_provider.before_creating, batch_provider.after_creating = lambda: None, lambda: Status(504)
    assert folder.open().rejudge("s", batch=True).scorecards[0].verdict.passed == 1
    assert batch_provider.sizes == [1]


def test_a_batch_that_cannot_be_seen_is_not_paid_for_again_unasked(folder, batch_provider, monkeypatch):
    to_backfill(folder, batch_provider, "anthropic", "a")
    interrupted(folder, monkeypatch, BatchApi, "has_ended")
    [work] = folder.open().rejudge("s", dry_run=True).judges
    assert (work.submitted, work.calls) == (1, 0)
    batch_provider.refuses = Status(404)
    with pytest.raises(SetupError, match="not sent again"):
        folder.open().rejudge("s")
    folder.open().rejudge("s", fresh=True)
    assert (scores(folder), batch_provider.calls) == ([(None, True)], [])
    assert folder.open().rejudge("s").scorecards[0].verdict.passed == 1


def test_a_batch_is_collected_in_parts_and_by_another_version(folder, batch_provider, monkeypatch):
    folder.suite().imported(rows("a", "z"), "first")
    to_backfill(folder, batch_provider, "openai", "a", "b")
    interrupted(folder, monkeypatch, BatchApi, "has_ended")
    folder.open().rejudge("s", evaluations=["e"])
    folder.suite(JUDGE | {"version": "2.0.0", "passThreshold": 0.9})
    assert [one.verdict.passed for one in folder.open().rejudge("s").scorecards] == [2, 2]
    assert (batch_provider.sizes, batch_provider.calls, folder.rows(SPEND)) == ([3], [], [(3, 0.003)])


@pytest.mark.parametrize("is_backfill", [True, False])
def test_a_budget_is_kept_by_estimates(folder, batch_provider, is_backfill, monkeypatch):
    to_backfill(folder, batch_provider, "openai", *map(str, range(30))).suite(JUDGE, budget={"usd": 0.0095})
    budget = 0.0095 if is_backfill else None
    interrupted(folder, monkeypatch, BatchApi, "has_ended", budget_usd=budget)
    with pytest.raises(StoppedError, match="is used up"):
        folder.open().rejudge("s", batch=True, budget_usd=budget)
    assert folder.rows(SPEND) == [(10, 0.01)]
    assert len(batch_provider.sizes) == 2


def test_stopping_early_is_refused_and_a_try_asks_at_once(folder, batch_provider):
    folder.agent(AGENT, [{"id": "a", "task": "a"}]).suite(BATCHED)
    with pytest.raises(InputError, match="Stopping early"):
        folder.open().evaluate("s", stop_early=True)
    assert folder.open().evaluate("s").verdict.passed == 1
    folder.cli("judge", "try", "j", "--suite", "s")
    assert (batch_provider.sizes, len(batch_provider.calls)) == ([1], 1)


def collect(definitions, instance):
    job = definitions.resolve_job_def("s_rejudge")
    return [
        job.execute_in_process(request.run_config, instance, tags=request.tags)
        for request in tick(definitions, instance, "s_batch_sensor").run_requests
    ]


def test_in_dagster_a_run_submits_and_a_sensor_finishes_with_the_added_trials(folder, batch_provider, instance):
    folder.agent(AGENT, [{"id": word, "task": word} for word in "abc"]).suite(BATCHED, gate={"maxTrials": 2})
    definitions, daemon, key = build_definitions(folder.open()), Daemon(instance), "agent@1.0.0"
    batch_provider.holds = True
    submitted = materialize(definitions, instance, key)
    assert set(shown(submitted)) == {"s/dataset", "s/runs", "s/traces"}
    assert (collect(definitions, instance), folder.rows("FROM scorecards")) == ([], [])
    assert daemon.settle(definitions)[key] in ((None, None), (None, "SKIPPED"))
    for _ in range(3):
        batch_provider.holds = False
        batch_provider.shown(batch_provider.batches[-1])
        batch_provider.holds = True
        if not collect(definitions, instance):
            break
    assert daemon.settle(definitions)[key][0] == "MATERIALIZED"
    assert folder.rows("SELECT runs, passed FROM scorecards") == [(6, 6)]
    assert (batch_provider.sizes, batch_provider.calls, collect(definitions, instance)) == ([3, 3], [], [])


def test_in_dagster_a_backfill_is_collected_by_one_run_and_failures_are_not_sent_again(
    folder, batch_provider, instance
):
    folder.suite().imported(rows("a", "x-1"), "first")
    to_backfill(folder, batch_provider, "anthropic", "a", "b").suite(BATCHED)
    definitions = build_definitions(folder.open())
    instance.add_dynamic_partitions("s_evaluations", ["first", "e"])
    batch_provider.holds, batch_provider.reply = True, by_output({"x-1": EXPIRED})
    assert shown(backfill(definitions, instance)) == {}
    batch_provider.holds = False
    [run] = collect(definitions, instance)
    assert dg.AssetKey(["s", "scorecard"]) in {one.asset_key for one in run.get_asset_materialization_events()}
    assert [one.verdict.passed for one in folder.open().evaluations("s")] == [1, 2]
    assert (batch_provider.sizes, collect(definitions, instance)) == ([3], [])


def test_what_a_rescored_baseline_lacks_blocks_and_is_tried_again(folder, batch_provider):
    folder.suite(BATCHED, gate={}).imported(rows("a", "x-1", "x-2"), "a")
    folder.imported(rows(*"def"), "b")
    folder.suite(BATCHED | {"version": "2.0.0", "rubric": "New?"}, gate={})
    assert folder.open().rejudge("s", evaluations=["b"], dry_run=True).judges[0].calls == 6
    batch_provider.reply = by_output({"x-1": EXPIRED, "x-2": EXPIRED})
    gate = folder.imported(rows(*"def"), "b").gate
    assert gate.decision == "blocked_missing"
    assert "2 of 3 cases are unmeasured in the baseline 'a'" in gate.reasons[0]
    assert "Filled in 0 scores, and refreshed 2 scorecards. Still unmeasured: 2." in folder.cli("rejudge", "s").out
    batch_provider.reply = PASS
    assert folder.imported(rows(*"def"), "b").gate.decision == "pass"
    assert batch_provider.sizes == [3, 3, 3, 3, 2, 2]


def test_a_batch_of_an_edited_judge_is_mentioned_until_it_is_collected(folder, batch_provider, monkeypatch, caplog):
    to_backfill(folder, batch_provider, "openai", "a")
    interrupted(folder, monkeypatch, BatchApi, "has_ended")
    folder.suite(JUDGE | {"version": "2.0.0", "rubric": "New?"}).open().rejudge("s")
    [told] = [line for line in caplog.messages if "uncollected" in line]
    folder.cli(*told.split("`")[1].split()[1:])
    caplog.clear()
    folder.open().rejudge("s")
    assert ("uncollected" in caplog.text, batch_provider.sizes, folder.rows(SPEND)) == (False, [1], [(2, 0.003)])


def test_in_dagster_an_evaluation_is_finished_by_a_draft_that_was_edited_meanwhile(folder, batch_provider, instance):
    draft = BATCHED | {"version": None}
    folder.agent(AGENT, [{"id": "a", "task": "a"}]).suite(draft)
    batch_provider.holds = True
    materialize(build_definitions(folder.open()), instance, "agent@1.0.0")
    batch_provider.holds = False
    definitions = build_definitions(folder.suite(draft | {"rubric": "New?"}).open())
    for _ in range(3):
        collect(definitions, instance)
    assert ([one.status for one in folder.open().evaluations("s")], batch_provider.sizes) == (["complete"], [1, 1])


def test_scores_that_both_sides_lack_block_where_no_judge_gives_verdicts(folder, batch_provider):
    batch_provider.reply = lambda call: EXPIRED if "x-1" in call.text else '{"reason": "r", "score": 4}'
    folder.suite(BATCHED | {"scale": [1, 5]}).imported(rows("a", "x-1"), "a")
    gate = folder.imported(rows("b", "x-1"), "b", baseline="a").gate
    assert (gate.decision, "1 of 2 cases are unmeasured in the baseline" in gate.reasons[0]) == (
        "blocked_missing",
        True,
    )
