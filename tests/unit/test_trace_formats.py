"""One run, as each tool exports it, and calls that several spans tell."""

import csv
import json
import warnings

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from everdict_dagster.importers.traces.exchanges import exchange_span
from everdict_dagster.importers.traces.span_events import events_of
from everdict_dagster.importers.traces.spans import Tree
from everdict_dagster.providers.prices import fill_list_prices
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.data.traces import Usage, of_kind
from everdict_dagster.records.specs.trace_mapping import TraceMapping
from tests.support.traces import CHAT, TRACE, otlp, read, span, spent, tokens, told

pytestmark = pytest.mark.filterwarnings("ignore:Traces in which no answer")

MODEL, ARGS = "gpt-4o-mini", {"order": 7}
ASK = {"role": "user", "content": "Where is it?"}
CALL = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "track", "arguments": '{"order": 7}'}}]}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "Oslo"}
ANSWER = {"role": "assistant", "content": "In Oslo."}
TURNS = {1: ([ASK], CALL), 5: ([ASK, CALL, RESULT], ANSWER)}
TOLD = [("user", "Where is it?"), ("track", ARGS), (True, "Oslo"), ("assistant", "In Oslo.")]
USAGE = {"input_tokens": 1000, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 800}}


@pytest.fixture
def run_of(folder):
    def one(*documents):
        (recorded,) = read(folder.write("t.jsonl", list(documents)))
        return recorded.run

    return one


def langsmith(number, kind, inputs, outputs, **rest):
    times = {
        "start_time": f"2026-01-01 00:00:0{number}",
        "end_time": f"2026-01-01 00:00:0{number + 1 if number else 9}",
    }
    return {"id": f"r{number}", "name": "track", "run_type": kind, "inputs": inputs, "outputs": outputs} | times | rest


def langsmith_nested():
    counts = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_token_details": {"cache_read": 800}}
    extra = {"metadata": {"ls_model_name": MODEL}}
    children = [
        langsmith(n, "llm", {"messages": [sent]}, {"generations": [[{"message": reply}]]}, extra=extra, **counts)
        for n, (sent, reply) in TURNS.items()
    ]
    children.append(langsmith(3, "tool", ARGS, {"output": {"type": "tool", "tool_call_id": "c", "content": "Oslo"}}))
    totals = {"prompt_tokens": 2000, "completion_tokens": 20}
    return [langsmith(0, "chain", {"question": "Where is it?"}, {"output": "In Oslo."}, child_runs=children, **totals)]


def langsmith_flat():
    (root,) = langsmith_nested()
    return [child | {"trace_id": "r0", "parent_run_id": "r0"} for child in root.pop("child_runs")] + [root]


def langsmith_patched():
    runs = langsmith_flat()
    ends = [{"operation": "patch", "id": run["id"], "trace_id": "r0", "outputs": run.pop("outputs")} for run in runs]
    return ends + runs


def braintrust_span(number, kind, given, output, parent="s0", **rest):
    metrics = {"start": 1.7e9 + number, "end": 1.7e9 + number + 0.5} | rest.pop("metrics", {})
    ids = {"span_id": f"s{number}", "root_span_id": "t", "span_parents": [parent] if number else None}
    about = {"span_attributes": {"name": "track", "type": kind}, "metrics": metrics}
    return ids | about | {"input": given, "output": output} | rest


def braintrust():
    counts = {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_cached_tokens": 800}
    calls = [
        braintrust_span(n, "llm", sent, [{"index": 0, "message": reply}], metrics=counts, metadata={"model": MODEL})
        for n, (sent, reply) in TURNS.items()
    ]
    root = braintrust_span(0, "function", "Where is it?", "In Oslo.")
    return [{"events": [root, *calls, braintrust_span(3, "tool", ARGS, "Oslo")]}]


def phoenix():
    def nested(message):
        calls = [
            {"tool_call.id": "c", "tool_call.function.name": "track", "tool_call.function.arguments": '{"order":7}'}
        ]
        return {f"message.{key}": calls if key == "tool_calls" else value for key, value in message.items()}

    return [
        {"context.span_id": f"{n:016x}", "context.trace_id": TRACE, "name": "chat", "span_kind": "LLM", "events": []}
        | {"start_time": 1767225600000 + n, "end_time": 1767225600001 + n, "attributes.llm.model_name": MODEL}
        | {"attributes.llm.input_messages": list(map(nested, sent)), "attributes.llm.output_messages": [nested(reply)]}
        | {"attributes.llm.token_count.prompt": 1000.0, "attributes.llm.token_count.completion": 10.0}
        | {"attributes.llm.token_count.prompt_details.cache_read": 800, "attributes.tool.name": None}
        for n, (sent, reply) in TURNS.items()
    ]


def phoenix_by_column():
    rows = {row.pop("context.span_id"): row for row in phoenix()}
    return [{column: {index: row[column] for index, row in rows.items()} for column in next(iter(rows.values()))}]


def mlflow():
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010, "cache_read_input_tokens": 800}
    model = {"mlflow.spanType": '"CHAT_MODEL"', "mlflow.llm.model": f'"{MODEL}"', "mlflow.chat.tokenUsage": usage}
    spans = [
        span(n, model | {"mlflow.spanInputs": {"messages": sent}, "mlflow.spanOutputs": reply})
        for n, (sent, reply) in TURNS.items()
    ]
    return [{"info": {}, "data": {"spans": spans}}]


