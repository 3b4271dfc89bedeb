from itertools import product

import pytest

from everdict_dagster.judges.exhibits import evidence_of
from everdict_dagster.providers.protocols import DIALECTS, Request
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run

ARGS = {"a": 1}
ASK, DONE = {"role": "user", "content": "go"}, {"role": "assistant", "content": "done"}
OPENAI_CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
ANTHROPIC_CALL = {"type": "tool_use", "id": "1", "name": "add", "input": ARGS}
VERCEL = {"toolCallId": "1", "toolName": "add"}
PYDANTIC_AI = {"tool_call_id": "1", "tool_name": "add"}
LANGCHAIN = [
    ("human", {"content": "go"}),
    (
        "ai",
        {
            "content": [ANTHROPIC_CALL],
            "tool_calls": [{"id": "1", "name": "add", "args": ARGS, "type": "tool_call"}],
            "additional_kwargs": {"tool_calls": [OPENAI_CALL]},
        },
    ),
    ("tool", {"content": "2", "tool_call_id": "1", "id": "other"}),
    ("ai", {"content": "done"}),
]


def says(role, *parts, under="content"):
    return {"role": role, under: list(parts)}


FORMS = {
    "openai": [
        ASK,
        {"role": "assistant", "content": None, "tool_calls": [OPENAI_CALL]},
        {"role": "tool", "tool_call_id": "1", "content": "2"},
        DONE,
    ],
    "responses": [
        says("user", {"type": "input_text", "text": "go"}),
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "add", "arguments": '{"a": 1}'},
        {"type": "function_call_output", "call_id": "1", "output": "2"},
        {"type": "message"} | says("assistant", {"type": "output_text", "text": "done", "annotations": []}),
    ],
    "anthropic": [
        ASK,
        says("assistant", ANTHROPIC_CALL),
        says("user", {"type": "tool_result", "tool_use_id": "1", "content": "2"}),
        DONE,
    ],
    "gemini": [
        {"parts": [{"text": "go"}]},
        says(
            "model", {"functionCall": {"id": "1", "name": "add", "args": ARGS}, "thoughtSignature": "x"}, under="parts"
        ),
        says("user", {"function_response": {"id": "1", "name": "add", "response": 2}, "text": None}, under="parts"),
        says("model", {"text": "done", "function_call": None, "thought": None}, under="parts"),
    ],
    "bedrock": [
        says("user", {"text": "go"}, {"cachePoint": {"type": "default"}}),
        says("assistant", {"toolUse": {"toolUseId": "1", "name": "add", "input": ARGS}}),
        says("user", {"toolResult": {"toolUseId": "1", "content": [{"json": 2}]}}),
        says("assistant", {"text": "done"}),
    ],
    "vercel": [
        ASK,
        says("assistant", {"type": "tool-call", "input": ARGS} | VERCEL),
        says("tool", {"type": "tool-result", "output": {"type": "json", "value": 2}} | VERCEL),
        DONE,
    ],
    "vercel-ui": [
        says("user", {"type": "text", "text": "go"}, under="parts"),
        says(
            "assistant",
            {"type": "step-start"},
            {"type": "tool-add", "toolCallId": "1", "state": "output-available", "input": ARGS, "output": 2},
            {"type": "text", "text": "done"},
            under="parts",
        ),
    ],
    "vercel-ui-4": [ASK, DONE | {"toolInvocations": [{"state": "result", "args": ARGS, "result": 2} | VERCEL]}],
    "langchain-dump": [{"type": kind} | fields for kind, fields in LANGCHAIN],
    "langchain-dict": [{"type": kind, "data": fields} for kind, fields in LANGCHAIN],
    "langchain-constructor": [
        {"lc": 1, "type": "constructor", "id": ["langchain", f"{kind.title()}MessageChunk"], "kwargs": fields}
        for kind, fields in LANGCHAIN
    ],
    "pydantic-ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "go"}]},
        {"kind": "response", "parts": [{"part_kind": "tool-call", "args": '{"a": 1}'} | PYDANTIC_AI]},
        {"kind": "request", "parts": [{"part_kind": "tool-return", "content": 2} | PYDANTIC_AI]},
        {"kind": "response", "parts": [{"part_kind": "text", "content": "done"}]},
    ],
    "azure": [
        ASK,
        says("assistant", {"type": "tool_call", "tool_call_id": "1", "name": "add", "arguments": ARGS}),
        says("tool", {"type": "tool_result", "tool_result": 2}) | {"tool_call_id": "1"},
        DONE,
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(form):
    assert chat.is_conversation(FORMS[form])
    assert chat.to_events(FORMS[form]) == [
        traces.message("user", "go"),
        traces.tool_call("1", "add", ARGS),
        traces.tool_result("1", "2") | {"name": "add"},
        traces.message("assistant", "done"),
    ]


@pytest.mark.parametrize(
    "thought",
    [
        {"type": "thinking", "thinking": "hm"},
        {"text": "hm", "thought": True},
        {"reasoningContent": {"reasoningText": {"text": "hm"}}},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hm"}]},
        {"part_kind": "thinking", "content": "hm"},
    ],
)
def test_reasoning_is_not_the_answer(thought):
    answer, reasoning = chat.to_events([says("assistant", thought, "done")])
    assert (answer["text"], reasoning["attributes"]["text"]) == ("done", "hm")


@pytest.mark.parametrize(
    ("strange", "named"),
    [
        ({"role": "critic", "content": "no"}, "role 'critic'"),
        ({"type": "teleport_call", "id": "1"}, "type 'teleport_call'"),
        (says("assistant", {"type": "hologram", "text": "x"}), "type 'hologram'"),
        (says("assistant", {"toolWish": {"name": "refund"}}), "keys 'toolWish'"),
    ],
)
def test_an_unknown_form_is_refused_or_reported_by_name(strange, named):
    assert chat.is_conversation([ASK, strange])
    with pytest.raises(chat.UnknownFormError, match=f"Message 1 .*{named}"):
        chat.to_events([ASK, strange])
    reported = []
    assert chat.to_events([ASK, strange, DONE], report=reported.append) == chat.to_events([ASK, DONE])
    assert named in reported[0]


def test_people_with_roles_are_not_a_conversation():
    assert not chat.is_conversation([{"name": "Ada", "role": "user"}])


def test_a_results_name_leaves_the_judges_prompt_as_it_was():
    run = Run(Case(id="1", task="go"), chat.to_events(FORMS["openai"]))
    assert evidence_of(run, ["trace"], [])["trace"].count('"add"') == 1


def test_reasoning_beside_the_content_is_kept_and_is_not_the_answer():
    events = chat.to_events([{"role": "assistant", "content": None, "reasoning_content": "42"}])
    assert [event["attributes"] for event in traces.of_kind(events, "span")] == [{"text": "42"}]
    assert not traces.final_answer(events)


@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_a_key_that_means_nothing_changes_no_event(role):
    """Such a key takes a message off the short way for OpenAI's plain form."""
    call = {"id": "c", "function": {"name": "look", "arguments": '{"a": 1}'}}
    choices = {
        "content": [None, "", "Hi"],
        "name": [None, "look"],
        "tool_call_id": [None, "", "c", 7],
        "tool_calls": [None, [], [call], [call, call | {"output": "seen"}]],
    }
    for values in product(*choices.values()):
        message = {"role": role, **dict(zip(choices, values, strict=True))}
        assert chat.to_events([message]) == chat.to_events([message | {"trace_id": "t"}])


def test_earlier_tool_turns_are_sent_in_the_form_of_the_api():
    calls = [{"id": one, "type": "function", "function": {"name": "find", "arguments": '{"q":1}'}} for one in "ab"]
    openai = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Wait.", "tool_calls": calls},
        *({"role": "tool", "tool_call_id": one, "content": "found"} for one in "ab"),
    ]
    uses = [{"type": "tool_use", "id": one, "name": "find", "input": {"q": 1}} for one in "ab"]
    anthropic = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": [{"type": "text", "text": "Wait."}, *uses]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": one, "content": "found"} for one in "ab"]},
    ]
    for turns in (openai, anthropic):
        assert DIALECTS["anthropic"].body(Request(turns))["messages"] == anthropic
        assert DIALECTS["openai"].body(Request(turns))["messages"] == openai
