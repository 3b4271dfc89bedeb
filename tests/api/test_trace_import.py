import base64
import copy
import gzip
import json
import struct
import warnings
import zipfile
import zlib
from compression import zstd

import pytest

from everdict_dagster.importers.traces import files
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from tests.support.samples import MATCH, metric
from tests.support.traces import CHAT, TRACE, otlp, read, span, spent, tokens, told

pytestmark = pytest.mark.filterwarnings("ignore::everdict_dagster.records.base.errors.EverdictWarning")


def test_inspect_logs_keep_their_accuracy(data, folder):
    project = folder.suite().open()
    card = project.import_runs("s", data / "traces-inspect/theory-of-mind.eval", name="mind")
    accuracy = metric(card, "model_graded_fact")
    assert (accuracy.mean, accuracy.stderr) == pytest.approx((0.83, 0.0378), abs=1e-4)
    with pytest.warns(EverdictWarning, match="cancelled"):
        card = project.import_runs("s", data / "traces-inspect/popularity.json", name="popularity")
    assert (card.runs, metric(card, "match").mean) == (3, pytest.approx(2 / 3))


def test_a_trace_over_two_files_with_three_forms_of_its_id_is_one_run(folder):
    encoded = span(2, CHAT | tokens(7, 3), trace=base64.b64encode(bytes.fromhex(TRACE)).decode())
    encoded["parentSpanId"] = base64.b64encode((10).to_bytes(8)).decode()
    root = span(10, {"gen_ai.operation.name": "invoke_agent"} | tokens(7, 3), start=1, end=9, trace=TRACE.upper())
    root["spanId"] = root["spanId"].upper()
    lines = f"{json.dumps(otlp(root))}\n{json.dumps(otlp(span(3, {})))}\n"
    (recorded,) = read(folder.write("a.jsonl", [otlp(encoded)]), folder.write("b.json", lines))
    assert (recorded.run.case.id, spent(recorded.run), recorded.run.duration_ms) == (TRACE, (1, 7, 3), 8)


def test_runs_join_the_dataset_and_get_list_prices(folder):
    folder.write("d.jsonl", [{"id": name, "task": f"say {name}", "expected": name} for name in "ab"])
    folder.configure(datasets=[{"id": "d", "path": "d.jsonl"}]).suite(MATCH, dataset="d")
    by_id = span(1, CHAT | tokens(10**6, 0) | {"everdict.case_id": "a", "output.value": "a"})
    unlisted = {"llm.model_name": "our-own", "input.value": "say b\n", "output.value": "b"} | tokens(1, 1)
    assert folder.imported([otlp(by_id, span(1, unlisted, trace="cd" * 16))]).verdict.passed == 2
    costs = folder.rows("SELECT case_id, usd FROM events WHERE kind = 'llm_call' ORDER BY 1")
    assert costs == [("a", pytest.approx(0.15)), ("b", None)]


def test_conversations_without_a_table_around_them(folder):
    turns = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "hello"}]
    bare, with_system = read(
        folder.write("a.json", json.dumps(turns, indent=1)),
        folder.write("b.json", json.dumps({"system": [{"type": "text", "text": "Be kind."}], "messages": turns})),
    )
    assert told(bare.run) == [("user", "hi"), ("assistant", "hello")]
    assert told(with_system.run) == [("system", "Be kind."), *told(bare.run)]


def inspect_log(*samples):
    return {"status": "success", "eval": {"task": "t"}, "samples": list(samples)}


SAMPLE = {"id": 1, "epoch": 1, "input": "q", "target": ["a"], "messages": [{"role": "user", "content": "q"}]}


def test_inspect_scores_epochs_and_errors(folder):
    values = {"grade": "P", "flag": True, "parts": {"x": "C", "y": 0.25}, "judge": "N", "mood": "glad"}
    scored = SAMPLE | {"scores": {name: {"value": value} for name, value in values.items()}}
    log = inspect_log(scored, SAMPLE | {"epoch": 2, "error": {"message": "boom"}})
    with pytest.warns(EverdictWarning, match="'mood'.*: 1"):
        first, second = read(folder.write("log.json", json.dumps(log)))
    expected = {"grade": 0.5, "flag": 1, "parts.x": 1, "parts.y": 0.25, "recorded:judge": 0, "mood": None}
    assert {score.metric: score.value for score in first.scores} == expected
    assert (first.run.case.expected, second.trial, second.run.status, second.run.error) == ("a", 1, "failed", "boom")


def test_an_eval_archive_packed_with_zstandard(folder):
    content, path = json.dumps(SAMPLE).encode(), folder.path / "log.eval"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("samples/1_epoch_1.json", zstd.compress(content[:20]) + zstd.compress(content[20:]))
    packed = bytearray(path.read_bytes())
    directory = packed.index(b"PK\x01\x02")
    struct.pack_into("<H4xI", packed, directory + 10, 93, zlib.crc32(content))
    struct.pack_into("<I", packed, directory + 24, len(content))
    assert read(folder.write("log.eval", bytes(packed)))[0].run.case.task == "q"