def vercel():
    usage = {"ai.model.id": MODEL, "ai.usage.inputTokens": 1000, "ai.usage.outputTokens": 10}
    step = usage | {"ai.operationId": "ai.streamText.doStream", "ai.usage.cachedInputTokens": 800}
    calls = [{"toolCallId": "c", "toolName": "track", "input": json.dumps(ARGS)}]
    tool = {"ai.toolCall.name": "track", "ai.toolCall.id": "c", "ai.toolCall.result": '"Oslo"'}
    return [
        otlp(
            span(
                9, usage | {"ai.operationId": "ai.streamText", "ai.prompt": {"prompt": ASK["content"]}}, start=0, end=9
            ),
            span(1, step | {"ai.prompt.messages": [ASK], "ai.response.toolCalls": calls}, parent=9),
            span(3, tool, parent=9),
            span(5, step | {"ai.prompt.messages": TURNS[5][0], "ai.response.text": "In Oslo."}, parent=9),
        )
    ]


def pair(number, given, output, **rest):
    response = {"id": f"resp_{number}", "object": "response", "model": MODEL, "output": [output], "usage": USAGE}
    return {"request": {"model": MODEL, "input": given, **rest}, "response": response}


def responses():
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "track", "arguments": json.dumps(ARGS)}
    result = {"type": "function_call_output", "call_id": "c", "output": "Oslo"}
    return [pair(1, "Where is it?", call), pair(2, [result], ANSWER, previous_response_id="resp_1")]


def check(run):
    assert (told(run), spent(run), run.case.task) == (TOLD, (2, 2000, 20), "Where is it?")
    assert of_kind(run.trace, "tool_result")[0]["name"] == "track"
    fill_list_prices(run.trace)
    assert Usage.of_trace(run.trace).usd == pytest.approx(2 * (200 * 0.15 + 800 * 0.075 + 10 * 0.6) / 1e6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "export",
    [
        langsmith_nested,
        langsmith_flat,
        langsmith_patched,
        braintrust,
        phoenix,
        phoenix_by_column,
        mlflow,
        vercel,
        responses,
    ],
)
def test_every_export_tells_the_same_run(run_of, export):
    check(run_of(*export()))


def test_a_dataframe_as_parquet_or_as_csv_with_its_index(folder):
    rows = phoenix()
    pq.write_table(pa.Table.from_pylist(rows), folder.path / "spans.parquet")
    with (folder.path / "spans.csv").open("w", newline="") as file:
        lines = [[row["context.span_id"], *row.values()] for row in rows]
        csv.writer(file).writerows([["context.span_id", *rows[0]], *lines])
    for name in ("spans.parquet", "spans.csv"):
        (recorded,) = read(folder.path / name)
        check(recorded.run)
        assert recorded.run.duration_ms == 5


@pytest.mark.parametrize("name", ["spans.json", "spans.jsonl", "spans.log"])
def test_console_output(folder, name):
    printed = "\n".join(json.dumps(one, indent=4) for one in mlflow()[0]["data"]["spans"])
    (recorded,) = read(folder.write(name, printed))
    check(recorded.run)
    with pytest.raises(InputError, match="Node's ConsoleSpanExporter"):
        read(folder.write(name, "{\n  resource: {},\n  name: 'chat'\n}\n"))


def test_scorers_give_scores_and_are_no_part_of_the_run(folder):
    (export,) = braintrust()
    export["events"][0] |= {"expected": "Oslo", "origin": {"object_type": "dataset", "id": "row-1"}}
    scorer = braintrust_span(7, "score", {}, {"score": 0}, scores={"Factuality": 0})
    grading = braintrust_span(8, "llm", [ASK], "Wrong.", parent="s7", metrics={"prompt_tokens": 5})
    (recorded,) = read(folder.write("t.jsonl", [*export["events"], scorer, grading]))
    check(recorded.run)
    assert [(score.metric, score.value) for score in recorded.scores] == [("Factuality", 0)]
    assert (recorded.run.case.id, recorded.run.case.expected) == ("row-1", "Oslo")


