"""A model on the loopback that calls the tool `look` with the task, then answers with the tool's result.

It speaks Chat Completions, Responses and Anthropic's Messages, whole or streamed. Each reply costs 80 + 20 tokens.
"""

import gzip
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def chat(model, arguments, answer):
    call = {"id": new_id(), "type": "function", "function": {"name": "look", "arguments": json.dumps(arguments)}}
    message = {"role": "assistant", "content": answer} | ({} if answer else {"tool_calls": [call]})
    choice = {"index": 0, "finish_reason": "stop" if answer else "tool_calls"}
    head = {"id": new_id(), "created": 1, "model": model}
    usage = {"prompt_tokens": 80, "completion_tokens": 20, "total_tokens": 100}
    delta = message | ({} if answer else {"tool_calls": [call | {"index": 0}]})
    chunk = head | {"object": "chat.completion.chunk"}
    return head | {"object": "chat.completion", "choices": [choice | {"message": message}], "usage": usage}, [
        chunk | {"choices": [{"index": 0, "delta": delta}]},
        chunk | {"choices": [choice | {"delta": {}}]},
        chunk | {"choices": [], "usage": usage},
    ]


def responses(model, arguments, answer, tool="look"):
    item = {"id": new_id(), "status": "completed"}
    if answer:
        part = {"type": "output_text", "text": answer, "annotations": []}
        item |= {"type": "message", "role": "assistant", "content": [part]}
    else:
        item |= {"type": "function_call", "call_id": new_id(), "name": tool, "arguments": json.dumps(arguments)}
    usage = {"input_tokens": 80, "output_tokens": 20, "total_tokens": 100}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": new_id(), "object": "response", "created_at": 1, "model": model, "instructions": "Be brief."}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def messages(model, arguments, answer):
    if answer:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": answer}
    else:
        block = {"type": "tool_use", "id": new_id(), "name": "look", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    head = {"id": new_id(), "type": "message", "role": "assistant", "model": model}
    stop = {"stop_reason": "end_turn" if answer else "tool_use"}
    content = [block | ({"text": answer} if answer else {"input": arguments})]
    return head | stop | {"content": content, "usage": {"input_tokens": 80, "output_tokens": 20}}, [
        {"type": "message_start", "message": head | {"content": [], "usage": {"input_tokens": 80, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def converse(model, arguments, answer):
    part = {"text": answer} if answer else {"toolUse": {"toolUseId": new_id(), "name": "look", "input": arguments}}
    whole = {
        "output": {"message": {"role": "assistant", "content": [part]}},
        "stopReason": "end_turn" if answer else "tool_use",
    }
    return whole | {"usage": {"inputTokens": 80, "outputTokens": 20, "totalTokens": 100}}, []


def new_id():
    return uuid.uuid4().hex


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        text = self.rfile.read(int(self.headers["content-length"])).decode()
        request, fault = json.loads(text), self.server.faults.pop(0) if self.server.faults else None
        if isinstance(fault, int):
            return self.reply(fault, "application/json", json.dumps({"error": {"message": "Not now."}}))
        task, found = re.findall(r"parcel-\d+", text)[-1], re.search(r"shelf-\d+", text)
        protocol = {"completions": chat, "responses": responses, "messages": messages, "converse": converse}
        route = self.path.partition("?")[0].rpartition("/")[2]
        whole, events = protocol[route](request.get("model"), {"parcel": task}, found and found[0])
        if not request.get("stream"):
            return self.reply(200, "application/json", json.dumps(whole), fault)
        lines = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        stream = "".join(f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True))
        return self.reply(200, "text/event-stream", stream, fault)

    def reply(self, status, kind, text, fault=None):
        body = gzip.compress(text.encode())
        self.send_response(status)
        for header in (("content-type", kind), ("content-encoding", "gzip"), ("content-length", len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[:20] if fault == "drop" else body)

    def log_message(self, *_):
        pass


class ToolModel(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        """What the next requests get instead: a status, or `drop`."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
