"""Each shortcut for plain rows must give what the long way gives."""

from collections import Counter
from unittest import mock

from hypothesis import example, given, settings
from hypothesis import strategies as st

from everdict_dagster.importers import plain_rows
from everdict_dagster.importers.run_tables import RunTable
from everdict_dagster.importers.tables import Row
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import dump
from everdict_dagster.records.base.record import Spec
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.redaction import redacted
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.store import stretches, tables

TEXTS = st.sampled_from(["Where?", " é😀\n", "", " ", "1", "[1]", ' {"a": 1}', "data:image/png;base64,AA=="])
CELLS = TEXTS | st.sampled_from([None, 2, 2.0, float("nan"), True, 2**70, ["x", "y"], {"kind": "prompt"}, [1e400]])
NAMES = ["id", "trial", "expected", "answer", "topic", "Model", "system", "score", "options", "image", "env", "tags"]
ROWS = st.tuples(
    st.fixed_dictionaries({"task": TEXTS, "output": TEXTS})
    | st.fixed_dictionaries({"inputs": TEXTS, "outputs": CELLS}),
    st.dictionaries(st.sampled_from(NAMES), CELLS, max_size=3),
).map(lambda parts: parts[0] | parts[1])


def read(values, *, all_text=False):
    notes = Counter()
    try:
        [recorded] = RunTable({}, {}, notes, LabelForm()).read([Row("here", dict(values), all_text)])
    except InputError as refusal:
        return None, str(refusal)
    recorded.run.id, recorded.labels = "", list(recorded.labels)
    return recorded.run, repr((recorded, notes))


@settings(max_examples=200)
@given(ROWS, st.booleans())
@example({"inputs": "Where?", "outputs": "Here.", "reference_outputs": '{"answer": "Here"}'}, True)
@example({"task": "Which?", "output": "B", "A": "x", "B": "y", "C": "z"}, False)
@example({"task": "Which?", "output": "B", "target_scores": {"x": 0, "y": 1}}, False)
def test_a_plain_row_is_read_as_any_other(values, all_text):
    quickly = read(values, all_text=all_text)[1]
    with mock.patch.multiple(plain_rows, are_only_metadata=lambda _: False, is_plain=lambda *_: False):
        assert quickly == read(values, all_text=all_text)[1]


@settings(max_examples=200)
@given(ROWS, st.booleans())
def test_a_run_at_hand_is_the_run_that_is_read_back(values, is_redacted):
    if run := read(values)[0]:
        run = redacted(run, str) if is_redacted else run
        columns = tables.run_columns(Evaluation(suite="s", name="e", cases=1, runs=1), [run])
        row = stretches.row_at(columns, 0)
        assert row["case_json"] == dump(Spec.to_json(run.case))
        at_hand, read_back = tables.as_stored(run, columns, 0), tables.run_of(row)
        assert (repr(at_hand), at_hand.case.model_fields_set) == (repr(read_back), read_back.case.model_fields_set)
        assert at_hand == read_back


def test_a_case_that_was_added_to_in_place_keeps_that():
    case = Case(id="a", task="t")
    case.tags.append("new")
    case.metadata["topic"] = "x"
    assert case.to_json() == {"id": "a", "task": "t", "tags": ["new"], "metadata": {"topic": "x"}}
