import json
import os

import docker
import pytest

from everdict_dagster.records.base.errors import StoppedError
from tests.support.provider import KEY, PASS, Status
from tests.support.relay import NODE, SCRIPTS, START, relayed
from tests.support.samples import ECHO, numbered_cases, outputs
from tests.support.services import containers_of

POST = """
import urllib.request, urllib.error
def post(url, body):
    try:
        return urllib.request.urlopen(url, json.dumps(body).encode()).status
    except urllib.error.HTTPError as refusal:
        return refusal.code
base = os.environ["OPENAI_BASE_URL"]
"""


@pytest.mark.parametrize("protocol", SCRIPTS)
def test_plain_sdk_code_works_with_no_network_and_no_key_inside(folder, provider, image, protocol):
    inspected = []

    def reply(call):
        inspected.extend(
            docker.from_env().api.inspect_container(found["Id"]) for found in containers_of(os.getpid())[:1]
        )
        return f"echo {call.text} {KEY}"

    provider.reply = reply
    card = (
        folder.configure(models=[provider.binding(protocol)])
        .suite(relayed(SCRIPTS[protocol], image=image))
        .imported(outputs(20))
    )
    assert dict(folder.rows("SELECT case_id, detail FROM scores")) == {
        f"c{n}": f"echo answer {n} [key]" for n in range(20)
    }
    assert (card.usage.judges.calls, card.usage.judges.usd) == (20, pytest.approx(0.04))
    assert all(KEY in str(call.headers) for call in provider.calls)
    assert {container["HostConfig"]["NetworkMode"] for container in inspected} == {"none"}
    assert KEY not in json.dumps(inspected)
    assert not containers_of(os.getpid())


def test_nodes_fetch_works(folder, provider, image):
    folder.suite(relayed(NODE, image=image, language="node")).imported(outputs(2))
    assert folder.rows("SELECT DISTINCT detail FROM scores") == [(PASS,)]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ('base + "/files", ask', "refused POST /v1/files"),
        ('base + "/chat/completions", ask | {"model": "dearer"}', "bound to mock-model"),
        ('base + "/responses", {"model": "dearer"}', "bound to mock-model"),
        ('base.rsplit("/", 2)[0] + "/v1/chat/completions", ask', "forwards only"),
        ('base + "/chat/completions", ask | {"web_search_options": {}}', "network: true"),
        ('base + "/responses", {"tools": [{"type": "web_search"}]}', "network: true"),
        ('base + "/responses", {"background": True}', "cannot meter"),
    ],
)
def test_a_judge_that_swallows_the_relays_refusal_gives_no_grade(folder, provider, request_, cause):
    body = f'verdict([post({request_}), post(base + "/chat/completions", ask)])'
    card = folder.configure(runtime="local").suite(relayed(START + POST + body)).imported(outputs(1))
    assert (card.verdict.undecided, len(provider.calls)) == (1, 1)
    assert cause in card.problems[0].detail


def test_responses_and_embeddings_are_relayed_and_metered(folder, provider):
    replies = {
        "/v1/responses": [
            {"type": "response.completed", "response": {"usage": {"input_tokens": 7, "output_tokens": 2}}}
        ],
        "/v1/embeddings": {"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 30}},
    }
    provider.reply = lambda call: replies[call.path]
    body = """verdict([post(base + "/responses", {"input": "Hi", "stream": True}),
        post(base + "/embeddings", {"input": "Hi", "model": "embedder"})])"""
    folder.configure(runtime="local", models=[provider.binding(params={"maxTokens": 9})])
    card = folder.suite(relayed(START + POST + body)).imported(outputs(1))
    assert [call.body for call in provider.calls] == [
        {"input": "Hi", "stream": True, "model": "mock-model", "max_output_tokens": 9},
        {"input": "Hi", "model": "embedder"},
    ]
    spend = card.usage.judges
    assert (card.verdict.passed, spend.input_tokens, spend.output_tokens, spend.unpriced_calls) == (1, 37, 2, 1)


def test_an_error_in_the_middle_of_a_stream_is_tried_again(folder, provider):
    replies = [[{"choices": [{"delta": {"content": "0"}}]}, {"error": {"message": "gone"}}], "whole"]
    provider.reply = lambda _: replies.pop(0)
    judge = relayed(START + POST + 'verdict(post(base + "/chat/completions", ask | {"stream": True}))')
    assert (folder.configure(runtime="local").suite(judge).imported(outputs(1)).verdict.passed, replies) == (1, [])


def test_a_judge_that_swallows_an_outage_gives_no_grade(folder, provider):
    provider.reply = Status(503, "down")
    judge = relayed(START + POST + 'post(base + "/chat/completions", ask); verdict("whatever")')
    card = folder.configure(runtime="local").suite(judge).imported(outputs(1))
    assert (card.verdict.undecided, "down" in card.problems[0].detail) == (1, True)


def test_a_judge_that_fails_among_others_is_retried_alone_and_not_charged_twice(folder, provider, image):
    judge = relayed(
        START + POST + 'post(base + "/chat/completions", ask); open("/tmp/mine", "x"); verdict("")', image=image
    )
    card = folder.suite(judge).imported(outputs(3))
    assert (card.verdict.passed, len(provider.calls), card.usage.judges.calls, card.usage.judges.reused) == (3, 3, 3, 0)


@pytest.mark.slow
def test_equal_requests_are_not_paid_for_again_though_the_traces_times_differ(folder, provider):
    judge = relayed(START + POST + 'verdict([post(base + "/chat/completions", ask) for _ in range(2)])')
    project = folder.configure(runtime="local").agent(ECHO, numbered_cases(5)).suite(judge).open()
    project.evaluate("s")
    spend = project.evaluate("s").usage.judges
    assert (len(provider.calls), spend.calls, spend.reused, spend.saved_usd) == (10, 0, 5, pytest.approx(0.02))


def test_the_budget_holds_within_one_run(folder, provider):
    judge = relayed(START + POST + 'verdict([post(base + "/chat/completions", ask) for _ in range(50)])')
    with pytest.raises(StoppedError):
        folder.configure(runtime="local").suite(judge, budget={"tokens": 3300}).imported(outputs(1))
    assert len(provider.calls) == 3
    assert folder.rows("SELECT calls, measured FROM judge_calls") == [(3, False)]
