"""Providers' ways of failing, and of seeming not to."""

import pytest

from everdict_dagster.providers.failures import wait_before_retry
from everdict_dagster.providers.transport import Response
from tests.support.provider import PASS, Ended, Status, anthropic_reply, openai_reply
from tests.support.samples import model_judge, outputs


def choice(**fields):
    reply = openai_reply(PASS, "stop")
    return reply | {"choices": [reply["choices"][0] | fields]}


def model_agent(folder, *tasks):
    folder.agent("", [{"task": task, "expected": "yes"} for task in tasks])
    return folder.configure(harnesses=[{"id": "agent", "kind": "model", "model": "m"}]).suite(model_judge())


@pytest.mark.parametrize(
    ("protocol", "reply", "cause", "billed"),
    [
        ("openai", {"error": {"code": 502, "message": "upstream is down"}}, "upstream is down", 0),
        ("openai", choice(error={"message": "it broke"}), "it broke", 6),
        ("openai", choice(finish_reason="error"), "`error`", 6),
        ("anthropic", {"type": "error", "error": {"message": "Overloaded"}}, "Overloaded", 0),
        ("anthropic", anthropic_reply(PASS, "") | {"stop_reason": "pause_turn"}, "pause_turn", 6),
        ("anthropic", anthropic_reply(PASS, "") | {"stop_reason": "schema_enforcement_failed"}, "schema_enf", 6),
    ],
)
def test_a_failure_inside_a_200_is_retried_and_never_an_answer(folder, provider, protocol, reply, cause, billed):
    provider.reply = reply
    card = folder.configure(models=[provider.binding(protocol)]).suite(model_judge()).imported(outputs(1))
    assert (card.verdict.undecided, len(provider.calls), card.usage.judges.calls) == (1, 6, billed)
    assert cause in card.problems[0].detail


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_an_agents_cut_off_replies_are_counted_with_the_remedy(folder, provider, protocol):
    replies = {"long": Ended("It is", "length"), "short": '"message":"The reply was cut off at the token limit."'}
    provider.reply = lambda call: replies.get(call.text, PASS)
    model_agent(folder.configure(models=[provider.binding(protocol)]), "long", "short")
    assert folder.json("eval", "s", "--name", "e")["cutOff"] == 1
    text = " ".join(folder.cli("eval", "s", "--name", "e").out.split())
    assert "In 1 of 2 runs the agent's reply was cut off" in text
    assert "maxTokens" in text


@pytest.mark.parametrize(
    ("task", "told", "dropped"),
    [
        ("The cat sat. " * 2000, {"usage": {"prompt_tokens": 3000, "completion_tokens": 1}}, True),
        (
            "猫" * 5000,
            {"usage": {"prompt_tokens": 4096, "completion_tokens": 1}, "system_fingerprint": "fp_ollama"},
            True,
        ),
        ("The cat sat. " * 2000, {"usage": {"prompt_tokens": 6000, "completion_tokens": 1}}, False),
        ("The cat sat. " * 2000, {"usage": None}, False),
        ("Rule: " + "=" * 50_000, {}, False),
    ],
    ids=["far fewer", "a full window", "whole", "no count", "few tokens by nature"],
)
def test_a_prompt_that_the_server_cut_gives_no_result(folder, provider, task, told, dropped):
    provider.reply = lambda call: choice() | ({"usage": None} if "response_format" in call.body else told)
    card = model_agent(folder, task).open().evaluate("s", name="e")
    assert (card.verdict.undecided, card.usage.harness.calls) == (dropped, 1)
    assert any("context window" in problem.detail for problem in card.problems) == dropped


@pytest.mark.parametrize("refuses", [False, True])
def test_the_token_limit_goes_under_both_names_unless_the_server_refuses(folder, provider, refuses):
    refusal = Status(400, "Unsupported parameter: 'max_tokens'")
    provider.reply = lambda call: refusal if refuses and "max_tokens" in call.body else PASS
    folder.configure(models=[provider.binding(params={"maxTokens": 9})]).suite(model_judge(), concurrency=1)
    assert folder.imported(outputs(2)).verdict.passed == 2
    assert [call.body.get("max_tokens") for call in provider.calls] == ([9, None, None] if refuses else [9, 9])
    assert all(call.body["max_completion_tokens"] == 9 and call.body["response_format"] for call in provider.calls)


def test_any_400_with_our_schema_is_tried_once_without_it(folder, provider):
    refusal = Status(400, "The compiled grammar is too large")
    provider.reply = lambda call: refusal if "output_config" in call.body else PASS
    folder.configure(models=[provider.binding("anthropic")]).suite(model_judge(), concurrency=1)
    assert (folder.imported(outputs(3)).verdict.passed, len(provider.calls)) == (3, 4)


def test_a_400_for_another_cause_does_not_end_the_use_of_schemas(folder, provider):
    provider.reply = lambda _: Status(400, "too long") if len(provider.calls) <= 2 else PASS
    assert folder.suite(model_judge(), concurrency=1).imported(outputs(2)).verdict.passed == 1
    assert ["response_format" in call.body for call in provider.calls] == [True, False, True]


@pytest.mark.parametrize(("status", "word", "calls"), [(503, "false", 1), (429, "false", 1), (424, "true", 2)])
def test_the_servers_word_on_retrying_is_obeyed(folder, provider, status, word, calls):
    provider.reply = lambda _: Status(status, headers={"x-should-retry": word}) if len(provider.calls) == 1 else PASS
    folder.suite(model_judge()).imported(outputs(1))
    assert len(provider.calls) == calls


def test_a_quota_with_no_retry_after_is_waited_out_for_a_minute(monkeypatch):
    monkeypatch.setattr("random.uniform", min)
    waits = [wait_before_retry(Response(429, "Quota exceeded"), attempt) for attempt in range(1, 30)]
    assert 60 < sum(waits[: waits.index(None)]) < 120
