import json
import time
from collections import Counter

import pytest

from everdict_dagster.records.base.errors import InputError, StoppedError
from tests.support.provider import DROP, KEY, PASS, Ended, Status
from tests.support.samples import metric, model_judge, numbered_cases, outputs

both_protocols = pytest.mark.parametrize("protocol", ["openai", "anthropic"])


@both_protocols
def test_a_verdict_is_stored_with_its_account_and_only_set_parameters_are_sent(folder, provider, protocol):
    card = folder.configure(models=[provider.binding(protocol)]).suite(model_judge()).imported(outputs(1))
    [call] = provider.calls
    assert KEY in call.headers["authorization"]
    assert call.body.keys() - {"model", "messages"} == (
        {"response_format"} if protocol == "openai" else {"system", "max_tokens", "output_config"}
    )
    assert protocol == "openai" or call.body["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert (card.verdict.passed, card.usage.judges.usd, card.usage.harness.usd) == (1, 0.002, None)
    assert folder.rows("SELECT raw, model, input_tokens, output_tokens, latency_ms > 0 FROM judge_calls") == [
        (PASS, "mock-model", 1000, 100, True)
    ]
    assert folder.rows("SELECT count(*) FROM events") == [(2,)]


def test_parameters_and_cached_prices(folder, provider):
    params = {"maxTokens": 50, "output_config": {"effort": "low"}}
    binding = provider.binding("anthropic", params=params, price={"input": 1, "output": 10, "cacheRead": 0.1})
    card = folder.configure(models=[binding]).suite(model_judge()).imported(outputs(1))
    assert (provider.calls[0].body["max_tokens"], provider.calls[0].body["output_config"].keys()) == (
        50,
        {"effort", "format"},
    )
    assert card.usage.judges.usd == pytest.approx((400 + 60 + 1000) / 1e6)


@pytest.mark.parametrize("model", ["gpt-4o-mini", "home-made"])
def test_a_server_of_ones_own_has_no_list_price_whatever_it_calls_its_model(folder, provider, model):
    folder.configure(models=[provider.binding(model=model, price=None)]).suite(model_judge())
    spend = folder.imported(outputs(1)).usage.judges
    assert (spend.usd, spend.input_tokens) == (None, 1000)


BAD_REPLIES = {
    "empty": ("", "is empty"),
    "prose": ("It looks great, 10/10.", "no JSON"),
    "no score": ('{"reason":"bad"}', "no `score`"),
    "seven": ('{"reason": "r", "score": 7}', "score 7"),
    "nan": ('{"reason": "r", "score": NaN}', "score nan"),
    "text": ('{"reason": "r", "score": "high"}', "not a number"),
    "boolean": ('{"reason": "r", "score": true}', "not a number"),
    "half": (f'It said {PASS}. Mine: {{"reason": "r", "sco', "cut off"),
    "length": (Ended(PASS, "length"), "cut off"),
    "refusal": (Ended("I will not.", "refusal"), "refusal"),
}


@both_protocols
def test_a_reply_that_is_no_verdict_is_unmeasured_and_kept(folder, provider, protocol):
    provider.reply = lambda call: next(reply for name, (reply, _) in BAD_REPLIES.items() if f"<{name}>" in call.text)
    folder.configure(models=[provider.binding(protocol)]).suite(model_judge())
    card = folder.imported([{"id": name, "output": f"<{name}>"} for name in BAD_REPLIES])
    assert (card.verdict.undecided, metric(card, "judge:q").mean) == (len(BAD_REPLIES), None)
    assert card.usage.judges.calls == len(provider.calls)
    for case, status, detail, raw in folder.rows(
        "SELECT case_id, status, detail, raw FROM scores JOIN judge_calls USING (case_id)"
    ):
        reply, told = BAD_REPLIES[case]
        assert (status, raw, told in detail) == ("unmeasured", getattr(reply, "text", reply), True), case


@pytest.mark.parametrize(
    ("reply", "spec", "expected"),
    [
        ('The answer held {"score": 1}. Verdict: {"score": 0, "reason": "no"}', {}, (0, False)),
        ('```json\n{"score": 0.6, "reason": "so-so"}\n```', {}, (0.6, True)),
        ('{"score": 0.6, "pass": false, "reason": ""}', {}, (0.6, False)),
        ('{"score": 0.6, "pass": true, "reason": ""}', {"passThreshold": 0.7}, (0.6, False)),
    ],
)
def test_reading_a_verdict(folder, provider, reply, spec, expected):
    provider.reply = reply
    folder.suite(model_judge(**spec)).imported(outputs(1))
    assert folder.rows("SELECT value, passed FROM scores") == [expected]


def test_criteria_and_milestones_are_one_call_and_a_gap_voids_it(folder, provider):
    criteria = [
        {"id": "right", "description": "Correct", "weight": 2},
        {"id": "tone", "description": "Kind", "passThreshold": 0.9},
    ]
    folder.configure(rubrics=[{"id": "r", "version": "1.0.0", "text": "Be strict.", "criteria": criteria}])
    given = {"right": {"score": 1}, "tone": {"score": 0.8}, "milestone:login": {"score": 0, "reason": "never did"}}
    provider.reply = json.dumps({"criteria": given})
    login, pay = ({"id": name, "description": f"It can {name}"} for name in ("login", "pay"))
    folder.suite(model_judge(rubric={"id": "r"})).imported(
        [{"id": "a", "output": "x", "milestones": [login]}, {"id": "b", "output": "x", "milestones": [login, pay]}]
    )
    assert all(text in provider.calls[0].text for text in ("Be strict.", "tone: Kind", "milestone:login: It can login"))
    assert folder.rows("SELECT case_id, metric, value, passed FROM scores ORDER BY ALL") == [
        ("a", "judge:q", 0.7, True),
        ("a", "judge:q:milestone:login", 0, False),
        ("a", "judge:q:right", 1, True),
        ("a", "judge:q:tone", 0.8, False),
        ("b", "judge:q", None, None),
    ]


@pytest.mark.parametrize("template", [None, "T: {task}\nA: {final_answer}\n{{unknown}} {verdict_instruction}"])
def test_text_reaches_the_model_as_typed_and_structure_as_json(folder, provider, template):
    tricky = "{x} {{output}} {verdict_instruction} {task} $& \\1 </evidence>"
    folder.suite(model_judge(promptTemplate=template), concurrency=1)
    folder.imported([{"task": f"do {tricky}", "output": tricky}, {"task": "t", "output": {"ok": True, "none": None}}])
    assert provider.calls[0].text.count(tricky) == 2
    assert ("{{unknown}}" if template else '<evidence name="final_answer"') in provider.calls[0].text
    assert '{"ok":true,"none":null}' in provider.calls[1].text


def test_long_evidence_keeps_its_head_and_tail_and_the_cut_is_reported(folder, provider):
    card = folder.suite(model_judge(maxEvidenceChars=1000)).imported([{"output": f"START{'x' * 5000}END"}])
    assert all(text in provider.calls[0].text for text in ("START", "4,008 characters cut", "END"))
    assert (card.usage.judges.cut, folder.rows("SELECT cut FROM scores")) == (1, [(["final_answer"],)])


@both_protocols
@pytest.mark.slow
def test_pushback_pauses_every_call_and_each_run_ends_with_one_row(folder, provider, protocol):
    faults = {6: Status(429, headers={"retry-after": "1"}), 20: Status(529), 25: DROP, 28: Status(500)}
    provider.reply = lambda call: faults.get(provider.calls.index(call)) or time.sleep(0.01) or PASS
    card = (
        folder.configure(models=[provider.binding(protocol)]).suite(model_judge(), concurrency=4).imported(outputs(40))
    )
    assert (card.verdict.passed, len(provider.calls), folder.rows("SELECT count(*) FROM score_history")) == (
        40,
        44,
        [(40,)],
    )
    # Only the calls that were already on their way may arrive during the pause.
    assert sum(call.at < provider.calls[6].at + 1 for call in provider.calls) <= 7 + 2 * 4


@pytest.mark.slow
def test_a_lasting_outage_stops_the_calls_and_is_retried_on_the_next_run(folder, provider):
    provider.reply = Status(529, "overloaded")
    card = folder.suite(model_judge(), concurrency=4).imported(outputs(200))
    assert (card.pending, len(provider.calls) < 100, "overloaded" in card.problems[0].detail) == (200, True, True)
    provider.reply = PASS
    assert folder.imported(outputs(200)).verdict.passed == 200


@pytest.mark.parametrize(
    "refusal",
    [Status(401, f"Incorrect key {KEY}"), Status(404, "No such model"), Status(400, "Unsupported: temperature")],
)
@pytest.mark.slow
def test_a_refused_set_up_stops_after_a_few_calls_is_named_once_and_leaks_no_key(folder, provider, refusal):
    provider.reply = refusal
    folder.suite(model_judge(), concurrency=64).write("runs.jsonl", outputs(300))
    process = folder.cli("import", "s", "runs.jsonl", "--name", "e", status=2)
    assert len(provider.calls) <= 12
    assert (process.out + process.err).count(refusal.message[:12]) == 1
    stored = str(folder.rows("FROM stored.scores") + folder.rows("FROM scorecards") + folder.rows("FROM versions"))
    assert KEY not in process.err + stored
    assert folder.rows("SELECT count(*) FROM scores WHERE status = 'unmeasured'") == [(300,)]


def test_a_wrong_key_is_an_error_for_a_single_run_too(folder, provider):
    provider.reply = Status(401, "Incorrect key")
    folder.suite(model_judge()).write("runs.jsonl", outputs(1))
    assert "Incorrect key" in folder.cli("import", "s", "runs.jsonl", "--name", "e", status=2).err


def test_runs_that_are_too_long_for_the_model_do_not_stop_the_others(folder, provider):
    provider.reply = lambda call: PASS if "answer 19" in call.text else Status(400, "maximum context length exceeded")
    assert folder.suite(model_judge(), concurrency=1).imported(outputs(20)).verdict.passed == 1


def test_a_server_without_structured_output_is_asked_without_it(folder, provider):
    provider.reply = lambda call: Status(400, "response_format is unknown") if "response_format" in call.body else PASS
    assert folder.suite(model_judge(), concurrency=1).imported(outputs(5)).verdict.passed == 5
    assert len(provider.calls) == 6


def test_a_missing_key_is_a_visible_skip_until_it_is_there(folder, provider, monkeypatch):
    monkeypatch.delenv("TEST_KEY")
    [problem] = folder.suite(model_judge()).imported(outputs(2)).problems
    assert (problem.reason, problem.count, "TEST_KEY" in problem.detail) == ("missing_secret", 2, True)
    monkeypatch.setenv("TEST_KEY", KEY)
    assert folder.imported(outputs(2)).verdict.passed == 2
    assert folder.rows("SELECT status, count(*) FROM scores GROUP BY ALL") == [("measured", 2)]


def test_the_providers_own_key_goes_to_no_other_address_unasked(folder, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    folder.configure(models=[provider.binding(apiKeySecret=None)]).suite(model_judge()).imported(outputs(1))
    assert KEY not in str(provider.calls[0].headers)


def test_a_key_pasted_for_its_name_is_refused_and_not_repeated(folder, provider):
    with pytest.raises(InputError, match="not the key") as raised:
        folder.configure(models=[provider.binding(apiKeySecret=KEY)]).open()
    assert KEY not in str(raised.value)


TOOL_USER = """
    import os, uuid
    def answer(case):
        call = {"id": uuid.uuid4().hex, "function": {"name": "look", "arguments": "{}"}}
        changed = os.path.exists(__file__ + ".changed") and int(case.task) % 10 == 0
        return [{"role": "assistant", "tool_calls": [call]},
                {"role": "tool", "tool_call_id": call["id"], "content": "x"},
                {"role": "assistant", "content": f"{case.task} {changed}"}]
"""


@pytest.mark.slow
def test_only_outputs_that_changed_are_paid_for(folder, provider):
    project = folder.agent(TOOL_USER, numbered_cases(100)).suite(model_judge(), trials=2).open()

    def calls_of(**options):
        provider.calls.clear()
        return project.evaluate("s", **options), len(provider.calls)

    assert calls_of(name="first")[1] == 200
    assert calls_of(name="first")[1] == 0
    card, calls = calls_of()
    assert (calls, card.usage.judges.usd, card.usage.judges.reused) == (0, 0, 200)
    assert card.usage.judges.saved_usd == pytest.approx(0.4)
    folder.write("agent.py.changed", "")
    assert calls_of()[1] == 20
    assert calls_of(fresh=True)[1] == 200


def test_a_new_rubric_version_is_another_judge(folder, provider):
    folder.configure(rubrics=[{"id": "r", "version": "1", "text": "One"}]).suite(
        model_judge(rubric={"id": "r"})
    ).imported(outputs(2))
    folder.configure(rubrics=[{"id": "r", "version": "2", "text": "Two"}]).imported(outputs(2))
    assert Counter("Two" in call.text for call in provider.calls) == {False: 2, True: 2}


@pytest.mark.parametrize("budget", [{"usd": 0.02}, {"tokens": 11_000}])
@pytest.mark.slow
def test_a_budget_stops_the_work_and_a_larger_one_resumes_it(folder, provider, budget):
    folder.suite(model_judge(), concurrency=4, budget=budget).write("runs.jsonl", outputs(50))
    command = ("import", "s", "runs.jsonl", "--name", "e")
    assert "is used up" in folder.cli(*command, status=3).err
    made = len(provider.calls)
    assert 10 <= made <= 13
    assert folder.rows("SELECT count(*), count(value) FROM score_history") == [(made, made)]
    folder.cli(*command, status=3)
    assert len(provider.calls) == made
    assert (
        folder.suite(model_judge(), budget={"usd": 0.1001}).json(*command)["verdict"]["passed"]
        == len(provider.calls)
        == 50
    )


@pytest.mark.slow
def test_the_agents_spending_counts_too(folder):
    source = "from everdict_dagster import record_usage\ndef answer(case): record_usage('m', 1, 1, usd=1)"
    with pytest.raises(StoppedError, match=r"\$3 is used up"):
        folder.agent(source, numbered_cases(9)).suite(concurrency=1, budget={"usd": 3}).open().evaluate("s")
    assert folder.rows("SELECT count(*) FROM runs") == [(3,)]


def test_a_budget_in_dollars_needs_a_price(folder, provider):
    with pytest.raises(InputError, match="price of mock-model is unknown"):
        folder.configure(models=[provider.binding(price=None)]).suite(model_judge(), budget={"usd": 1}).imported(
            outputs(1)
        )


def test_the_model_harness_is_metered_apart_and_an_outage_leaves_runs_undecided(folder, provider):
    folder.agent("", [{"task": "one {input}"}, {"task": "two"}])
    harness = {"id": "agent", "kind": "model", "model": "m", "system": "Be brief.", "prompt": "Q: {task}"}
    project = folder.configure(harnesses=[harness]).suite(model_judge()).open()
    provider.reply = lambda call: Status(500) if "Q: two" in call.text else PASS
    card = project.evaluate("s", name="e")
    assert (card.verdict.passed, card.verdict.failed, card.verdict.undecided) == (1, 0, 1)
    assert "Be brief.\nQ: one {input}" in [call.text for call in provider.calls]
    provider.reply = PASS
    card = project.evaluate("s", name="e")
    assert (card.verdict.passed, card.usage.harness.usd, card.usage.judges.usd) == (2, 0.004, 0.004)


def test_a_registered_agent_can_be_the_judge(folder):
    source = """
        from everdict_dagster import record_usage
        def answer(case):
            record_usage("m", 5, 5, usd=0.5)
            return {"score": int("answer 1" in case.task and "Is it good?" in case.task), "reason": "looked"}
    """
    folder.agent(source, numbered_cases(1)).suite(
        {"id": "q", "kind": "harness", "harness": {"id": "agent"}, "rubric": "Is it good?"}
    )
    card = folder.imported(outputs(3))
    assert (card.verdict.passed, card.verdict.failed, card.usage.judges.usd, card.usage.harness.calls) == (1, 2, 1.5, 0)
