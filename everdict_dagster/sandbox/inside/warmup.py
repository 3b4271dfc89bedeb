"""Run once in a worker, before it forks: one dummy call through a model SDK.

A first call imports hundreds of modules and builds the reply's types. Done here, no judge pays for that.
"""

from __future__ import annotations

import importlib
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

_USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "input_tokens": 1, "output_tokens": 1}
_REPLY = {
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": ""}}],
    "content": [{"type": "text", "text": ""}],
    "usage": _USAGE,
}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        body = json.dumps(_REPLY).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-type: application/json\r\n\r\n" + body)


def warm(sdk: str, network: bool) -> None:
    if not network:  # there is no one to verify, and each new client would read every certificate
        for method in ("load_verify_locations", "load_default_certs", "set_default_verify_paths"):
            setattr(ssl.SSLContext, method, lambda *_, **__: None)
    module = importlib.import_module(sdk)
    with HTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.timeout = 20
        serving = threading.Thread(target=server.handle_request)
        serving.start()
        try:
            kind = module.OpenAI if sdk == "openai" else module.Anthropic
            with kind(api_key="none", base_url=f"http://127.0.0.1:{server.server_port}", max_retries=0) as client:
                resource = client.chat.completions if sdk == "openai" else client.messages
                resource.create(model="none", max_tokens=1, messages=[{"role": "user", "content": ""}])
        finally:
            serving.join()
