"""Real frameworks, with no code of ours in them. Each has a process of its own, since instrumenting is for good."""

import json

import pytest

from tests.support.folder import ROOT
from tests.support.samples import MATCH, builtin
from tests.support.tool_model import ToolModel

AT_ONCE = 16
DOLLARS = {"gpt": (160 * 0.15 + 40 * 0.6) / 1e6, "claude": (160 * 1 + 40 * 5) / 1e6}
AGENT = """
import os
import framework

if os.environ["INSTRUMENTED"]:
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    trace.set_tracer_provider(TracerProvider())
    framework.instrument()

def answer(case):
    return framework.WAYS[case.metadata["way"]](case.task)
"""


@pytest.mark.slow
@pytest.mark.parametrize("instrumented", ["", "instrumented"])
@pytest.mark.parametrize(
    ("framework", "models"),
    [("langchain", ["gpt", "claude"]), ("agents_sdk", ["gpt"]), ("pydantic_ai", ["gpt"]), ("sdks", ["gpt", "claude"])],
)
def test_each_run_has_its_true_answer_tools_tokens_and_cost(folder, framework, models, instrumented):
    ways = [f"{model} {way}" for model in models for way in ("sync", "async", "streamed")]
    cases = [
        {"id": str(n), "task": f"parcel-{n}", "expected": f"shelf-{n}", "way": ways[n % len(ways)]}
        for n in range(AT_ONCE + 2)
    ]
    folder.write("framework.py", (ROOT / f"tests/fixtures/frameworks/with_{framework}.py").read_bytes())
    folder.agent(AGENT, cases).suite(MATCH, builtin("tool-calls", forbid=["erase"]), concurrency=AT_ONCE)
    with ToolModel() as model:
        env = {"MODEL_URL": model.url, "INSTRUMENTED": instrumented, "LANGSMITH_TRACING": "false"}
        folder.cli_process("eval", "s", env=env)

    runs = {row[0]: row[1:] for row in folder.rows("SELECT case_id, error, output, trace FROM stored.runs")}
    for case in cases:
        error, output, trace = runs[case["id"]]
        assert error is None, case["way"]
        events = json.loads(trace)
        costs = [event.get("cost", {}) for event in events if event["kind"] == "llm_call"]
        assert {
            "answer": json.loads(output),
            "said": [event["text"] for event in events if event.get("role") in ("user", "assistant")],
            "calls": [(event["name"], event["args"]) for event in events if event["kind"] == "tool_call"],
            "found": [case["expected"] in event["output"] for event in events if event["kind"] == "tool_result"],
            "tokens": [(cost.get("inputTokens"), cost.get("outputTokens")) for cost in costs],
            "usd": sum(cost.get("usd", 0) for cost in costs),
        } == {
            "answer": case["expected"],
            "said": [case["task"], case["expected"]],
            "calls": [("look", {"parcel": case["task"]})],
            "found": [True],
            "tokens": [(80, 20), (80, 20)],
            "usd": pytest.approx(DOLLARS[case["way"].split()[0]]),
        }, case["way"]
    assert folder.rows("SELECT count(*) FROM scores WHERE passed") == [(2 * len(cases),)]
    if framework != "sdks":  # whose only spans are those of the model calls
        assert folder.rows("SELECT count(*) > 0 FROM events WHERE kind = 'span'") == [(bool(instrumented),)]


STRUCTURED = """
from pydantic import BaseModel
from pydantic_ai import Agent, BinaryContent
from pydantic_ai.models.test import TestModel

class Place(BaseModel):
    shelf: int

def look() -> str:
    return "found"

async def answer(case):
    agent = Agent(TestModel(custom_output_args={"shelf": 7}), output_type=Place, tools=[look])
    return await agent.run([case.task, BinaryContent(b"\\xff", media_type="image/png")])
"""


@pytest.mark.slow
def test_a_result_whose_model_was_not_observed_gives_its_structured_answer_and_its_real_tools(folder):
    folder.agent(STRUCTURED, [{"task": "Where?"}]).suite(builtin("tool-calls", expect=["look"], mode="exact"))
    folder.cli("eval", "s")
    assert folder.rows("SELECT output->>'shelf', error FROM runs") == [("7", None)]
    assert folder.rows("SELECT passed, detail FROM scores") == [(True, None)]
