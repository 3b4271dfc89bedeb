import urllib.error

import anthropic
import botocore.exceptions
import httpx2
import openai
import pytest
import requests

from everdict_dagster import OutageError
from everdict_dagster.harnesses.outages import Outage, outage_behind

REQUEST = httpx2.Request("POST", "http://127.0.0.1/")


def refusal(status, sdk=openai, body=None, **headers):
    return sdk.APIStatusError("no", response=httpx2.Response(status, headers=headers, request=REQUEST), body=body)


def chained(outer, **links):
    for name, inner in links.items():
        setattr(outer, f"__{name}__", inner)
    return outer


@pytest.mark.parametrize(
    "failure",
    [
        refusal(429),
        refusal(529, anthropic),
        refusal(200, anthropic, {"error": {"type": "overloaded_error"}}),
        openai.APITimeoutError(REQUEST),
        httpx2.RemoteProtocolError("closed"),
        requests.ConnectionError(),
        urllib.error.HTTPError("", 503, "", {}, None),
        chained(urllib.error.URLError("refused"), context=ConnectionRefusedError()),
        botocore.exceptions.ClientError({"Error": {"Code": "ThrottlingException"}}, "Converse"),
        chained(RuntimeError(), cause=chained(ValueError(), context=refusal(500))),
        ExceptionGroup("", [refusal(500), ExceptionGroup("", [OutageError()])]),
    ],
)
def test_an_outage_is_found_however_it_is_raised(failure):
    assert outage_behind(failure) == Outage()


@pytest.mark.parametrize(
    "failure",
    [
        refusal(400),
        chained(refusal(404), context=refusal(429)),
        chained(KeyError("a bug in the handler"), context=refusal(429)),
        ExceptionGroup("", [refusal(500), KeyError()]),
        ValueError("Error code: 429"),
        TimeoutError(),
        BrokenPipeError(),
    ],
)
def test_the_agents_own_failure_is_none(failure):
    assert outage_behind(failure) is None


def test_the_wait_that_was_asked_for_is_kept():
    assert outage_behind(chained(RuntimeError(), cause=refusal(429, **{"Retry-After": "7"}))) == Outage(7)
