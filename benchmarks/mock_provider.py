"""An OpenAI-style server on the loopback that costs almost nothing. Usage: mock_provider.py LATENCY_SECONDS"""

import asyncio
import json
import re
import sys

REASON = "The answer says where the parcel is."
_TOKEN = {"token": "10", "logprob": 0.0, "bytes": None}


def reply(content: object, **choice: object) -> bytes:
    text = content if isinstance(content, str) else json.dumps(content)
    body = json.dumps(
        {
            "id": "mock",
            "object": "chat.completion",
            "created": 0,
            "model": "gpt-4o-mini",
            "choices": [
                {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}, **choice}
            ],
            "usage": {"prompt_tokens": 500, "completion_tokens": 25, "total_tokens": 525},
        }
    )
    return f"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()


# Each tool wants its own form of verdict, and is known by a mark in its request.
REPLIES = {
    b"top_logprobs": reply(
        {"reason": REASON, "score": 10}, logprobs={"content": [_TOKEN | {"top_logprobs": [_TOKEN]}]}
    ),
    b'"explanation"': reply({"j": {"explanation": REASON, "label": "correct"}}),
    b"": reply({"reason": REASON, "score": 1, "pass": True}),
}


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while length := re.search(rb"(?i)content-length: *(\d+)", await reader.readuntil(b"\r\n\r\n")):
            body = await reader.readexactly(int(length[1]))
            if latency := float(sys.argv[1]):
                await asyncio.sleep(latency)
            writer.write(next(answer for mark, answer in REPLIES.items() if mark in body))
    except asyncio.IncompleteReadError, ConnectionError:
        pass
    writer.close()


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.sleep(1800)


if __name__ == "__main__":
    asyncio.run(main())
