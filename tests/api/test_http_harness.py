import json
import threading
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from everdict_dagster import EverdictError
from everdict_dagster.providers import failures
from tests.support.agent_service import Raw, events, serving_agent
from tests.support.provider import DROP, openai_reply

MATCH = {"id": "match", "kind": "builtin", "grader": "answer-match"}
SUM = {"id": "a", "task": "2+2?", "expected": "4"}
LOOKUP = [
    {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "add", "arguments": "{}"}}]},
    {"role": "tool", "tool_call_id": "c", "content": "4"},
    {"role": "assistant", "content": "4"},
]
WHOLE = {"reply": "4", "steps": LOOKUP, "spent": {"input_tokens": 7, "output_tokens": 3, "usd": 0.5}, "docs": ["p"]}
POINTERS = {"answer": "/reply", "messages": "/steps", "usage": "/spent", "contexts": "/docs"}


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.setattr(failures, "FIRST_WAIT_SECONDS", 0.001)
    with serving_agent() as server:
        yield server


def project(folder, agent, cases=(SUM,), path="/chat", **spec):
    folder.write("cases.jsonl", list(cases))
    harness = {"id": "agent", "kind": "http", "url": agent.url + path, "body": {"q": "{task}"}, "answer": "/reply"}
    return folder.configure(datasets=[{"id": "d", "path": "cases.jsonl"}], harnesses=[harness | spec]).suite(MATCH)


def outcome(folder):
    folder.open().evaluate("s")
    [(status, output, error)] = folder.rows("SELECT status, output, error FROM runs")
    return status, error or json.loads(output)


def test_what_a_case_says_stays_a_value(folder, agent):
    text = 'a "b", \\ {id} {task} ${HOME} ../x?y=1&z#é %2F+\n{"k": 1}'
    body = {"q": "{task}", "about": ["user_{id}: {task}", "{n}", "{depth}", "{input}"]}
    case = {"id": "a", "task": text, "n": 5, "input": {"secretRef": "HOME"}}
    spec = {"body": body, "query": {"q": "{task}"}, "params": {"depth": 2}}
    outcome(project(folder, agent, [case], "/v{depth}/{task}", **spec))
    [call] = agent.calls
    assert call.body == {"q": text, "about": [f"user_a: {text}", 5, 2, {"secretRef": "HOME"}]}
    address = urlsplit(call.path)
    assert list(map(unquote, address.path.split("/"))) == ["", "v2", text]
    assert parse_qs(address.query) == {"q": [text]}


def test_choices_with_no_slot_follow_the_task(folder, agent):
    outcome(project(folder, agent, [SUM | {"choices": ["3", "4"], "expected": "B"}]))
    assert agent.calls[0].body == {"q": "2+2?\n\nA. 3\nB. 4"}


@pytest.mark.parametrize("kind", ["http", "python", "command"])
def test_pointers_work_on_any_harness(folder, agent, kind):
    agent.reply = WHOLE
    project(folder, agent, **POINTERS)
    if kind == "python":
        folder.agent(f"def answer(case): return {WHOLE!r}", [SUM], **POINTERS)
    if kind == "command":
        command = {"id": "agent", "kind": kind, "command": f"echo '{json.dumps(WHOLE)}'", **POINTERS}
        folder.configure(harnesses=[command], runtime="local")
    card = folder.open().evaluate("s")
    assert (card.verdict.passed, card.usage.harness.input_tokens, card.usage.harness.usd) == (1, 7, 0.5)
    [(trace, evidence, tools)] = folder.rows("SELECT trace, evidence, tool_calls FROM runs")
    assert (json.loads(evidence)["contexts"], tools) == (["p"], 1)
    assert [event["text"] for event in json.loads(trace) if event["kind"] == "message"] == ["2+2?", "4"]


@pytest.mark.parametrize(
    ("steps", "pointer", "verdict"), [(LOOKUP, None, (0, 0)), (LOOKUP, "/steps", (0, 1)), ([], "/steps", (1, 0))]
)
def test_tool_calls_are_checked_only_if_the_reply_tells_them(folder, agent, steps, pointer, verdict):
    agent.reply = {"reply": "4", "steps": steps}
    forbid = {"id": "no", "kind": "builtin", "grader": "tool-calls", "config": {"forbid": ["add"]}}
    card = project(folder, agent, messages=pointer).suite(forbid).open().evaluate("s")
    assert (card.verdict.passed, card.verdict.failed) == verdict


