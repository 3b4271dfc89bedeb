"""A real, small model behind a real server. It judges badly, so these check protocols and accounts, not verdicts."""

import pytest

from tests.support.folder import ROOT
from tests.support.relay import NODE, SCRIPTS, START, relayed
from tests.support.samples import model_judge

ROWS = [{"task": "What is the capital of France?", "output": "Paris."}]
# With no schema to hold it, this model copies whatever form it saw last.
DICTATED = '{verdict_instruction}\n{final_answer}\n\nRepeat exactly: {"reason": "right", "score": 1, "pass": true}'


@pytest.fixture
def bind(folder, model_url):
    def with_protocol(protocol, max_tokens=100):
        spec = {"id": "m", "version": "1", "provider": protocol, "model": "small", "baseUrl": f"{model_url}/v1"}
        return folder.configure(models=[spec | {"params": {"maxTokens": max_tokens, "temperature": 0}}])

    return with_protocol


def assert_measured(folder):
    calls = folder.rows("SELECT raw <> '', input_tokens > 20, output_tokens > 0, usd FROM judge_calls")
    assert set(calls) == {(True, True, True, None)}
    [(status, detail)] = folder.rows("SELECT status, detail FROM scores")
    assert status == "measured", detail


def test_a_bundled_rubric_gets_a_reply_that_parses(folder, bind):
    row = ROWS[0] | {"expected": "Paris", "contexts": ["Paris is the capital of France."]}
    bind("openai").suite(model_judge(rubric="everdict.context-precision")).imported([row])
    assert_measured(folder)


def test_a_judge_with_choices_gets_a_reply_that_parses(folder, bind):
    bind("openai", 300).suite(model_judge(choices={"right": 1, "wrong": 0})).imported(ROWS)
    assert_measured(folder)


def test_a_reply_parses_with_no_schema_to_hold_the_model(folder, bind):
    """This server ignores Anthropic's schema."""
    bind("anthropic").suite(model_judge(promptTemplate=DICTATED)).imported(ROWS)
    assert_measured(folder)


def test_a_model_harness_as_the_agent_and_as_the_judge(folder, bind):
    folder.agent("", [{"task": ROWS[0]["task"]}]).configure(harnesses=[{"id": "agent", "kind": "model", "model": "m"}])
    judge = {"id": "q", "kind": "harness", "harness": "agent", "rubric": "Good?", "promptTemplate": DICTATED}
    card = bind("anthropic").suite(judge).open().evaluate("s")
    assert (card.usage.harness.calls, folder.rows("SELECT answer LIKE '%Paris%' FROM runs")) == (1, [(True,)])
    assert_measured(folder)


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
    assert folder.rows("SELECT count(*) FROM scores WHERE status = 'measured'") == [(len(judges),)]
    assert folder.rows("SELECT judge_id FROM scores WHERE coalesce(detail, '') = '' AND judge_id <> 'shipped'") == []
