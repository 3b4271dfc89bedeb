import base64
import copy
import gzip
import json
import struct
import threading
import warnings
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pytest
from conftest import MATCH, metric

from everdict_dagster.importers.traces import files
from everdict_dagster.importers.traces.reading import read_runs
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.data.traces import Usage, of_kind
from everdict_dagster.records.specs.trace_mapping import TraceMapping

pytestmark = pytest.mark.filterwarnings("ignore::everdict_dagster.records.errors.EverdictWarning")

TRACE = "ab" * 16
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}


def read(*paths, **mapping):
    return list(read_runs(paths, {}, {}, validated(TraceMapping, mapping)))


def span(number, attributes, *, parent=None, start=None, end=None, trace=TRACE, **rest):
    start = number if start is None else start
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"step {number}",
        "startTimeUnixNano": str(10**18 + start * 10**6),
        "endTimeUnixNano": str(10**18 + (end or start + 1) * 10**6),
        "attributes": [{"key": key, "value": wrapped(value)} for key, value in attributes.items()],
        **rest,
    }


def wrapped(value):
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def tokens(sent, received):
    return {"gen_ai.usage.input_tokens": sent, "gen_ai.usage.output_tokens": received}


def told(run):
    fields = {"message": ("role", "text"), "tool_call": ("name", "args"), "tool_result": ("ok", "output")}
    return [tuple(map(event.get, fields[event["kind"]])) for event in run.trace if event["kind"] in fields]


def spent(run):
    usage = Usage.of_trace(run.trace)
    return usage.calls, usage.input_tokens, usage.output_tokens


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


def test_inspect_logs_keep_their_accuracy(data, folder):
    project = folder.suite().open()
    card = project.import_runs("s", data / "traces-inspect/theory-of-mind.eval", name="mind")
    accuracy = metric(card, "model_graded_fact")
    assert (accuracy.mean, accuracy.stderr) == pytest.approx((0.83, 0.0378), abs=1e-4)
    with pytest.warns(EverdictWarning, match="cancelled"):
        card = project.import_runs("s", data / "traces-inspect/popularity.json", name="popularity")
    assert (card.runs, metric(card, "match").mean) == (3, pytest.approx(2 / 3))


def test_a_trace_over_two_files_with_three_forms_of_its_id_is_one_run(folder):
    encoded = span(2, CHAT | tokens(7, 3), trace=base64.b64encode(bytes.fromhex(TRACE)).decode())
    encoded["parentSpanId"] = base64.b64encode((10).to_bytes(8)).decode()
    root = span(10, {"gen_ai.operation.name": "invoke_agent"} | tokens(7, 3), start=1, end=9, trace=TRACE.upper())
    root["spanId"] = root["spanId"].upper()
    lines = f"{json.dumps(otlp(root))}\n{json.dumps(otlp(span(3, {})))}\n"
    (recorded,) = read(folder.write("a.jsonl", [otlp(encoded)]), folder.write("b.json", lines))
    assert (recorded.run.case.id, spent(recorded.run), recorded.run.duration_ms) == (TRACE, (1, 7, 3), 8)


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


def test_runs_join_the_dataset_and_get_list_prices(folder):
    folder.write("d.jsonl", [{"id": name, "task": f"say {name}", "expected": name} for name in "ab"])
    folder.configure(datasets=[{"id": "d", "path": "d.jsonl"}]).suite(MATCH, dataset="d")
    by_id = span(1, CHAT | tokens(10**6, 0) | {"everdict.case_id": "a", "output.value": "a"})
    unlisted = {"llm.model_name": "our-own", "input.value": "say b\n", "output.value": "b"} | tokens(1, 1)
    assert folder.imported([otlp(by_id, span(1, unlisted, trace="cd" * 16))]).verdict.passed == 2
    costs = folder.rows("SELECT case_id, usd FROM events WHERE kind = 'llm_call' ORDER BY 1")
    assert costs == [("a", pytest.approx(0.15)), ("b", None)]


def test_conversations_without_a_table_around_them(folder):
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    bare, with_system = read(
        folder.write("a.json", json.dumps(turns, indent=1)),
        folder.write("b.json", json.dumps({"system": [{"type": "text", "text": "Be kind."}], "messages": turns})),
    )
    assert told(bare.run) == [("user", "hi"), ("assistant", "hello")]
    assert told(with_system.run) == [("system", "Be kind."), *told(bare.run)]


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


def inspect_log(*samples):
    return {"status": "success", "eval": {"task": "t"}, "samples": list(samples)}


SAMPLE = {"id": 1, "epoch": 1, "input": "q", "target": ["a"], "messages": [{"role": "user", "content": "q"}]}


def test_inspect_scores_epochs_and_errors(folder):
    values = {"grade": "P", "flag": True, "parts": {"x": "C", "y": 0.25}, "judge": "N", "mood": "glad"}
    scored = SAMPLE | {"scores": {name: {"value": value} for name, value in values.items()}}
    log = inspect_log(scored, SAMPLE | {"epoch": 2, "error": {"message": "boom"}})
    with pytest.warns(EverdictWarning, match="'mood'.*: 1"):
        first, second = read(folder.write("log.json", json.dumps(log)))
    expected = {"grade": 0.5, "flag": 1, "parts.x": 1, "parts.y": 0.25, "recorded:judge": 0, "mood": None}
    assert {score.metric: score.value for score in first.scores} == expected
    assert (first.run.case.expected, second.trial, second.run.status, second.run.error) == ("a", 1, "failed", "boom")


