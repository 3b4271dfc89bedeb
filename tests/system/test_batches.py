"""A backfill in batches is killed, and pays once."""

import json
import threading
import time

import pytest

from tests.support.batch_provider import SPEND, to_backfill
from tests.support.provider import PASS

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("kind", ["openai", "anthropic"])]


@pytest.mark.parametrize("moment", ["waiting", "before recording"])
def test_a_killed_backfill_pays_once(folder, batch_provider, kind, moment):
    to_backfill(folder, batch_provider, kind, "a", "b", "c")
    created, killed = threading.Event(), threading.Event()

    def hold_the_answer():
        created.set()
        killed.wait(60)

    batch_provider.holds = True
    if moment == "before recording":
        batch_provider.after_creating = hold_the_answer
    with folder.start("rejudge", "s", "--batch") as process:
        while not (created.is_set() or batch_provider.looks):
            assert process.poll() is None, process.communicate()
            time.sleep(0.01)
        process.kill()
    killed.set()
    for number in range(3):  # other people's, which look the same in the list
        asked = batch_provider.batches[0].asked and {"endpoint": "/v1/responses", "input_file_id": "theirs"}
        batch_provider.add({f"theirs-{number}-{n}": {} for n in range(3)}, asked)
    threading.Timer(0.3, setattr, (batch_provider, "holds", False)).start()

    done = folder.json("rejudge", "s", *(["--batch"] if moment == "before recording" else []))
    assert done["scorecards"][0]["verdict"]["passed"] == 3
    assert (len(batch_provider.batches), batch_provider.calls) == (4, [])
    assert folder.rows(SPEND) == [(3, 0.003)]


def test_the_providers_own_sdk_can_use_the_mock(batch_provider, kind):
    url = f"http://127.0.0.1:{batch_provider.server_port}"
    body = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi."}]}
    if kind == "openai":
        with pytest.importorskip("openai").OpenAI(base_url=f"{url}/v1", api_key="none") as client:
            line = {"custom_id": "a", "method": "POST", "url": "/v1/chat/completions", "body": body}
            file = client.files.create(file=("in.jsonl", json.dumps(line).encode()), purpose="batch")
            for _ in range(3):
                made = client.batches.create(input_file_id=file.id, endpoint=line["url"], completion_window="24h")
            batch, listed = client.batches.retrieve(made.id), list(client.batches.list())
            result = json.loads(client.files.content(batch.output_file_id).text)
            said = result["response"]["body"]["choices"][0]["message"]["content"]
    else:
        with pytest.importorskip("anthropic").Anthropic(base_url=url, api_key="none") as client:
            for _ in range(3):
                made = client.messages.batches.create(requests=[{"custom_id": "a", "params": body}])
            batch, listed = client.messages.batches.retrieve(made.id), list(client.messages.batches.list())
            [result] = client.messages.batches.results(made.id)
            said = result.result.message.content[1].text
    type(batch).model_validate(batch.to_dict())
    assert (said, [one.id for one in listed]) == (PASS, ["batch_2", "batch_1", "batch_0"])
