import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.traces import of_kind
from everdict_dagster.records.specs.trace_mapping import TraceMapping
from tests.support.traces import CHAT, otlp, read, span, spent, tokens, told

pytestmark = pytest.mark.filterwarnings("ignore::everdict_dagster.records.base.errors.EverdictWarning")


@pytest.fixture
def run_of(folder):
    def one(*documents, **mapping):
        (recorded,) = read(folder.write("t.jsonl", list(documents)), **mapping)
        return recorded.run

    return one


@pytest.mark.parametrize(
    ("name", "task", "answer", "calls", "usage"),
    [
        ("otlp/new-messages.strands-js.otlp.json", "Check the weather", "Rome will be", 1, (2, 1063, 167)),
        ("otlp/old-events.strands-js.otlp.json", "In one sentence", "Kyoto is", 0, (1, 67, 62)),
        ("otlp/adk.jaeger.json", "list all Helm", "There are two", 1, (2, 3776, 130)),
        ("otlp/adk.tempo-batches.json", "list all helm", "There are two", 1, (2, 4648, 129)),
        ("otlp/new-messages.openai-agents.flat-spans.json", "Look up", "The current stock", 5, (8, 1870, 253)),
        ("otlp/new-messages.pydantic-ai.flat-spans.json", "What's the", "The current weather", 1, (2, 1251, 78)),
        ("openinference/openai-agents.flat-spans.json", "What is 42", "The result of", 4, (5, 1228, 194)),
        ("openinference/rag_earnings_agent.json", "what was meta's", "Meta Platforms", 0, (1, 629, 19)),
        ("langfuse/agent-prism.langfuse-1.json", "what's your name", "I’m the Langfuse", 0, (1, 1115, 101)),
        ("langfuse/claude-agent-2025-12-22.trace.json", "What's the", "Great!", 2, (4, 34, 232)),
        ("langfuse/langgraph-python-2025-08-22.trace.json", "Search the web", "The search", 1, (2, 168, 66)),
        ("langfuse/openai-agents-2025-09-30.trace.json", "What's the", "The weather in Tokyo", 1, (2, 140, 44)),
        ("anthropic/sdk-recording-092be1de.json", "What is the weather", "I'll check", 3, (2, 3182, 237)),
        ("anthropic/sdk-recording-555fb399.json", "What is the weather", "The weather in San", 1, (2, 1426, 112)),
        ("atif/openhands_hello-world.trajectory.json", "Create a file", "All done!", 2, (2, 220, 80)),
        ("atif/terminus_2.trajectory.json", "You are an AI", "{", 0, (3, 2252, 160)),
        ("inspect/websearch.eval", "What is 1 + 1?", "1 + 1 = 2", 0, (1, 587, 33)),
    ],
)
def test_public_traces(data, name, task, answer, calls, usage):
    (recorded,) = read(data / f"traces-{name}")
    run = recorded.run
    assert run.case.task.startswith(task)
    assert run.output.startswith(answer)
    assert spent(run) == usage
    ids = [event["id"] for event in of_kind(run.trace, "tool_call")]
    assert len(set(ids)) == len(ids) == calls
    assert {event["id"] for event in of_kind(run.trace, "tool_result")} <= set(ids)
    said = [(event["role"], event["text"]) for event in of_kind(run.trace, "message")]
    assert len(set(said)) == len(said)


def test_public_files_of_many_runs_or_none_of_genai(data):
    assert len(read(data / "traces-openinference/crewai.otlp-requests.head7.jsonl")) == 5
    (plain,) = read(data / "traces-otlp/spec-example.trace.json")
    assert [event["kind"] for event in plain.run.trace] == ["span"]
    chats = read(data / "traces-openai-chat/test_sft-v1-small.jsonl")
    assert (len(chats), sum(len(of_kind(chat.run.trace, "tool_call")) for chat in chats)) == (24, 225)


def test_a_run_id_joins_traces(run_of):
    named = {"everdict.run_id": "r"}
    run = run_of(otlp(span(1, named), span(2, {}), span(3, named, trace="cd" * 16)))
    assert (run.case.id, len(run.trace)) == ("r", 3)


def test_history_is_told_once_and_reused_ids_pair_in_order(run_of):
    def ask(city):
        return {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "f", "arguments": {"x": city}}]}

    def reply(text):
        return {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": text}]}

    turns = [
        {"role": "user", "content": "go"},
        ask("a"),
        reply("no"),
        ask("b"),
        reply("yes"),
        {"role": "assistant", "content": "ok"},
    ]
    system = {"gen_ai.system_instructions": [{"type": "text", "content": "Be brief."}]}
    chats = [
        span(n * 10, CHAT | system | {"gen_ai.input.messages": turns[:n], "gen_ai.output.messages": [turns[n]]})
        for n in (1, 3, 5)
    ]
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "f", "gen_ai.tool.call.id": "c"}
    run = run_of(otlp(*chats, span(20, CHAT | tool, status={"code": 2, "message": "no"}), span(40, tool)))
    assert told(run) == [
        ("system", "Be brief."),
        ("user", "go"),
        ("f", {"x": "a"}),
        (False, "no"),
        ("f", {"x": "b"}),
        (True, "yes"),
        ("assistant", "ok"),
    ]
    assert [event["id"] for event in run.trace if "id" in event] == ["c", "c", "c#2", "c#2"]


