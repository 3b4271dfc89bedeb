"""What it costs to observe a Python agent's model calls: noting each, and reading it into the run's trace."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Result, answers

from everdict_dagster.harnesses import recording, results
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.traces import Usage

RUNS = 500


def observed_calls(folder: Path) -> Iterator[Result]:
    """A run is two calls with a tool call between them. The transport gives the replies, so nothing is sent."""
    import httpx

    row = next(answers(1))
    case = Case(id="c", task=row["task"])
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": case.task},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": row["output"]},
        {"role": "assistant", "content": row["output"]},
    ]

    def reply(request: httpx.Request) -> httpx.Response:
        turn = request.url.params["turn"]
        head = {"id": turn, "model": "gpt-4o-mini", "usage": {"prompt_tokens": 80, "completion_tokens": 20}}
        return httpx.Response(200, json=head | {"choices": [{"index": 0, "message": turns[int(turn)]}]})

    client = httpx.Client(transport=httpx.MockTransport(reply))

    def agent() -> str:
        for turn in (1, 3):
            request = {"model": "gpt-4o-mini", "messages": turns[:turn]}
            client.post(f"https://api.openai.com/v1/chat/completions?turn={turn}", json=request)
        return row["output"]

    def observed() -> None:
        with recording.observe() as recorder:
            answer = agent()
        used = Usage.of_trace(results.outcome_of(case, answer, "agent", recorder).trace)
        if used.tokens != 200 or not used.usd:
            raise SystemExit(f"Expected 200 tokens and a price, not {used}")

    recording.listen()
    milliseconds: dict[object, list[float]] = {agent: [], observed: []}
    for _ in range(RUNS):
        for work in (agent, observed):
            started = time.process_time()
            work()
            milliseconds[work].append((time.process_time() - started) * 1000 / 2)
    bare, watched = map(statistics.median, milliseconds.values())
    yield Result("Observing a model call", f"{watched - bare:.2f} ms more", f"the call alone, {bare:.2f} ms", "")
