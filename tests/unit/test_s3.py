import io
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store.files import RemoteFiles
from tests.support.services import use_s3


@contextmanager
def scripted(monkeypatch, *statuses):
    """An empty store whose server answers PUTs with these statuses, and then with 200. Gives the paths put too."""
    puts = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            status = statuses[len(puts)] if len(puts) < len(statuses) else 200
            puts.append(self.path)
            code = {409: "ConditionalRequestConflict", 412: "PreconditionFailed"}.get(status)
            self.answer(status, f"<Error><Code>{code}</Code><Message>{code}</Message></Error>" if code else "")

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        use_s3(monkeypatch, f"http://127.0.0.1:{server.server_port}")
        yield RemoteFiles("s3://bucket"), puts
        server.shutdown()


@pytest.mark.slow
def test_a_server_that_ignores_the_condition_gets_no_data(monkeypatch):
    with scripted(monkeypatch) as (files, puts), pytest.raises(StoreError, match="honours conditional writes"):
        files.create("a", io.BytesIO(b"one"))
    assert set(puts) == {"/bucket/.create-only"}


@pytest.mark.slow
def test_a_conflict_with_a_write_under_way_is_tried_again(monkeypatch):
    with scripted(monkeypatch, 412, 409, 409) as (files, puts):
        assert files.create("a", io.BytesIO(b"one"))
    assert puts.count("/bucket/a") == 3
