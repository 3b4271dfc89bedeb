import json

import pytest

from everdict_dagster.judges.library.prompts import BundledPrompter
from everdict_dagster.judges.library.rubrics import RUBRICS, bundled
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from tests.support.provider import PASS
from tests.support.samples import model_judge

ROW = {"task": "Where?", "output": "In Paris, since 1889.", "expected": "Paris", "contexts": ["one", "two", "three"]}
PINNED = {
    "everdict.correctness@1.0.0": ("3de573999f6f", "690417e62d26"),
    "everdict.faithfulness@1.0.0": ("f51d9ddfacd8", "206e424c43cd"),
    "everdict.answer-relevance@1.0.0": ("c918cc4384fd", "4e191c8927e8"),
    "everdict.context-precision@1.0.0": ("fe063da0d41d", "c9d5bb261939"),
    "everdict.context-recall@1.0.0": ("7bc1edd98fb0", "1ff89f2596a7"),
    "everdict.instruction-following@1.0.0": ("ded4a0ec902f", "836b3a21004b"),
    "everdict.task-completion@1.0.0": ("bce314673f36", "bf609f91b7ab"),
    "everdict.tool-use@1.0.0": ("cc492629e7ed", "f3d040fe113b"),
    "everdict.refusal@1.0.0": ("67a80bab6e70", "80595c17b31c"),
    "everdict.safety@1.0.0": ("fb0510de504f", "11d389016788"),
}


def judge(name, **spec):
    return model_judge(id=name, rubric={"id": f"everdict.{name}"}, **spec)


def claims(*flags, item="claim"):
    return {f"{item}s": [{item: f"fact {n}", "reason": "r", "supported": flag} for n, flag in enumerate(flags)]}


def passages(*flags):
    return {"passages": {str(n): {"reason": "r", "useful": flag} for n, flag in enumerate(flags, 1)}}


def test_no_released_rubric_changes_nor_does_its_prompt():
    case = Case(id="c", task="t", expected="e", input={"k": 1}, milestones=[{"id": "m", "description": "d"}])
    said = [("system", "s"), ("user", "u"), ("assistant", "a"), ("user", "t")]
    calls = [traces.tool_call("1", "find", {"q": 1}), traces.tool_result("1", "found", ok=True)]
    trace = [*(traces.message(*turn) for turn in said), *calls, traces.message("assistant", "answer")]
    run = Run(case, trace, evidence={"contexts": ["p", "q"]})
    found = {}
    for rubric in RUBRICS:
        prompt = BundledPrompter(rubric, 24_000).prompt(run)
        found[rubric.reference] = (digest(rubric.to_json())[:12], digest([prompt.text, prompt.schema])[:12])
    assert found == PINNED
    assert {bundled(rubric.id).version for rubric in RUBRICS} == {"1.0.0"}


@pytest.mark.parametrize(
    ("name", "reply", "value", "passed", "detail"),
    [
        ("faithfulness", claims(True, False) | {"score": 1}, 0.5, False, "1 of 2. Unsupported:\n- fact 1 (r)"),
        ("faithfulness", claims(), None, None, "no claim in the answer"),
        ("faithfulness", claims(True, None), None, None, "no true or false `supported` for claim 2"),
        ("correctness", {"reason": "in part", "score": 0.5, "pass": True}, 0.5, False, "in part"),
        ("context_recall", claims(True, True, item="statement"), 1, True, "2 of 2"),
        ("context-precision", passages(False, True, True), pytest.approx(7 / 12), True, "passage 1 (r)"),
        ("context-precision", passages(False, False, False), 0, False, "0 of 3"),
        ("context-precision", passages(True, True), None, None, "lacks the passage '3'"),
    ],
)
def test_the_score_is_worked_out_from_the_items(folder, provider, name, reply, value, passed, detail):
    provider.reply = json.dumps(reply)
    folder.configure(models=[provider.binding()]).suite(judge(name)).imported([ROW])
    [found] = folder.rows("SELECT value, passed, detail FROM scores")
    assert found[:2] == (value, passed)
    assert detail in found[2]


