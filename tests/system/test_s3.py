import io
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store.files import RemoteFiles
from everdict_dagster.store.log import Log
from tests.support.processes import free_port
from tests.support.samples import COUNTER, ECHO, MATCH, SLOW_AGENT, builtin, numbered_cases
from tests.support.services import use_s3


@pytest.fixture
def root(s3_endpoint, folder, monkeypatch):
    bucket = f"b{secrets.token_hex(4)}"
    use_s3(monkeypatch, s3_endpoint).mkdir(bucket)
    folder.configure(store=f"s3://{bucket}/evals")
    return folder.config["store"]


@pytest.mark.parametrize("size", [3, 101 << 20])
def test_create_never_overwrites_even_at_multipart_sizes(root, size):
    files = RemoteFiles(root)
    assert files.create("a", io.BytesIO(b"old"))
    assert files.create("a", io.BytesIO(b"old"))
    assert not files.create("a", io.BytesIO(bytes(size)))
    assert (files.names(""), files.filesystem.cat_file(f"{root}/a")) == (["a"], b"old")


def test_a_refused_key_or_an_outage_is_never_an_empty_store(root, s3_endpoint, folder, monkeypatch):
    folder.suite()
    use_s3(monkeypatch, s3_endpoint, secret="mistaken")
    with pytest.raises(StoreError, match=f"Cannot read {root}/format.json: .*signature"):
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