def test_mlflow_assessments(folder):
    given = [
        {"assessment_name": "correct", "feedback": {"value": "yes"}, "valid": False},
        {"assessment_name": "correct", "feedback": {"value": "no"}},
        {"assessment_name": "expected_response", "expectation": {"value": "Bergen"}},
    ]
    (recorded,) = read(folder.write("t.jsonl", [mlflow()[0] | {"info": {"assessments": given}}]))
    assert ([score.value for score in recorded.scores], recorded.run.case.expected) == ([0], "Bergen")


def test_a_root_run_alone_tells_the_tool_calls_that_it_returns(run_of):
    root = langsmith(0, "chain", {"messages": [ASK]}, {"messages": [ASK, CALL, RESULT, ANSWER]}, child_run_ids=["r1"])
    with pytest.warns(EverdictWarning, match="without some of their child runs"):
        assert told(run_of(root)) == TOLD


def test_a_chained_request_may_repeat_what_the_user_said(run_of):
    chained = pair(2, "yes", ANSWER, previous_response_id="resp_1", instructions="Be brief.")
    run = run_of(pair(1, "yes", ANSWER, instructions="Be brief."), chained)
    assert [role for role, _ in told(run)] == ["system", "user", "assistant", "user", "assistant"]
    with pytest.warns(EverdictWarning, match="their start is missing"):
        run_of(chained)


def test_an_agents_total_beside_its_calls_is_not_a_call(run_of):
    calls = [span(n, CHAT | tokens(n, 1)) for n in (2, 4)]
    agent = {"gen_ai.operation.name": "invoke_agent"}
    assert spent(run_of(otlp(span(1, agent | tokens(6, 2), end=9), *calls))) == (2, 6, 2)
    assert spent(run_of(otlp(span(7, agent | tokens(50, 5)), *calls))) == (3, 56, 7)


def test_two_instrumentations_side_by_side_tell_one_call(run_of):
    model = CHAT | tokens(9, 1) | {"gen_ai.response.id": "r", "input.value": [ASK], "output.value": CALL}
    tool = {"gen_ai.tool.name": "track", "gen_ai.tool.call.id": "c", "input.value": ARGS, "output.value": "Oslo"}
    outer = span(1, model | {"gen_ai.usage.cache_read_tokens": 4}, end=4)
    run = run_of(otlp(outer, span(2, model), span(5, tool, end=8), span(6, tool)))
    (call,) = of_kind(run.trace, "llm_call")
    assert (told(run), call["responseId"], call["cacheReadTokens"]) == (TOLD[:3], "r", 4)
    assert spent(run_of(otlp(span(1, model), span(2, model)))) == (2, 18, 2)


def test_cached_tokens_that_exceed_the_input_were_counted_apart(run_of):
    assert spent(run_of(otlp(span(1, CHAT | tokens(3, 1) | {"gen_ai.usage.cache_read_input_tokens": 90})))) == (
        1,
        93,
        1,
    )


@pytest.mark.parametrize(
    "usage",
    [
        {"inputTokens": 100, "outputTokens": 1, "cachedInputTokens": 20},
        {"inputTokens": 80, "outputTokens": 1, "cacheReadInputTokens": 20},
        {"input_tokens": 80, "output_tokens": 1, "cache_read_input_tokens": 20},
    ],
)
def test_tokens_that_only_the_reply_tells(run_of, usage):
    run = run_of(otlp(span(1, CHAT | {"output.value": ANSWER | {"usage": usage}})))
    assert (spent(run), of_kind(run.trace, "llm_call")[0]["cacheReadTokens"]) == ((1, 100, 1), 20)


def test_a_trace_id_as_a_uuid_or_as_mlflow_writes_it(run_of):
    forms = (TRACE, f"tr-{TRACE}", "abababab-abab-abab-abab-abababababab")
    assert len(run_of(otlp(*(span(n, {}, trace=form) for n, form in enumerate(forms, 1)))).trace) == 3


def test_retrievers_give_contexts(run_of):
    kind = {"openinference.span.kind": "RETRIEVER"}
    flat = span(1, kind | {f"retrieval.documents.{n}.document.content": text for n, text in enumerate("ab")})
    inner = span(2, kind | {"output.value": ["a", "b", "dropped"]}, parent=1)
    listed = span(3, kind | {"output.value": {"documents": [{"page_content": "c"}]}})
    assert run_of(otlp(flat, inner, listed)).evidence["contexts"] == ["a", "b", "c"]
    assert run_of(otlp(span(1, kind | {"output.value": []}))).evidence["contexts"] == []
    with pytest.warns(EverdictWarning, match="'step 4' returned a list that starts with an object with hit"):
        assert "contexts" not in run_of(otlp(flat, span(4, kind | {"output.value": [{"hit": 1}]}))).evidence


