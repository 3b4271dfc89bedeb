"""Each test has a process of its own, since a process sets its tracer provider once."""

import textwrap
from collections import Counter

import pytest

from tests.support.samples import MATCH, numbered_cases

pytestmark = pytest.mark.slow

TRACED = """
import asyncio, json, time
from contextlib import contextmanager

@contextmanager
def traced(case):
    from opentelemetry import trace
    tracer = trace.get_tracer("agent")
    with tracer.start_as_current_span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        tool = {"gen_ai.tool.name": "look", "gen_ai.tool.call.result": case.task}
        with tracer.start_as_current_span("look", attributes=tool):
            yield
        chat = {
            "gen_ai.request.model": "gpt-4o-mini",
            "gen_ai.usage.input_tokens": 1000,
            "gen_ai.usage.output_tokens": 0,
            "gen_ai.input.messages": json.dumps([{"role": "user", "content": case.task}]),
            "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": case.task}]),
        }
        tracer.start_span("chat", attributes=chat).end()

def set_provider():
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(provider := TracerProvider())
        assert trace.get_tracer_provider() is provider
"""
SYNC = """
def answer(case):
    with traced(case):
        time.sleep(0.05)
    return case.task
"""
ASYNC = """
async def answer(case):
    {first}
    with traced(case):
        await asyncio.sleep(0.05)
    return case.task
"""
AGENTS = {
    "sync, set at import": "set_provider()" + SYNC,
    "sync, never set": SYNC,
    "async, never set": ASYNC.format(first=""),
    "async, set in the middle": ASYNC.format(first="if case.task == '20': set_provider()"),
}


def evaluate(folder, source, cases, status=0, **settings):
    folder.agent(TRACED + textwrap.dedent(source), numbered_cases(cases)).suite(MATCH, **settings)
    return folder.cli_process("eval", "s", "--name", "e", status=status)


@pytest.mark.parametrize("agent", AGENTS)
def test_each_run_gets_its_own_spans(folder, agent):
    evaluate(folder, AGENTS[agent], 64, concurrency=64)
    kinds = Counter(kind for (kind,) in folder.rows("SELECT kind FROM events"))
    assert kinds == {"message": 128, "span": 64, "tool_call": 64, "tool_result": 64, "llm_call": 64}
    assert folder.rows("SELECT count(*) FROM events WHERE kind = 'tool_result' AND case_id = 'c' || text") == [(64,)]
    assert folder.rows("SELECT sum(usd) FROM events") == [(pytest.approx(64 * 0.00015),)]


def test_what_is_also_recorded_by_hand_counts_once_and_a_failure_keeps_its_spans(folder):
    source = """
    from everdict_dagster import record_tool_call, record_usage
    def answer(case):
        with traced(case):
            record_tool_call("look")
            record_usage("gpt-4o-mini", 1000, 0)
        raise ValueError("late")
    """
    evaluate(folder, source, 1, status=1)
    kinds = Counter(kind for (kind,) in folder.rows("SELECT kind FROM events"))
    assert kinds == {"message": 2, "span": 1, "tool_call": 1, "tool_result": 1, "llm_call": 1, "error": 1}


def test_the_agent_keeps_its_exporter_and_may_hand_a_span_to_a_pool(folder):
    source = """
    from concurrent.futures import ThreadPoolExecutor
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider, export
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(export.SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("agent")
    def answer(case):
        with tracer.start_as_current_span("outer") as outer, ThreadPoolExecutor() as pool:
            pool.submit(lambda: tracer.start_span("inner", trace.set_span_in_context(outer)).end()).result()
        return len(exporter.get_finished_spans())
    """
    evaluate(folder, source, 1)
    assert folder.rows("SELECT coalesce(name, text) FROM events ORDER BY seq") == [
        ("0",),
        ("outer",),
        ("inner",),
        ("2",),
    ]


def test_spans_are_charged_to_the_budget(folder):
    assert "budget" in evaluate(folder, SYNC, 20, status=3, concurrency=1, budget={"tokens": 2500}).err
    assert folder.rows("SELECT count(*) FROM runs") == [(3,)]


def test_an_agent_without_opentelemetry_does_not_load_it(folder):
    evaluate(folder, "import sys\ndef answer(case): return str('opentelemetry.sdk' in sys.modules)", 1)
    assert folder.rows("SELECT text FROM events WHERE role = 'assistant'") == [("False",)]
