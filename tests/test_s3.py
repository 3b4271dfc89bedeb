import io
import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import ECHO, MATCH, builtin, free_port, numbered_cases
from services import minio, use_s3
from test_store import COUNTER, SLOW_AGENT

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store.files import RemoteFiles
from everdict_dagster.store.log import Log


@pytest.fixture(scope="module")
def endpoint():
    with minio() as url:
        yield url


@pytest.fixture
def root(endpoint, folder, monkeypatch):
    bucket = f"b{secrets.token_hex(4)}"
    use_s3(monkeypatch, endpoint).mkdir(bucket)
    folder.configure(store=f"s3://{bucket}/evals")
    return folder.config["store"]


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


@pytest.mark.parametrize("size", [3, 101 << 20])
def test_create_never_overwrites_even_at_multipart_sizes(root, size):
    files = RemoteFiles(root)
    assert files.create("a", io.BytesIO(b"old"))
    assert files.create("a", io.BytesIO(b"old"))
    assert not files.create("a", io.BytesIO(bytes(size)))
    assert (files.names(""), files.filesystem.cat_file(f"{root}/a")) == (["a"], b"old")


def test_a_server_that_ignores_the_condition_gets_no_data(monkeypatch):
    with scripted(monkeypatch) as (files, puts), pytest.raises(StoreError, match="honours conditional writes"):
        files.create("a", io.BytesIO(b"one"))
    assert set(puts) == {"/bucket/.create-only"}


def test_a_conflict_with_a_write_under_way_is_tried_again(monkeypatch):
    with scripted(monkeypatch, 412, 409, 409) as (files, puts):
        assert files.create("a", io.BytesIO(b"one"))
    assert puts.count("/bucket/a") == 3


def test_a_refused_key_or_an_outage_is_never_an_empty_store(root, endpoint, folder, monkeypatch):
    folder.suite()
    use_s3(monkeypatch, endpoint, secret="mistaken")
    with pytest.raises(StoreError, match=f"Cannot read {root}/format.json: Forbidden"):
        folder.open()
    use_s3(monkeypatch, f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with pytest.raises(StoreError, match="Could not connect"):
        folder.open()


def test_an_absent_bucket_is_named(root, folder):
    with pytest.raises(StoreError, match="s3://absent/evals.*bucket does not exist"):
        folder.configure(store="s3://absent/evals").suite().imported([{"output": "a"}])


def test_every_operation_works_on_s3(root, folder):
    project = folder.agent(ECHO, numbered_cases(20)).suite(MATCH).open()
    assert project.evaluate("s", name="agent@1.0.0@a+b").verdict.passed == 20
    wrong = [case | {"output": "wrong"} for case in numbered_cases(20)]
    assert folder.imported(wrong, "b").verdict.failed == 20
    project = folder.suite(MATCH, builtin("steps")).open()
    project.rejudge("s")
    assert project.compare("s", "agent@1.0.0@a+b", "b").decision == "block"
    project.judgments.import_sheet("s", folder.write("sheet.csv", "evaluation,case_id,verdict\nb,c1,no"))
    assert folder.json("sql", "SELECT count(DISTINCT (run_id, judge_id)) AS n FROM scores") == [{"n": 80}]

    assert project.prune(keep=0)[0].pruned == ["b"]
    assert RemoteFiles(root).names("default/scores/s") == ["agent@1.0.0@a+b"]
    assert project.judged_sets.build("gold", suite="s").cases == 1
    assert not folder.has_store


def test_a_truncated_object_is_named(root, folder):
    folder.suite(MATCH).imported([{"output": "a", "expected": "a"}])
    s3 = RemoteFiles(root).filesystem
    [path] = s3.find(f"{root}/default/scores")
    s3.pipe_file(path, s3.cat_file(path)[:100])
    with pytest.raises(StoreError, match=path):
        folder.rows("FROM scores")


def test_racing_writers_each_decide_on_the_whole_log(root):
    def count(_):
        log = Log(RemoteFiles(root), "log", COUNTER)
        for _ in range(10):
            log.commit(lambda table: ([{"n": table.num_rows}], None))

    with ThreadPoolExecutor(4) as writers:
        list(writers.map(count, range(4)))
    assert Log(RemoteFiles(root), "log", COUNTER).table()["n"].to_pylist() == list(range(40))


def test_racing_processes_leave_every_row_once(root, folder):
    folder.agent(SLOW_AGENT, numbered_cases(150)).suite(MATCH, concurrency=2)
    writers = [folder.start("eval", "s", "--name", name) for name in ("shared", "shared", "own")]
    said = [writer.communicate()[1] for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 3, said
    assert folder.rows("SELECT count(*), count(*) FILTER (passed) FROM scores") == [(300, 300)]
