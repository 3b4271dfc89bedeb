"""A real, small model behind a real server. It judges badly, so these check protocols and accounts, not verdicts."""

import pytest

from tests.support.folder import ROOT
from tests.support.relay import NODE, SCRIPTS, START, relayed
from tests.support.samples import model_judge, numbered_cases

ROWS = [{"task": "What is the capital of France?", "output": "Paris."}]


@pytest.fixture
def bind(folder, model_url):
    def with_protocol(protocol, max_tokens=100):
        spec = {"id": "m", "version": "1", "provider": protocol, "model": "small", "baseUrl": f"{model_url}/v1"}
        return folder.configure(models=[spec | {"params": {"maxTokens": max_tokens, "temperature": 0}}])

    return with_protocol


def assert_counted(folder):
    calls = folder.rows("SELECT raw <> '', input_tokens > 20, output_tokens > 0, usd FROM judge_calls")
    assert set(calls) == {(True, True, True, None)}


def assert_measured(folder):
    assert_counted(folder)
    [(status, detail)] = folder.rows("SELECT status, detail FROM scores")
    assert status == "measured", detail


def test_a_bundled_rubric_gets_a_reply_that_parses(folder, bind):
    row = ROWS[0] | {"expected": "Paris", "contexts": ["Paris is the capital of France."]}
    bind("openai").suite(model_judge(rubric="everdict.context-precision")).imported([row])
    assert_measured(folder)


def test_a_reply_parses_with_no_schema_to_hold_the_model(folder, bind):
    """This server ignores Anthropic's schema, and this model copies whatever form it saw last."""
    verdict = '{"reason": "right", "score": 1, "pass": true}'
    template = "{verdict_instruction}\n{final_answer}\n\nRepeat exactly: " + verdict
    bind("anthropic").suite(model_judge(promptTemplate=template)).imported(ROWS)
    assert_measured(folder)


def test_a_model_harness_as_the_agent_and_as_the_judge(folder, bind):
    folder.agent("", numbered_cases(1)).configure(harnesses=[{"id": "agent", "kind": "model", "model": "m"}])
    card = (
        bind("anthropic", 20)
        .suite({"id": "q", "kind": "harness", "harness": "agent", "rubric": "Good?"})
        .open()
        .evaluate("s")
    )
    assert (card.usage.harness.calls, card.usage.harness.output_tokens > 0) == (1, True)
    assert_counted(folder)


STREAMS = {
    "openai": "import openai\nchunks = openai.OpenAI().chat.completions.create(**ask, stream=True)\n"
    "verdict(''.join(chunk.choices[0].delta.content or '' for chunk in chunks))",
    "anthropic": "import anthropic\nwith anthropic.Anthropic().messages.stream(**ask) as stream:\n"
    "    verdict(''.join(stream.text_stream))",
}


@pytest.mark.parametrize("protocol", ["openai", "anthropic"])
def test_code_judges_through_the_relay(folder, bind, image, protocol):
    judges = [
        relayed(SCRIPTS[protocol], id="plain", image=image),
        relayed(START + STREAMS[protocol], id="streamed", image=image),
    ]
    if protocol == "openai":
        judges += [relayed(NODE, id="node", language="node", image=image)]
        judges += [relayed((ROOT / "judge_code/polite.py").read_text(), id="shipped", image=image)]
    card = bind(protocol).suite(*judges).imported(ROWS)
    assert not card.problems
    assert folder.rows(
        "SELECT count(*) FROM judge_calls WHERE calls = 1 AND input_tokens > 0 AND output_tokens > 0"
    ) == [(len(judges),)]
    assert folder.rows("SELECT count(*) FROM scores WHERE detail = ''") == [(0,)]