INGESTED = {
    "caseId": "a",
    "trace": [{"t": 5, "kind": "message", "role": "user", "text": "q"}],
    "evidence": {"finalAnswer": "done", "custom": {"note": "n"}},
    "scores": [{"graderId": "g", "metric": "m", "value": 0.2, "pass": True}],
}


def test_an_ingest_body(folder):
    body = {"traces": [INGESTED, INGESTED | {"failure": {"class": "infra", "message": "no node"}, "scores": []}]}
    run = read(folder.write("body.jsonl", [body]))[0].run
    assert (run.answer, run.evidence["custom"], run.snapshot["headSha"]) == ("done", {"note": "n"}, "ingested")
    card = folder.suite().imported([body])
    assert (card.cases, card.runs, card.verdict.passed, card.verdict.undecided) == (1, 2, 1, 1)


WHOLE = json.dumps(otlp(span(1, CHAT)))


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("t.jsonl", f"{WHOLE}\n{WHOLE[:90]}", "line 2.*cut off"),
        ("t.json", WHOLE[:90], "cut off"),
        ("t.jsonl", f'{WHOLE}\n{{"output": "x"}}', "line 2: unknown format"),
        ("t.json", '{"what": 1}', "Known: .*OTLP.*Langfuse.*Inspect.*ATIF"),
        ("t.pb", "", "Known: .*OTLP"),
        ("t.eval", "PK", "cut off, damaged"),
        ("t.json", json.dumps(otlp(span(1, {}, parent=2), span(2, {}, parent=1))), "its own ancestor"),
        ("t.json", json.dumps({"traces": [INGESTED | {"trace": [{"kind": "mesage"}]}]}), "trace 1, event 1"),
    ],
)
def test_a_bad_file_imports_nothing(folder, name, content, problem):
    with pytest.raises(InputError, match=problem):
        folder.suite().open().import_runs("s", folder.write(name, content), name="e")
    assert not folder.has_store


def test_where_is_for_tables_and_map_makes_one(folder):
    with pytest.raises(InputError, match="--where applies only"):
        folder.suite().imported([otlp(span(1, CHAT))], where={"a": "b"})
    assert folder.imported([span(1, {}), span(2, {})], mapping={"output": "name"}).runs == 2


def test_archives_that_expand_too_far_are_refused(folder, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT_BYTES", 1 << 20)
    with zipfile.ZipFile(folder.path / "t.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("samples/1.json", " " * (4 << 20))
    for path in (folder.path / "t.eval", folder.write("t.jsonl.gz", gzip.compress(b"\n" * (4 << 20)))):
        with pytest.raises(InputError, match="expands .* 1 MiB"):
            read(path)


def damaged(value):
    """Copies with one value, at any depth, replaced by one of another type."""
    yield from (None, "x", -1, [1], {"a": None})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for other in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = other
            yield changed


TURN = {"role": "assistant", "content": "a", "tool_calls": [{"id": "c", "function": {"name": "f"}}]}
STEP = {"source": "agent", "message": "m", "tool_calls": [{"tool_call_id": "c", "function_name": "f"}]}
OBSERVATION = {
    "id": "o",
    "type": "GENERATION",
    "startTime": "2025-01-01T00:00:00Z",
    "output": TURN,
    "usage": {"input": 1},
}


@pytest.mark.parametrize(
    "document",
    [
        otlp(span(1, CHAT | tokens(1, 1), events=[{"name": "gen_ai.choice", "attributes": {"message": TURN}}])),
        {"traceID": "a", "spans": [{"spanID": "b", "operationName": "o", "startTime": 1, "tags": [{"key": "k"}]}]},
        {"trace": {"id": "t", "scores": [{"name": "n", "value": 1}]}, "observations": [OBSERVATION]},
        inspect_log(SAMPLE | {"messages": [TURN], "scores": {"s": {"value": "C"}}, "metadata": {}}),
        {"schema_version": "ATIF-v1.7", "session_id": "s", "steps": [STEP | {"metrics": {"prompt_tokens": 1}}]},
        {"traces": [INGESTED]},
        {"id": "r", "run_type": "llm", "outputs": TURN, "extra": {"metadata": {}}, "feedback_stats": {"s": {"avg": 1}}},
        {"span_id": "s", "root_span_id": "s", "span_attributes": {"type": "llm"}, "metrics": {"start": 1}},
        {"context.trace_id": "t", "context.span_id": "s", "name": "n", "start_time": 1, "attributes.llm": {"a": 1}},
        {"info": {"assessments": [{"name": "n", "feedback": {"value": 1}}]}, "data": {"spans": [span(1, {})]}},
        {"request": {"messages": [TURN]}, "response": {"choices": [{"message": TURN}], "usage": {"input_tokens": 1}}},
    ],
)
def test_any_malformed_shape_is_read_or_refused_by_place(folder, document):
    refusals = []
    for variant in damaged(document):
        try:
            with warnings.catch_warnings(action="ignore"):
                read(folder.write("t.jsonl", [variant]))
        except InputError as refusal:
            refusals.append(str(refusal))
    assert refusals
    assert all("t.jsonl" in refusal for refusal in refusals)
