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


def test_only_the_bound_models_inference_route_is_forwarded(folder, provider):
    body = """verdict([post(base + "/files", ask), post(base + "/chat/completions", ask | {"model": "dearer"}),
        post(base.rsplit("/", 2)[0] + "/v1/chat/completions", ask),
        post(base + "/chat/completions", ask | {"web_search_options": {}}), post(base + "/chat/completions", ask)])"""
    folder.configure(runtime="local").suite(relayed(START + POST + body)).imported(outputs(1))
    assert (folder.rows("SELECT detail FROM scores"), len(provider.calls)) == ([("[404,403,404,403,200]",)], 1)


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
