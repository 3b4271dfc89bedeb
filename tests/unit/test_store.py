import io
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation, now
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Exchange, Execution, JudgeRef, Score
from everdict_dagster.store import parquet, stretches, tables
from everdict_dagster.store.files import Files
from everdict_dagster.store.log import Log
from everdict_dagster.store.staged import Staged
from everdict_dagster.store.store import Store
from tests.support.samples import COUNTER


def test_threads_that_arrive_together_share_one_database(tmp_path):
    store = Store(str(tmp_path))
    with ThreadPoolExecutor(8) as threads:
        databases = list(threads.map(lambda _: store.queries._database, range(8)))
    assert len(set(map(id, databases))) == 1


def test_create_never_overwrites_and_takes_equal_bytes_as_success(tmp_path):
    files = Files(str(tmp_path))
    assert files.create("a/b", io.BytesIO(b"one"))
    assert files.create("a/b", io.BytesIO(b"one"))
    assert not files.create("a/b", io.BytesIO(b"on"))
    assert [(file.name, file.read_bytes()) for file in (tmp_path / "a").iterdir()] == [("b", b"one")]


@pytest.mark.slow
def test_a_long_log_is_read_from_a_few_snapshots(tmp_path, monkeypatch):
    log = Log(Files(str(tmp_path)), "log", COUNTER)
    for n in range(1100):
        log.append({"n": n})
    read, real = [], parquet.read
    monkeypatch.setattr(parquet, "read", lambda files, path: read.append(path) or real(files, path))
    assert Log(Files(str(tmp_path)), "log", COUNTER).table()["n"].to_pylist() == list(range(1100))
    assert len(read) == len([1024, 32, 32, 8, 1, 1, 1, 1])


def test_a_log_goes_on_from_the_snapshots_of_format_1(tmp_path, monkeypatch):
    def append(numbers):
        log = Log(Files(str(tmp_path)), "log", COUNTER)
        for n in numbers:
            log.append({"n": n})

    with monkeypatch.context() as then:
        then.setattr("everdict_dagster.store.log._SPANS", (32, 1024))
        append(range(85))
    append(range(85, 105))
    spans = [tuple(map(int, file.stem.split("-"))) for file in sorted((tmp_path / "log/snapshots").iterdir())]
    assert spans == [(1, 32), (33, 64), (65, 96), (97, 104)]
    assert Log(Files(str(tmp_path)), "log", COUNTER).table()["n"].to_pylist() == list(range(105))


def test_rows_come_out_the_same_beside_a_large_one():
    judge = JudgeRef(id="j", version="1", digest="d", kind="code")
    execution = Execution([Score("judge:j", 1, True, detail="é\0")], exchanges=[Exchange("k", "r", "t", None)])
    executions = [execution, Execution([], raw="x" * 1_100_000)]
    runs = [Run(Case(id=name, task="t"), []) for name in "ab"]
    keys = tables.run_keys(Evaluation(suite="s", name="e", cases=2, runs=2), runs)
    small, large = stretches.encode(tables.execution_columns(keys, judge, executions))
    both = stretches.table_of([small, large], tables.EXECUTIONS)
    assert both[:1] == stretches.table_of([small], tables.EXECUTIONS)
    assert (both["case_id"].to_pylist(), both["raw"][1].as_py()) == (["a", "b"], executions[1].raw)


TEXTS = st.sampled_from(["", "é\0\n😀", "x" * 300_000, "y" * 600_000])
ROWS = st.fixed_dictionaries(
    {
        "tags": st.none() | st.lists(TEXTS, max_size=2),
        "n": st.none() | st.integers(-(2**63), 2**63 - 1),
        "trace": st.none() | TEXTS,
    }
)


@settings(max_examples=40)
@given(st.lists(st.lists(ROWS, min_size=1, max_size=8), min_size=1, max_size=5))
def test_stretches_of_any_size_keep_their_rows_whole_and_in_order(tmp_path_factory, given_stretches):
    schema = pa.schema({"tags": tables.TEXTS, "n": tables.INTEGER, "trace": tables.TEXT})
    every = [{name: [row[name] for row in rows] for name in schema.names} for rows in given_stretches]
    files = Files(str(tmp_path_factory.mktemp("staged")))
    with Staged(schema) as staged:
        for columns in every:
            staged.add(columns)
        staged.publish(files, "rows.parquet")
    lines = [line for columns in every for line in stretches.encode(columns)]
    expected = [row for rows in given_stretches for row in rows]
    assert stretches.table_of(lines, schema).to_pylist() == expected
    assert parquet.read(files, "rows.parquet").to_pylist() == expected


def test_an_array_of_many_values_is_whole():
    values = [f"{number:040}" for number in range(50_000)]
    assert parquet.array_of(values, tables.TEXT).to_pylist() == values


def test_two_writers_of_equal_rows_in_one_microsecond_both_count(tmp_path, monkeypatch):
    moment = now()
    monkeypatch.setattr("everdict_dagster.store.log.now", lambda: moment)
    ours, theirs = (Log(Files(str(tmp_path)), "log", COUNTER) for _ in range(2))

    def decide(table):
        if not table.num_rows:
            theirs.append({"n": 0})
        return [{"n": table.num_rows}], None

    ours.commit(decide)
    assert ours.table()["n"].to_pylist() == [0, 1]