def test_an_eval_archive_packed_with_zstandard(folder):
    content, path = json.dumps(SAMPLE).encode(), folder.path / "log.eval"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("samples/1_epoch_1.json", pa.compress(content, "zstd", asbytes=True))
    packed = bytearray(path.read_bytes())
    directory = packed.index(b"PK\x01\x02")
    struct.pack_into("<H4xI", packed, directory + 10, 93, zlib.crc32(content))
    struct.pack_into("<I", packed, directory + 24, len(content))
    assert read(folder.write("log.eval", bytes(packed)))[0].run.case.task == "q"


INGESTED = {
    "caseId": "a",
    "trace": [{"t": 5, "kind": "message", "role": "user", "text": "q"}],
    "evidence": {"finalAnswer": "done", "custom": {"note": "n"}},
    "scores": [{"graderId": "g", "metric": "m", "value": 0.2, "pass": True}],
}


def test_an_ingest_body(folder):
    body = {"traces": [INGESTED, INGESTED | {"failure": {"class": "infra", "message": "no node"}, "scores": []}]}
    run = read(folder.write("body.jsonl", [body]))[0].run
    assert (run.answer, run.evidence["custom"], run.snapshot["headSha"]) == ("done", {"note": "n"}, "ingested")
    card = folder.suite().imported([body])
    assert (card.cases, card.runs, card.verdict.passed, card.verdict.undecided) == (1, 2, 1, 1)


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


WHOLE = json.dumps(otlp(span(1, CHAT)))


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("t.jsonl", f"{WHOLE}\n{WHOLE[:90]}", "line 2.*cut off"),
        ("t.json", WHOLE[:90], "cut off"),
        ("t.jsonl", f'{WHOLE}\n{{"output": "x"}}', "line 2: unknown format"),
        ("t.json", '{"what": 1}', "Known: .*OTLP.*Langfuse.*Inspect.*ATIF"),
        ("t.pb", "", "Known: .*OTLP"),
        ("t.eval", "PK", "cut off, damaged"),
        ("t.json", json.dumps(otlp(span(1, {}, parent=2), span(2, {}, parent=1))), "its own ancestor"),
        ("t.json", json.dumps({"traces": [INGESTED | {"trace": [{"kind": "mesage"}]}]}), "trace 1, event 1"),
    ],
)
def test_a_bad_file_imports_nothing(folder, name, content, problem):
    with pytest.raises(InputError, match=problem):
        folder.suite().open().import_runs("s", folder.write(name, content), name="e")
    assert not folder.has_store


def test_where_is_for_tables_and_map_makes_one(folder):
    with pytest.raises(InputError, match="--where applies only"):
        folder.suite().imported([otlp(span(1, CHAT))], where={"a": "b"})
    assert folder.imported([span(1, {}), span(2, {})], mapping={"output": "name"}).runs == 2


def test_archives_that_expand_too_far_are_refused(folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 1 << 20)
    with zipfile.ZipFile(folder.path / "t.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/1.json", " " * (4 << 20))
    for path in (folder.path / "t.eval", folder.write("t.jsonl.gz", gzip.compress(b"\n" * (4 << 20)))):
        with pytest.raises(InputError, match="expands .* 1 MiB"):
            read(path)


def damaged(value):
    """Copies with one value, at any depth, replaced by one of another type."""
    yield from (None, "x", -1, [1], {"a": None})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


TURN = {"role": "assistant", "content": "a", "tool_calls": [{"id": "c", "function": {"name": "f"}}]}
STEP = {"source": "agent", "message": "m", "tool_calls": [{"tool_call_id": "c", "function_name": "f"}]}
OBSERVATION = {
    "id": "o",
    "type": "GENERATION",
    "startTime": "2025-01-01T00:00:00Z",
    "output": TURN,
    "usage": {"input": 1},
}


@pytest.mark.parametrize(
    "document",
    [
        otlp(span(1, CHAT | tokens(1, 1), events=[{"name": "gen_ai.choice", "attributes": {"message": TURN}}])),
        {"traceID": "a", "spans": [{"spanID": "b", "operationName": "o", "startTime": 1, "tags": [{"key": "k"}]}]},
        {"trace": {"id": "t", "scores": [{"name": "n", "value": 1}]}, "observations": [OBSERVATION]},
        inspect_log(SAMPLE | {"messages": [TURN], "scores": {"s": {"value": "C"}}, "metadata": {}}),
        {"schema_version": "ATIF-v1.7", "session_id": "s", "steps": [STEP | {"metrics": {"prompt_tokens": 1}}]},
        {"traces": [INGESTED]},
        {"request": {"messages": [TURN]}, "response": {"choices": [{"message": TURN}], "usage": {"input_tokens": 1}}},
    ],
)
def test_any_malformed_shape_is_read_or_refused_by_place(folder, document):
    refusals = []
    for variant in damaged(document):
        try:
            with warnings.catch_warnings(action="ignore"):
                read(folder.write("t.jsonl", [variant]))
        except InputError as refusal:
            refusals.append(str(refusal))
    assert refusals
    assert all("t.jsonl" in refusal for refusal in refusals)
