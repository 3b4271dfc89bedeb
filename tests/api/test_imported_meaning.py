"""What a recorded run means reaches its judges and its scorecard: its images, and which way its scores run."""

import json

import pytest

from everdict_dagster.records.base.errors import ConflictError, EverdictWarning, InputError
from tests.support.samples import model_judge

PNG = "data:image/png;base64,iVBORw0KGgo="
ASKED = {
    "role": "user",
    "content": [{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": PNG}}],
}
SAID = {"role": "assistant", "content": "A cat."}
PART = "llm.input_messages.0.message.contents"


def span(attributes):
    return {"traceId": "t", "spanId": "s", "name": "chat", "startTime": 1, "endTime": 2, "attributes": attributes}


@pytest.mark.parametrize(
    "recorded",
    [
        {"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}, ASKED, SAID]},
        {"task": [ASKED], "output": "A cat."},
        {"request": {"model": "m", "messages": [ASKED]}, "response": {"choices": [{"index": 0, "message": SAID}]}},
        span(
            {
                "gen_ai.operation.name": "chat",
                "gen_ai.input.messages": json.dumps(
                    [{"role": "user", "parts": [{"type": "uri", "modality": "image", "uri": PNG}]}]
                ),
                "gen_ai.output.messages": json.dumps([SAID]),
            }
        ),
        span(
            {
                "openinference.span.kind": "LLM",
                "llm.input_messages.0.message.role": "user",
                f"{PART}.0.message_content.type": "image",
                f"{PART}.0.message_content.image.image.url": PNG,
                "llm.output_messages.0.message.role": "assistant",
                "llm.output_messages.0.message.content": "A cat.",
            }
        ),
    ],
)
def test_an_image_that_the_user_sent_reaches_a_model_judge(folder, provider, recorded):
    folder.configure(models=[provider.binding()]).suite(model_judge()).imported([recorded])
    [call] = provider.calls
    assert call.body["messages"][-1]["content"][1:] == ASKED["content"][1:]
    assert PNG not in call.text


def test_a_project_that_redacts_neither_stores_nor_sends_it(folder, provider):
    folder.write("hook.py", "def hide(text): return text")
    folder.configure(models=[provider.binding()], redact="hook:hide").suite(model_judge())
    with pytest.warns(EverdictWarning, match="cannot look into images"):
        folder.imported([{"messages": [ASKED, SAID]}])
    assert PNG not in json.dumps([provider.calls[0].body, folder.open().rows("FROM runs")])


def test_what_a_judge_cannot_be_shown_is_counted(folder):
    heard = {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA"}}]}
    with pytest.warns(EverdictWarning, match="which judges cannot see: 1"):
        folder.suite().imported([{"messages": [heard, SAID]}, {"messages": [ASKED, SAID]}])


@pytest.mark.slow
def test_a_recorded_score_can_be_better_when_lower(folder):
    def rows(toxic, errors):
        return [{"task": f"t{n}", "output": "x", "score.toxic": int(n < toxic), "score.wer": errors} for n in range(10)]

    lower = {"toxic": "lower_is_better", "wer": "lower_is_better"}
    folder.suite(directions=lower, gate={"metrics": ["wer"]})
    assert folder.imported(rows(1, 0.2), "a").verdict.pass_rate == 0.9
    assert folder.imported(rows(1, 0.1), "b").gate.decision == "pass"
    assert folder.imported(rows(1, 0.4), "c").gate.decision == "block"
    with pytest.raises(ConflictError):
        folder.suite(directions=lower | {"toxic": "higher_is_better"}).imported(rows(1, 0.2), "a")
    assert (
        folder.suite(directions=lower | {"toxic": "higher_is_better"}).imported(rows(1, 0.2), "d").verdict.passed == 1
    )
    assert folder.open().compare("s", "a", "d").decision == "not_comparable"
    with pytest.raises(InputError, match="names 'toxik', but the runs' score is 'toxic'"):
        folder.suite(directions={"toxik": "lower_is_better"}).imported(rows(1, 0.2), "e")