def chunk(text, ending=None):
    return {"choices": [{"delta": {"content": text}, "finish_reason": ending}]}


@pytest.mark.parametrize(
    ("reply", "spec"),
    [
        (Raw("It is 4"), {"answer": None}),
        (openai_reply("It is 4", "stop") | {"object": "chat.completion"}, {"answer": None}),
        (events("It", " is ", "4", "[DONE]"), {"answer": None}),
        (events(chunk("It is"), chunk(" 4", "stop"), "[DONE]"), {"answer": None}),
        (events({"reply": "It is"}, {"other": 1}, {"reply": " 4"}, {"reply": None}), {}),
        (events({"reply": "It"}, {"reply": "It is 4"}), {"stream": {"last": True}}),
        (events({"t": 0, "reply": "5?"}, {"t": 1, "reply": "It is 4"}), {"stream": {"where": {"/t": 1}}}),
        (Raw('{"reply": "It is"}\n{"reply": " 4"}\n', "application/x-ndjson"), {}),
    ],
)
def test_forms_of_reply(folder, agent, reply, spec):
    agent.reply = reply
    assert outcome(project(folder, agent, **spec)) == ("completed", "It is 4")


@pytest.mark.parametrize(
    ("reply", "spec", "status", "told"),
    [
        ({"text": "4"}, {}, "failed", "has the keys 'text'"),
        ({"text": "4"}, {"answer": None}, "failed", "Point at its answer"),
        (events({"text": "4"}), {"answer": None}, "failed", "Point at its answer"),
        (Raw("KeyError", status=500), {}, "failed", "answered 500: KeyError"),
        (Raw("busy", status=503), {}, "infra_failed", "answered 503"),
        (Raw("gateway", status=502), {}, "infra_failed", "answered 502"),
        (Raw("no such field", status=422), {}, "infra_failed", "answered 422"),
        (DROP, {}, "infra_failed", "gave no answer"),
        (events({"reply": "4"}, {"error": "overloaded"}), {}, "infra_failed", "overloaded"),
        (events({"reply": "4"}, '{"reply": "'), {}, "infra_failed", "cut off"),
        (events(chunk("4")), {"answer": None}, "infra_failed", "did not reach its end"),
        (events(chunk("4")), {"answer": "/choices/0/delta/content"}, "infra_failed", "did not reach its end"),
    ],
)
def test_whose_failure_it_is(folder, agent, reply, spec, status, told):
    agent.reply = reply
    found, error = outcome(project(folder, agent, **spec))
    assert found == status
    assert told in error


def test_a_slow_agent_fails(folder, agent):
    over = threading.Event()
    agent.reply = lambda call: over.wait(30)
    assert outcome(project(folder, agent, timeoutSec=0.1)) == ("failed", "The agent did not finish in 0.1 s.")
    over.set()


def test_pushback_is_waited_out(folder, agent):
    replies = [Raw("", status=429, headers={"retry-after": 0}), Raw("", status=503), DROP, {"reply": "4"}]
    agent.reply = lambda call: replies.pop(0)
    assert outcome(project(folder, agent)) == ("completed", "4")
    assert len({call.headers["x-conversation-id"] for call in agent.calls}) == 4


@pytest.mark.slow
def test_a_wrong_token_stops_the_work_and_a_right_one_resumes_it(folder, agent):
    agent.reply = Raw("who?", status=401)
    project(folder, agent, [SUM | {"id": str(n)} for n in range(40)])
    with pytest.raises(EverdictError, match="answered 401: who"):
        folder.open().evaluate("s", name="e")
    assert len(agent.calls) < 12
    agent.reply = {"reply": "4"}
    assert folder.open().evaluate("s", name="e").verdict.passed == 40


