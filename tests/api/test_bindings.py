"""`.env`, and a binding's `api`, `headers`, `query` and `${VAR}`."""

import os
import re
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml
from openai.types.responses import Response

from everdict_dagster import build_definitions
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.dagster_runs import materialize
from tests.support.folder import ROOT, Folder
from tests.support.provider import KEY, PASS, Status

JUDGE = {"id": "j", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it right?"}
ROWS = [{"id": "a", "task": "2+2", "output": "4"}]
PICTURE = "data:image/png;base64,iVBORw0KGgo="


@pytest.fixture(autouse=True)
def own_environment():
    before = dict(os.environ)
    yield
    os.environ.clear()
    os.environ.update(before)


def responses_reply(text, **fields):
    message = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
    output = [
        {"type": "reasoning", "id": "rs", "summary": []},
        {**message, "phase": "commentary", "content": [{"type": "output_text", "text": "Hm.", "annotations": []}]},
        {**message, "content": [{"type": "output_text", "text": text, "annotations": []}]},
    ]
    reply = {"id": "r", "object": "response", "created_at": 1, "model": "mock-model", "status": "completed"}
    reply |= {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": [], **fields}
    Response.model_validate(reply)
    return reply | {"usage": {"input_tokens": 1000, "output_tokens": 100}}


def model_as_agent(folder, cases):
    folder.write("cases.jsonl", cases)
    harness = {"id": "agent", "kind": "model", "model": {"ref": "m"}, "system": "Be brief."}
    folder.configure(datasets=[{"id": "d", "path": "cases.jsonl"}], harnesses=[harness])
    return folder.suite({"id": "match", "kind": "builtin", "grader": "answer-match"})


def test_a_judge_asks_by_the_responses_api(folder, provider):
    params = {"maxTokens": 50, "reasoning_effort": "low", "text": {"verbosity": "low"}}
    folder.configure(models=[provider.binding(api="responses", params=params)]).suite(JUDGE)
    provider.reply = responses_reply(PASS)
    card = folder.imported(ROWS)
    assert (card.verdict.passed, card.usage.judges.usd) == (1, pytest.approx(0.002))
    [call] = provider.calls
    assert call.path == "/v1/responses"
    assert call.body.keys() == {"model", "input", "store", "text", "max_output_tokens", "reasoning"}
    assert (call.body["max_output_tokens"], call.body["store"]) == (50, False)
    assert (call.body["text"]["verbosity"], call.body["text"]["format"]["type"]) == ("low", "json_schema")


def test_the_responses_api_gets_images_and_tool_calls_in_its_own_form(folder, provider):
    call = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    earlier = [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": PICTURE, "detail": "low"}}]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "4"},
        {"role": "assistant", "content": [{"type": "text", "text": "Seen."}]},
    ]
    folder.configure(models=[provider.binding(api="responses")])
    model_as_agent(folder, [{"id": "a", "task": "2+2", "expected": "4", "messages": earlier, "images": [PICTURE]}])
    provider.reply = responses_reply("4", status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    card = folder.open().evaluate("s")
    assert (card.verdict.passed, card.cut_off) == (1, 1)
    image = {"type": "input_image", "image_url": PICTURE}
    assert provider.calls[0].body["input"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [image | {"detail": "low"}]},
        {"type": "function_call", "call_id": "c1", "name": "add", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "4"},
        {"role": "assistant", "content": "Seen."},
        {"role": "user", "content": [{"type": "input_text", "text": "2+2"}, image | {"detail": "auto"}]},
    ]


def test_a_cancelled_response_is_no_verdict(folder, provider):
    folder.configure(models=[provider.binding(api="responses")]).suite(JUDGE)
    provider.reply = responses_reply(PASS, status="cancelled")
    assert folder.imported(ROWS).verdict.undecided == 1


def test_secrets_of_the_env_file_are_sent_and_never_stored(folder, provider):
    binding = provider.binding(
        baseUrl="${WHERE}",
        headers={"Api-Key": {"secretRef": "PLAIN_ONE"}, "x-team": "team ${TEAM}"},
        query={"api-version": "a&b", "code": {"secretRef": "PLAIN_TWO"}},
    )
    del binding["apiKeySecret"]
    folder.configure(models=[binding]).suite(JUDGE)
    url = provider.binding()["baseUrl"]
    folder.write(".env", f"WHERE={url}\nPLAIN_ONE=first-hidden\nexport PLAIN_TWO='second-hidden'\nTEAM=file\n")
    os.environ["TEAM"] = "real"
    provider.reply = '{"reason": "first-hidden second-hidden", "score": 1, "pass": true}'
    assert folder.imported(ROWS).verdict.passed == 1
    [call] = provider.calls
    assert (call.headers["api-key"], call.headers["x-team"]) == ("first-hidden", "team real")
    assert "authorization" not in call.headers
    assert parse_qs(urlsplit(call.path).query) == {"api-version": ["a&b"], "code": ["second-hidden"]}
    stored = str([folder.rows(f"SELECT to_json(t) FROM {view} t") for view in ("scores", "judge_calls", "versions")])
    assert "[key] [key]" in stored
    assert "hidden" not in stored


@pytest.mark.slow
def test_doctor_and_dagster_read_the_env_file(folder, provider, instance):
    folder.configure(models=[provider.binding(baseUrl="${WHERE}")])
    model_as_agent(folder, [{"id": "a", "task": "2+2", "expected": "4"}])
    [unset] = [finding for finding in folder.open().doctor() if finding.subject == "harness agent"]
    assert (unset.ok, "WHERE" in unset.detail) == (False, True)
    folder.write(".env", f"WHERE={provider.binding()['baseUrl']}")
    assert all(finding.ok for finding in folder.open().doctor() if finding.subject == "harness agent")
    del os.environ["WHERE"]
    provider.reply = "4"
    assert materialize(build_definitions(folder.open()), instance, "first").success
    assert folder.open().scorecard("s", "first").verdict.passed == 1


def test_another_model_behind_a_variable_shares_no_verdict(folder, provider):
    folder.configure(models=[provider.binding(model="${WHICH}")]).suite(JUDGE)
    for which in ("small", "small", "large"):
        folder.write(".env", f"WHICH={which}")
        folder.imported(ROWS)
    assert [call.body["model"] for call in provider.calls] == ["small", "large"]


def test_two_projects_in_one_process_are_told_of_a_clash(folder):
    for name in ("one", "two"):
        Folder(folder.path / name).configure(suites=[]).write(".env", f"CLASHING={name}")
    Folder(folder.path / "one").open()
    with pytest.warns(EverdictWarning, match="CLASHING keeps the value"):
        Folder(folder.path / "two").open()


def test_a_refused_responses_binding_stops_with_the_cause(folder, provider):
    folder.configure(models=[provider.binding(api="responses")]).suite(JUDGE)
    provider.reply = Status(400, "no such parameter")
    done = folder.cli("import", "s", folder.write("e.jsonl", ROWS), "--name", "e", status=2)
    assert "no such parameter" in done.err
    assert not any("messages" in call.body for call in provider.calls)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"headers": {"api-key": KEY}}, "secretRef"),
        ({"query": {"key": KEY}}, "secretRef"),
        ({"headers": {"a b": "c"}}, "not a header"),
        ({"baseUrl": "${WHERE:-x}"}, "http://"),
        ({"model": "${WHICH:-x}"}, "no default"),
        ({"api": "responses", "provider": "anthropic"}, "provider: openai"),
    ],
)
def test_a_wrong_binding_is_refused(folder, provider, fields, told):
    with pytest.raises(InputError, match=told) as refusal:
        folder.configure(models=[provider.binding(**fields)]).open()
    assert KEY not in str(refusal.value)


