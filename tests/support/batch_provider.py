"""A provider on the loopback with OpenAI's and Anthropic's batch endpoints, beside the ordinary ones."""

import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from email import message_from_bytes
from urllib.parse import parse_qsl, urlsplit

from tests.support.provider import PASS, Call, Handler, Provider, Status, anthropic_reply, openai_reply

EXPIRED, CANCELLED, MISSING = object(), object(), object()
"""What `reply` may give for one request, besides a text or a Status."""


@dataclass
class Batch:
    id: str
    requests: dict
    """Each one's body, by its custom id."""
    asked: dict
    at: float
    lines: list | None = None
    """Its results, once it has ended."""


def responses_reply(text):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    return {"status": "completed", "output": [said], "usage": {"input_tokens": 1000, "output_tokens": 100}}


def openai_line(custom_id, reply, endpoint):
    line = {"id": "batch_req_1", "custom_id": custom_id, "response": None, "error": None}
    if reply in (EXPIRED, CANCELLED):
        word = "expired" if reply is EXPIRED else "cancelled"
        return line | {"error": {"code": f"batch_{word}", "message": f"It was {word}."}}
    if isinstance(reply, Status):
        return line | {"response": {"status_code": reply.code, "body": {"error": {"message": reply.message}}}}
    body = responses_reply(reply) if endpoint == "/v1/responses" else openai_reply(reply, "stop")
    return line | {"response": {"status_code": 200, "request_id": "r", "body": body}}


def anthropic_line(custom_id, reply):
    if reply in (EXPIRED, CANCELLED):
        result = {"type": "expired" if reply is EXPIRED else "canceled"}
    elif isinstance(reply, Status):
        error = {"type": "error", "error": {"type": "api_error", "message": reply.message}}
        result = {"type": "errored", "error": error}
    else:
        result = {"type": "succeeded", "message": anthropic_reply(reply, "stop")}
    return {"custom_id": custom_id, "result": result}


class BatchHandler(Handler):
    def do_POST(self):  # noqa: N802
        server = self.server
        if self.path not in ("/v1/files", "/v1/batches", "/v1/messages/batches"):
            return super().do_POST()
        data = self.rfile.read(int(self.headers["content-length"]))
        if self.path == "/v1/files":
            form = message_from_bytes(f"content-type: {self.headers['content-type']}\r\n\r\n".encode() + data)
            fields = {
                part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
                for part in form.get_payload()
            }
            assert fields["purpose"] == b"batch"
            server.files[name := f"file-{len(server.files)}"] = fields["file"]
            return self.answer({"id": name, "object": "file", "purpose": "batch"})
        if refusal := server.before_creating():
            return self.answer(refusal)
        asked = json.loads(data)
        if "requests" in asked:
            requests = {one["custom_id"]: one["params"] for one in asked.pop("requests")}
        else:
            lines = list(map(json.loads, server.files[asked["input_file_id"]].splitlines()))
            assert {(one["method"], one["url"]) for one in lines} == {("POST", asked["endpoint"])}
            requests = {one["custom_id"]: one["body"] for one in lines}
        assert all(len(custom_id) <= 64 for custom_id in requests)
        batch = server.add(requests, asked)
        return self.answer(server.after_creating() or server.shown(batch))

    def do_GET(self):  # noqa: N802
        server, address = self.server, urlsplit(self.path)
        query, batches = dict(parse_qsl(address.query)), {batch.id: batch for batch in server.batches}
        match address.path.removeprefix("/v1/").removeprefix("messages/").split("/"):
            case _ if server.refuses:
                self.answer(server.refuses)
            case ["batches"]:
                ids, after = list(reversed(batches)), query.get("after") or query.get("after_id")
                ids = ids[ids.index(after) + 1 :] if after else ids
                page = ids[: min(int(query.get("limit", 20)), 2)]
                ends = {"first_id": page[0], "last_id": page[-1]} if page else {}
                self.answer({"data": [server.shown(batches[one]) for one in page], "has_more": page != ids, **ends})
            case ["batches", name] if name in batches:
                server.looks += 1
                self.answer(server.shown(batches[name]))
            case ["batches", name, "results"]:
                self.answer(batches[name].lines)
            case ["files", name, "content"]:
                self.answer(server.files[name])
            case _:
                self.answer(Status(404, "Not found."))

    def answer(self, content):
        code = 200
        if isinstance(content, Status):
            code, content = content.code, {"error": {"message": content.message}}
        data = "".join(json.dumps(one) + "\n" for one in (content if isinstance(content, list) else [content])).encode()
        self.send_response(code)
        self.send_header("content-type", "application/binary" if isinstance(content, list) else "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class BatchProvider(Provider):
    """Each reply in a batch costs $0.001. Results come in reverse order, and a page of the list has two batches."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = BatchHandler
        self.batches, self.files, self.looks, self.reply = [], {}, 0, PASS
        self.holds, self.refuses, self.ending = False, None, "completed"
        self.before_creating = self.after_creating = lambda: None

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.batches]

    def add(self, requests, asked):
        self.batches.append(batch := Batch(f"batch_{len(self.batches)}", requests, asked, time.time()))
        return batch

    def shown(self, batch):
        if batch.lines is None and not self.holds:
            self._end(batch)
        return self._for_openai(batch) if batch.asked else self._for_anthropic(batch)

    def _end(self, batch):
        lines = []
        for custom_id, body in reversed(batch.requests.items()):
            reply = self.reply(Call("", {}, body, 0)) if callable(self.reply) else self.reply
            if reply is not MISSING:
                endpoint = batch.asked.get("endpoint")
                lines.append(openai_line(custom_id, reply, endpoint) if endpoint else anthropic_line(custom_id, reply))
        batch.lines = lines

    def _for_openai(self, batch):
        shown = {"id": batch.id, "object": "batch", "created_at": int(batch.at), **batch.asked}
        if batch.lines is None:
            return shown | {"status": "in_progress"}
        if self.ending == "failed":
            errors = {"object": "list", "data": [{"code": "token_limit_exceeded", "message": "The queue is full."}]}
            return shown | {"status": "failed", "errors": errors}
        good = [line for line in batch.lines if (line["response"] or {}).get("status_code") == 200]
        for kind, lines in (("output", good), ("error", [line for line in batch.lines if line not in good])):
            self.files[name := f"file-{kind}-{batch.id}"] = lines
            shown[f"{kind}_file_id"] = name if lines else None
        return shown | {"status": self.ending}

    def _for_anthropic(self, batch):
        has_ended, at = (
            batch.lines is not None,
            datetime.fromtimestamp(batch.at, UTC).isoformat().replace("+00:00", "Z"),
        )
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        url = f"http://127.0.0.1:{self.server_port}/v1/messages/batches/{batch.id}/results"
        return {
            "id": batch.id,
            "type": "message_batch",
            "created_at": at,
            "expires_at": at,
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": counts | {"succeeded" if has_ended else "processing": len(batch.requests)},
            "results_url": url if has_ended else None,
        }


JUDGE = {"id": "j", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it right?"}
SPEND = "SELECT count(*) FILTER (usd > 0), round(sum(usd), 6) FROM judge_calls"


def rows(*outputs):
    return [{"caseId": f"c{number}", "task": "Say it.", "output": output} for number, output in enumerate(outputs)]


def to_backfill(folder, provider, kind, *outputs, **binding):
    """The evaluation `e`, which the suite's judge has yet to score."""
    folder.configure(models=[provider.binding(kind, **binding)]).suite().imported(rows(*outputs))
    return folder.suite(JUDGE)