@pytest.mark.parametrize("status", [200, 400, 500])
def test_secrets_are_sent_and_never_stored(folder, agent, monkeypatch, status):
    secrets = {"headers": {"Authorization": {"secretRef": "A"}}, "query": {"k": {"secretRef": "B"}}}
    project(folder, agent, body={"q": "{task}", "auth": [{"secretRef": "C"}]}, **secrets)
    with pytest.raises(EverdictError, match="variable A, a secret"):
        folder.open().evaluate("s")
    for name, value in {"A": "Bearer hush-one", "B": "hush/two", "C": "hush-three"}.items():
        monkeypatch.setenv(name, value)

    def echo(call):
        said = [call.headers["authorization"].split()[1], call.path, *call.body["auth"]]
        return Raw(json.dumps({"reply": " ".join(said)}), "application/json", status)

    agent.reply = echo
    assert "[A] /chat?k=[B] [C]" in outcome(folder)[1]
    assert "hush" not in str(folder.rows("SELECT trace, output, error FROM runs"))


def test_variables_fill_the_address_and_only_a_new_secret_resumes(folder, agent, monkeypatch):
    project(folder, agent, url="${WHERE}/chat", headers={"Authorization": "Bearer ${WHO}"})
    monkeypatch.setenv("WHO", "hush")
    with pytest.raises(EverdictError, match="variable WHERE"):
        folder.open().evaluate("s")
    monkeypatch.setenv("WHERE", f"{agent.url}/v1")
    agent.reply = lambda call: {"reply": f"{call.path} {call.headers['authorization']}"}
    assert outcome(folder) == ("completed", "/v1/chat Bearer [WHO]")
    [(name,)] = folder.rows("SELECT evaluation FROM runs")
    monkeypatch.setenv("WHO", "another")
    folder.open().evaluate("s", name=name, harness="agent")
    monkeypatch.setenv("WHERE", f"{agent.url}/v2")
    with pytest.raises(EverdictError, match="the harness"):
        folder.open().evaluate("s", name=name, harness="agent")
    assert len(agent.calls) == 1


def test_earlier_turns_are_sent_whole_or_one_by_one(folder, agent):
    history = [{"role": "user", "content": "I am Ann"}, {"role": "assistant", "content": "Hello"}]
    system = {"role": "system", "content": "Be brief"}
    outcome(project(folder, agent, [SUM | {"messages": history}], body={"m": [system, "{messages}"]}))
    assert agent.calls.pop().body == {"m": [system, *history, {"role": "user", "content": "2+2?"}]}
    project(folder, agent, [SUM | {"messages": history}], body={"q": "{task}", "c": "{conversation_id}"})
    assert folder.suite(MATCH, trials=2, concurrency=1).open().evaluate("s").verdict.passed == 2
    assert [call.body["q"] for call in agent.calls] == ["I am Ann", "2+2?"] * 2
    first, second, third, fourth = (call.body["c"] for call in agent.calls)
    assert first == second != third == fourth


@pytest.mark.parametrize(
    ("spec", "case", "told"),
    [
        ({"body": {"q": "{tsak}"}}, {}, "Did you mean 'task'"),
        ({"body": {"q": "{expected}"}}, {}, "not told the expected"),
        ({"body": {"q": "hello"}}, {}, "holds nothing of it"),
        ({"body": {"q": "{{task}}"}}, {}, "single braces"),
        ({"body": {"q": {"task": None}}}, {}, "in quotes"),
        ({"answer": "reply"}, {}, "JSON Pointer"),
        ({"headers": {"Authorization": "Bearer hush"}}, {}, "secretRef"),
        ({"headers": {"x-who": "{task}"}}, {"task": "a\r\nb: c"}, "line break"),
        ({"path": "/a/{task}"}, {"task": ".."}, "URL's path"),
        ({"path": "{task}/a"}, {}, "Only a param"),
        ({}, {"messages": [{"role": "user", "content": "Hi"}]}, "earlier turns"),
    ],
)
def test_mistakes_are_refused_before_any_call(folder, agent, spec, case, told):
    with pytest.raises(EverdictError, match=told) as refusal:
        project(folder, agent, [SUM | case], **spec).open().evaluate("s")
    assert "hush" not in str(refusal.value)
    assert not agent.calls
