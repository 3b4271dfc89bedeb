import pydantic_core
import pytest
from hypothesis import given
from hypothesis import strategies as st

from everdict_dagster.records.base import names
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import canonical, dump_bytes, plain
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.judge_context import judge_context
from everdict_dagster.records.data.runs import Run


@pytest.mark.parametrize(
    ("versions", "highest"),
    [
        (["1.9.0", "1.10.0", "1.2.0"], "1.10.0"),
        (["1.0.0", "1.0.0-rc.1"], "1.0.0"),
        (["2.0.0-rc.10", "2.0.0-rc.2", "1.0.0"], "2.0.0-rc.10"),
        (["v2", "10", "9.1"], "10"),
        (["0.0.1", "beta"], "0.0.1"),
        (["beta", "alpha"], "alpha"),
    ],
)
def test_latest_follows_semver(versions, highest):
    assert names.latest(versions) == highest


@pytest.mark.parametrize("name", ["../x", "a/b", "a\\b", "", ".hidden", "a..b", "a b", "x\n", "a*", "x" * 201])
def test_a_name_that_is_no_safe_folder_is_refused(name):
    with pytest.raises(InputError, match="cannot name"):
        names.check_name("an evaluation", name)


def test_canonical_json_compares_as_javascript_does_but_keeps_big_integers():
    assert canonical({"b": 1.0, "a": [2]}) == canonical({"a": [2.0], "b": 1})
    assert canonical(True) != canonical(1)
    assert len({canonical(2**53), canonical(2**53 + 1), canonical(str(2**53))}) == 3


SCALARS = st.none() | st.booleans() | st.integers() | st.floats(-1e15, 1e15) | st.just(float("nan")) | st.text()


@given(
    st.recursive(
        SCALARS | st.datetimes() | st.builds(Case, id=st.just("a"), task=st.text()),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text() | st.integers(), inner),
    )
)
def test_json_text_is_pydantics_since_stored_keys_are_digests_of_that(value):
    assert dump_bytes(value) == pydantic_core.to_json(value, inf_nan_mode="null")


@given(st.text(st.characters(min_codepoint=0xD7F0, max_codepoint=0xE010, categories=["Cs", "Co"])))
def test_any_text_can_be_stored(text):
    assert len(plain({"text": text})["text"].encode()) >= len(text)


def test_the_wire_context_has_defaults_and_no_made_up_price():
    trace = [
        traces.message("system", "Be brief"),
        {"t": 0, "kind": "infra", "scope": "service", "message": "up"},
        traces.llm_call("m", 1, 2),
    ]
    context = judge_context(Run(Case(id="a", task="t"), trace))
    assert context["case"] == {
        "id": "a",
        "task": "t",
        "env": {"kind": "prompt"},
        "graders": [],
        "timeoutSec": 1800,
        "tags": [],
    }
    assert "evidence" not in context
    assert [event["kind"] for event in context["trace"]] == ["span", "llm_call"]
    assert "cost" not in context["trace"][1]
    assert context["trace"][1]["usage"] == {"inputTokens": 1, "outputTokens": 2}
