import asyncio

import pytest

from everdict_dagster.judges.builtin import BuiltinJudge
from everdict_dagster.operations.evaluation.judge import Judging
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec


def score(grader, config, answer="", calls=(), duration_ms=None, requires=(), **case):
    spec = BuiltinJudgeSpec(id="j", version="1", kind="builtin", grader=grader, config=config, requires=requires)
    trace = [*(traces.tool_call("1", name, args) for name, args in calls), traces.message("assistant", answer)]
    run = Run(Case(id="c", task="t", **case), trace, answer, duration_ms=duration_ms)
    [result] = asyncio.run(
        Judging(BuiltinJudge(JudgeRef(id="j", version="1", digest="", kind="builtin"), spec)).score(run)
    ).scores
    return result


@pytest.mark.parametrize(
    ("mode", "answer", "expected", "passed"),
    [
        ("contains", "It is  PARIS,\nFrance", "is paris", True),
        ("contains", "Lyon", "Paris", False),
        ("exact", " Paris\n", "paris", True),
        ("exact", "It is Paris", "Paris", False),
        ("exact", '{"b":2,"a":1}', '{"a": 1, "b": 2}', True),
        ("exact", '{"b":1,"a":2}', '{"a": 1, "b": 2}', False),
        ("numeric", "25", "5", False),
        ("numeric", "It costs $1,000.", "1000", True),
        ("numeric", "1000.00", "1,000", True),
        ("numeric", "3 + 4 = 7", "Work: 1, 2\n#### 7", True),
        ("numeric", "7, or maybe 8", "7", False),
        ("numeric", "It is -5", "5", False),
        ("numeric", "a loss of -$5", "-5", True),
        ("numeric", "pages 3-5", "5", True),
        ("numeric", "1,2,3", "3", True),
        ("numeric", "0.5", "5", False),
        ("numeric", ".5", "1/2", True),
        ("numeric", "1e3", "1000", True),
        ("numeric", "12345678901234567891", "12345678901234567890", False),
        ("numeric", "no idea", "0", False),
    ],
)
def test_answer_match(mode, answer, expected, passed):
    assert score("answer-match", {"mode": mode}, answer, expected=expected).passed is passed


def test_a_case_without_an_expected_answer_is_unmeasured():
    result = score("answer-match", {}, "anything")
    assert (result.status, result.reason, result.value) == ("unmeasured", "missing_evidence", None)


def test_regex():
    assert score("regex", {"pattern": r"\d{4}"}, "in 1999").passed
    assert not score("regex", {"pattern": "(?i)sorry", "absent": True}, "Sorry!").passed


@pytest.mark.parametrize(
    ("answer", "told"),
    [('{"n": 1}', None), ('```json\n{"n": 1}\n```', None), ('{"n": "1"}', "$.n: '1' is not"), ("one", "not JSON")],
)
def test_json_schema(answer, told):
    result = score("json-schema", {"schema": {"properties": {"n": {"type": "integer"}}}}, answer)
    assert result.passed if told is None else (told in result.detail and result.passed is False)


@pytest.mark.parametrize(
    ("config", "passed"),
    [
        ({"expect": ["book", "search"]}, True),
        ({"expect": ["book", "search"], "mode": "in_order"}, False),
        ({"expect": ["search", "book"], "mode": "in_order"}, True),
        ({"expect": ["search", "book"], "mode": "exact"}, False),
        ({"expect": ["search", {"name": "search", "args": {"day": 1.0}}]}, True),
        ({"expect": [{"name": "search", "args": {"day": True}}]}, False),
        ({"expect": ["book", "book"]}, False),
        ({"forbid": ["book"]}, False),
        ({}, True),
    ],
)
def test_tool_calls(config, passed):
    calls = [("search", {"day": 1, "to": "Oslo"}), ("search", {"day": 2}), ("book", {})]
    assert score("tool-calls", config, calls=calls, metadata={"expectedTools": "search, book"}).passed is passed


def test_measures_vote_only_with_a_limit():
    two = [("a", {}), ("b", {})]
    assert (score("steps", {}, calls=two).value, score("steps", {}, calls=two).passed) == (2, None)
    assert score("steps", {"max": 1}, calls=two).passed is False
    assert score("latency", {"max": 50}, duration_ms=20).passed is True
    assert score("latency", {}).status == score("cost", {}).status == "unmeasured"


def test_an_unmet_requirement_is_named():
    requires = [{"kind": "final_answer"}, {"kind": "tool_call", "name": "book"}]
    assert "lacks: tool_call book." in score("steps", {}, "done", [("search", {})], requires=requires).detail


def test_expected_tools_may_be_none_or_a_python_list():
    calls = [("a", {}), ("b", {})]
    assert score("tool-calls", {}, calls=calls, metadata={"expected_tools": []}).passed is False
    assert score("tool-calls", {}, metadata={"expected_tools": "[]"}).passed is True
    assert score("tool-calls", {}, calls=calls, metadata={"expected_tools": "['a', 'b']"}).passed is True
    assert score("tool-calls", {}, calls=calls, metadata={"expected_tools": "['a', 'b"}).status == "unmeasured"
    assert score("tool-calls", {"forbid": ["c"], "mode": "exact"}, calls=calls).passed is True


def test_no_built_in_reads_reasoning():
    answer = '<think>Oslo, {"n": "1"}</think>{"n": 1}'
    assert score("answer-match", {}, answer, expected="Oslo").passed is False
    assert score("regex", {"pattern": "Oslo"}, answer).passed is False
    assert score("json-schema", {"schema": {"properties": {"n": {"type": "integer"}}}}, answer).passed is True