@pytest.mark.parametrize(
    ("recipe", "path", "header", "value"),
    [
        ("azure", "/openai/v1/responses", "api-key", KEY),
        ("azure-dated", "/openai/deployments/my-deployment/chat/completions?api-version=2024-10-21", "api-key", KEY),
        ("gemini", "/v1beta/openai/chat/completions", "authorization", f"Bearer {KEY}"),
        ("openrouter", "/api/v1/chat/completions", "authorization", f"Bearer {KEY}"),
        ("ollama", "/v1/chat/completions", "authorization", "Bearer no-key"),
    ],
)
def test_the_manuals_recipes(folder, provider, recipe, path, header, value):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/providers.md").read_text(), re.DOTALL)[1]
    [binding] = [model for model in yaml.safe_load(text)["models"] if model["id"] == recipe]
    binding["baseUrl"] = re.sub(r"^https?://[^/]+", f"http://127.0.0.1:{provider.server_port}", binding["baseUrl"])
    os.environ.update(dict.fromkeys(("AZURE_OPENAI_API_KEY", "GEMINI_API_KEY", "OPENROUTER_API_KEY"), KEY))
    os.environ["AZURE_RESOURCE"] = "mine"
    folder.configure(models=[binding]).suite(JUDGE | {"model": {"ref": recipe}})
    provider.reply = responses_reply(PASS) if path.endswith("/responses") else PASS
    card = folder.imported(ROWS)
    assert (card.verdict.passed, card.usage.judges.input_tokens) == (1, 1000)
    assert [(call.path, call.headers[header]) for call in provider.calls] == [(path, value)]
