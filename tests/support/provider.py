"""A model provider on the loopback that speaks both protocols, and does what a test tells it to."""

import json
import socket
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-real-key-0123456789"
PASS = '{"reason": "fine", "score": 1, "pass": true}'
DROP = object()


@dataclass
class Status:
    code: int
    message: str = "no"
    headers: dict = field(default_factory=dict)


@dataclass
class Ended:
    text: str
    how: str  # length or refusal


class Trickle:
    """A reply that never ends, though a byte is always on its way."""


@dataclass
class Call:
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def text(self):
        """All that the model would read."""
        contents = [self.body.get("system", []), *(message["content"] for message in self.body["messages"])]
        parts = [
            part for content in contents for part in (content if isinstance(content, list) else [{"text": content}])
        ]
        return "\n".join(part.get("text", "") for part in parts)


def openai_reply(text, how):
    message = (
        {"role": "assistant", "content": None, "refusal": text}
        if how == "refusal"
        else {"role": "assistant", "content": text}
    )
    choice = {"index": 0, "message": message, "finish_reason": "length" if how == "length" else "stop"}
    return {"choices": [choice], "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}}


def anthropic_reply(text, how):
    return {
        "content": [{"type": "thinking", "thinking": '{"score": 0.123}'}, {"type": "text", "text": text}],
        "stop_reason": {"length": "max_tokens", "refusal": "refusal"}.get(how, "end_turn"),
        "usage": {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 100},
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body, time.monotonic())
        self.server.calls.append(call)
        reply = self.server.reply(call) if callable(self.server.reply) else self.server.reply
        if reply is DROP:
            self.connection.shutdown(socket.SHUT_RDWR)
            self.close_connection = True
            return
        if isinstance(reply, Trickle):
            self.send_response(200)
            self.send_header("content-length", "1000000")
            self.end_headers()
            with suppress(OSError):
                while self.wfile.write(b" "):
                    time.sleep(0.02)
            self.close_connection = True
            return
        if isinstance(reply, Status):
            code, headers, content = reply.code, reply.headers, {"error": {"message": reply.message}}
        elif isinstance(reply, dict):
            code, headers, content = 200, {}, reply
        elif isinstance(reply, list):
            code, headers, content = 200, {"content-type": "text/event-stream"}, None
        else:
            ended = reply if isinstance(reply, Ended) else Ended(reply, "stop")
            code, headers = 200, {}
            content = (openai_reply if "chat" in self.path else anthropic_reply)(ended.text, ended.how)
        data = json.dumps(content).encode()
        if isinstance(reply, list):
            data = "".join(f"data: {json.dumps(event)}\n\n" for event in reply).encode()
        self.send_response(code)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.calls, self.reply = [], PASS
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # tests kill their clients
            super().handle_error(request, client_address)

    def binding(self, provider="openai", **spec):
        """Each call costs $0.002."""
        url = f"http://127.0.0.1:{self.server_port}/v1"
        known = {"baseUrl": url, "apiKeySecret": "TEST_KEY", "price": {"input": 1, "output": 10}}
        return {"id": "m", "version": "1.0.0", "provider": provider, "model": "mock-model", **known, **spec}
