"""An agent behind a URL on the loopback, which does what a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import ThreadingHTTPServer

from tests.support.provider import DROP, Call, Handler


@dataclass
class Raw:
    text: str
    kind: str = "text/plain"
    status: int = 200
    headers: dict = field(default_factory=dict)


def events(*data):
    lines = (item if isinstance(item, str) else json.dumps(item) for item in data)
    return Raw("".join(f"data: {line}\r\n\r\n" for line in lines), "text/event-stream")


class _Handler(Handler):
    def do_POST(self):  # noqa: N802
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        call = Call(self.path, {name.lower(): value for name, value in self.headers.items()}, body, 0)
        self.server.calls.append(call)
        reply = self.server.reply(call) if callable(self.server.reply) else self.server.reply
        if reply is DROP:
            self.close_connection = True
            return
        raw = reply if isinstance(reply, Raw) else Raw(json.dumps(reply), "application/json")
        data = raw.text.encode()
        with suppress(OSError):
            self.send_response(raw.status)
            for name, value in {"content-type": raw.kind, "content-length": len(data), **raw.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)


@contextmanager
def serving_agent():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.calls, server.reply, server.url = [], {"reply": "4"}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