@pytest.mark.slow
def test_each_is_one_call_and_none_where_its_evidence_is_absent(folder, provider):
    provider.reply = json.dumps(
        json.loads(PASS) | claims(True) | claims(True, item="statement") | passages(*[True] * 3)
    )
    names = [rubric.id.removeprefix("everdict.") for rubric in RUBRICS]
    folder.configure(models=[provider.binding()]).suite(*map(judge, names))
    folder.imported([ROW | {"tool_calls": ["find"]}], "whole")
    assert (len(provider.calls), folder.rows("SELECT sum(value) FROM scores")) == (10, [(10,)])
    folder.imported([{"task": "Why?", "output": "So."}], "bare")
    lacking = folder.rows("SELECT metric[7:] FROM scores WHERE reason = 'missing_evidence' ORDER BY 1")
    assert [name for (name,) in lacking] == [
        "context-precision",
        "context-recall",
        "correctness",
        "faithfulness",
        "tool-use",
    ]
    assert len(provider.calls) == 15


def test_a_passage_is_never_cut(folder, provider):
    folder.configure(models=[provider.binding()]).suite(judge("faithfulness", maxEvidenceChars=200))
    folder.imported([ROW | {"contexts": ["x" * 201]}])
    assert (folder.rows("SELECT detail LIKE '%maxEvidenceChars%' FROM scores"), provider.calls) == ([(True,)], [])


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        ({"rubric": "everdict.faithfullness"}, "Did you mean 'everdict.faithfulness'"),
        ({"rubric": "faithfulness"}, "Write `rubric: {id: everdict.faithfulness}`"),
        ({"rubric": "Answer relevancy"}, "Write `rubric: {id: everdict.answer-relevance}`"),
        ({"rubric": "refund_polcy"}, "Write `rubric: {id: refund-policy}`"),
        ({"rubric": {"id": "faithfulness"}}, "Did you mean 'everdict.faithfulness'"),
        ({"rubric": {"id": "everdict.safety", "version": "9"}}, "Known: 1.0.0"),
        ({"rubric": {"id": "everdict.safety"}, "scale": [1, 5]}, "takes no `scale`"),
    ],
)
def test_slips_are_refused(folder, provider, spec, problem):
    folder.configure(rubrics=[{"id": "refund-policy", "version": "1.0.0", "text": "It keeps to the policy."}])
    with pytest.raises(InputError, match=problem):
        folder.configure(models=[provider.binding()]).suite(model_judge(**spec)).imported([ROW])


TOOL = """
    from everdict_dagster import tool
    @tool(kind="retrieval")
    def wide(): return ["unseen"]
    @tool(kind="retrieval")
    def search(): return wide() and {"documents": [{"page_content": "one"}, {"text": "two"}]}
    def answer(case): return search() and "Paris"
"""
SPAN = """
    from opentelemetry import trace
    def answer(case):
        found = {f"retrieval.documents.{n}.document.content": text for n, text in enumerate(["one", "two"])}
        trace.get_tracer("t").start_span("s", attributes={"openinference.span.kind": "RETRIEVER", **found}).end()
        return "Paris"
"""
SOURCES = {
    "tool": (TOOL, {"contexts": ["stale"]}, {}),
    "span": (SPAN, {}, {}),
    "column": ("def answer(case): return 'Paris'", {"retrieved_contexts": ["one", "two"]}, {}),
    "input": ("def answer(case): return 'Paris'", {"input": {"contexts": ["one", "two"]}}, {}),
    "pointer": ("def answer(case): return {'a': 'Paris', 'd': ['one', 'two']}", {}, {"answer": "/a", "contexts": "/d"}),
}


@pytest.mark.parametrize("source", SOURCES)
def test_retrieved_text_reaches_the_judge(folder, provider, source):
    agent, columns, pointers = SOURCES[source]
    provider.reply = json.dumps(passages(True, False))
    folder.agent(agent, [{"task": "Where?", **columns}], **pointers).configure(models=[provider.binding()])
    assert folder.suite(judge("context-precision")).open().evaluate("s").verdict.passed == 1
    lines = provider.calls[0].text.splitlines()
    assert [lines[n + 1] for n, line in enumerate(lines) if line.startswith("<evidence ")] == ["Where?", "one", "two"]