@pytest.mark.parametrize(
    ("reply", "named"),
    [
        ({"usage": {}, "utterance": "hi"}, "an object with usage, utterance"),
        ({"role": "assistant", "content": [{"type": "hologram"}]}, "'hologram'"),
        ({"role": "narrator", "content": "hi"}, "'narrator'"),
        ({"wrapped": ANSWER, "usage": {}}, "an object with usage, wrapped"),
    ],
)
def test_an_unknown_reply_is_named_and_is_no_answer(run_of, reply, named):
    with warnings.catch_warnings(record=True, action="always") as warned:
        run = run_of(otlp(span(1, CHAT | {"output.value": reply})))
    assert run.output is None
    assert any(named in str(warning.message) for warning in warned)


@pytest.mark.parametrize(
    "reply",
    [
        {"finishReason": "tool-calls", "text": "", "response": {"messages": [CALL]}},
        {"text": "", "toolCalls": [{"toolCallId": "c", "toolName": "track", "input": ARGS}]},
        {"steps": [{"finishReason": "stop", "content": [{"type": "tool-call", "toolName": "track", "input": ARGS}]}]},
        {"response": {"parts": [{"part_kind": "tool-call", "tool_name": "track", "args": ARGS}]}},
        {"generations": [[{"message": one, "generation_info": {}} for one in (CALL, ANSWER)]]},
    ],
)
def test_a_call_inside_a_frameworks_result(run_of, reply):
    assert told(run_of(otlp(span(1, CHAT | {"output.value": reply})))) == [("track", ARGS)]


@pytest.mark.parametrize("result", [{"type": "file", "name": "a.txt"}, {"steps": ["mix"]}, [{"image": "a.png"}]])
def test_a_result_that_resembles_parts_stays_data(run_of, result):
    assert run_of(otlp(span(1, {"output.value": result}))).output == result


STREAMS = {
    "chat": [
        {"id": "r", "model": MODEL, "choices": [{"delta": {"content": "In "}}]},
        {"choices": [{"delta": {"content": "Oslo."}, "finish_reason": "stop"}]},
        {"usage": {"prompt_tokens": 1000, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 800}}},
    ],
    "responses": [
        {"type": "response.created"},
        {"type": "response.completed", "response": {"id": "r", "output": [ANSWER], "usage": USAGE}},
    ],
    "anthropic": [
        {"type": "message_start", "message": {"id": "r", "role": "assistant", "usage": {"input_tokens": 200}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"text": "In Oslo."}},
        {"type": "message_delta", "usage": {"output_tokens": 10, "cache_read_input_tokens": 800}},
        {"type": "message_stop"},
    ],
}


def exchange_events(*exchange):
    return events_of(Tree([exchange_span(*exchange)]), TraceMapping(), origin=0)


@pytest.mark.parametrize("api", STREAMS)
def test_one_exchange_is_read_without_a_file(api):
    request, chunks = {"model": MODEL, "messages": [ASK]}, STREAMS[api]
    events = exchange_events(request, chunks)
    assert events == exchange_events(request, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks))
    _, call, reply = events
    assert (call["responseId"], call["cacheReadTokens"], reply["text"]) == ("r", 800, "In Oslo.")
    assert call["cost"] == {"inputTokens": 1000, "outputTokens": 10}
    assert exchange_events(request, "Busy", 503)[-1]["message"] == "Busy"
    with pytest.raises(ValueError, match="cut off"):
        exchange_events(request, chunks[:1])


def test_two_instrumentations_without_a_response_id_tell_one_call(run_of):
    sdk = CHAT | tokens(9, 1) | {"input.value": [ASK], "output.value": CALL}
    framework = sdk | {"gen_ai.request.model": f"{MODEL}-2024-07-18", "metadata": "{}"}
    run = run_of(otlp(span(1, framework, end=4), span(2, sdk)))
    assert (told(run), spent(run)) == (TOLD[:2], (1, 9, 1))
    for other in (sdk, framework | {"gen_ai.request.model": "gpt-4o"}, framework | {"output.value": ANSWER}):
        assert spent(run_of(otlp(span(1, other, end=4), span(2, sdk)))) == (2, 18, 2)


def test_spans_of_an_unknown_convention_are_reported_and_monocles_tools_are_calls(run_of):
    with pytest.warns(EverdictWarning, match="no known convention"):
        run = run_of(otlp(span(1, {"span.type": "agentic.tool.invocation", "entity.1.name": "refund"})))
    assert [call["name"] for call in of_kind(run.trace, "tool_call")] == ["refund"]