def test_other_signals_and_repeated_spans_are_counted(run_of):
    with pytest.warns(EverdictWarning) as warned:
        run = run_of({"resourceMetrics": []}, *[otlp(span(1, CHAT | tokens(2, 1) | {"output.value": "a"}))] * 2)
    assert spent(run) == (1, 2, 1)
    assert [str(warning.message).split()[0] for warning in warned] == ["OTLP", "Spans"]


def test_mlflow_attributes(run_of):
    model = {
        "mlflow.spanType": '"CHAT_MODEL"',
        "mlflow.llm.model": '"m"',
        "mlflow.chat.tokenUsage": {"input_tokens": 5, "output_tokens": 2},
        "mlflow.llm.cost": {"total_cost": 0.5},
        "mlflow.spanInputs": {"messages": [{"role": "user", "content": "hi"}]},
        "mlflow.spanOutputs": {"choices": [{"message": {"role": "assistant", "content": '{"answer": 3}'}}]},
    }
    tool = {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": {"a": 1}, "mlflow.spanOutputs": '"two"'}
    run = run_of({"info": {}, "data": {"spans": [span(1, tool), span(3, model)]}})
    assert told(run) == [("step 1", {"a": 1}), (True, "two"), ("user", "hi"), ("assistant", '{"answer": 3}')]
    assert of_kind(run.trace, "llm_call")[0]["cost"] == {"inputTokens": 5, "outputTokens": 2, "usd": 0.5}


def test_a_streamed_openai_response(run_of):
    pieces = [{"id": "c", "function": {"name": "f", "arguments": '{"a"'}}, {"function": {"arguments": ": 1}"}}]
    chunks = [{"choices": [{"delta": {"tool_calls": [{"index": 0, **piece}]}}]} for piece in pieces]
    chunks += [{"choices": [{"finish_reason": "tool_calls"}]}, {"usage": {"prompt_tokens": 4, "completion_tokens": 2}}]
    lines = [f"data: {json.dumps(chunk)}\n\n" for chunk in chunks]
    request = {"body": {"model": "m", "messages": [{"role": "user", "content": "hi"}]}}
    run = run_of({"request": request, "response": {"body": "".join(lines)}})
    assert (told(run), spent(run)) == ([("user", "hi"), ("f", {"a": 1})], (1, 4, 2))
    with pytest.raises(InputError, match="line 1.*cut off"):
        run_of({"request": request, "response": {"body": lines[0]}})


def test_mappings_override_attributes_and_select_evidence(run_of):
    pages = [span(n, {"page": {"tabs": [json.dumps({"html": f"<p>{n}"})]}}) for n in (1, 2)]
    own = span(3, {"my.model": "m", "my.in": "12", "said": "bye", "shot": "data:image/webp;base64,AAAA"})
    html = {"key": "page", "path": "tabs[0].html"}
    run = run_of(
        otlp(*pages, own),
        model="my.model",
        inputTokens=["my.in"],
        finalAnswer=["absent", "said"],
        dom=[html],
        screenshot="shot",
        evidence={"opening": html | {"pick": "first"}},
    )
    assert (spent(run), run.answer) == ((1, 12, 0), "bye")
    assert run.evidence == {
        "finalAnswer": "bye",
        "dom": "<p>2",
        "screenshot": "AAAA",
        "screenshotMediaType": "image/webp",
        "custom": {"opening": "<p>1"},
    }


@pytest.mark.parametrize(
    ("mapping", "problem"),
    [
        ({"evidence": {"task": "k"}}, "built in"),
        ({"dom": [{"key": "k", "path": "a[*]"}]}, "no wildcard"),
        ({"artifactHosts": ["https://files.test"]}, "no scheme"),
    ],
)
def test_a_wrong_mapping(mapping, problem):
    with pytest.raises(InputError, match=problem):
        validated(TraceMapping, mapping)


@pytest.fixture
def hosts():
    """Two servers, and every request that either got."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(f"{self.headers['Host']}{self.path}")
            target = {"/near": "/page", "/far": f"http://{names[1]}/page"}.get(self.path)
            self.send_response(302 if target else 200)
            self.send_header("Location", target or "")
            self.end_headers()
            self.wfile.write(b"x" * (2**20 + 1) if self.path == "/big" else b"content")

    servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    names = [f"127.0.0.1:{server.server_port}" for server in servers]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield names[0], names[1], asked
    for server in servers:
        server.shutdown()
        server.server_close()


def test_only_allowed_hosts_are_fetched_from(run_of, hosts):
    allowed, other, asked = hosts
    urls = {"near": "/near", "far": "/far", "big": "/big", "other": f"http://{other}/page"}
    mapping = {"evidence": {name: name for name in urls}, "artifactBaseUrl": f"http://{allowed}"}
    assert (run_of(otlp(span(1, urls)), **mapping).evidence["custom"], asked) == (urls, [])
    with pytest.warns(EverdictWarning, match="over the limit of 1 MiB"):
        run = run_of(otlp(span(1, urls)), **mapping, artifactHosts=[allowed])
    assert run.evidence["custom"] == urls | {"near": "content"}
    assert not any(request.startswith(f"{other}/") for request in asked)
