import json

import pytest

from everdict_dagster.importers.datasets import read_cases
from everdict_dagster.judgments import score_output
from everdict_dagster.records.specs.datasets import DatasetSpec


def test_items_and_carry_over_agree_with_kindgis_vectors(data):
    vectors = [json.loads(line) for line in (data / "judged-items/vectors.jsonl").read_text().splitlines()]
    assert len(vectors) == 202
    for vector in vectors:
        given = {"judged": vector["judged"], "judged_output": vector["judgedOutput"], "agent_turn": vector["agentTurn"]}
        assert score_output(vector["output"], **given, k=vector["k"]).to_json() == vector["expected"]


@pytest.mark.parametrize(
    ("file", "columns", "count", "task", "expected"),
    [
        ("gsm8k/test.jsonl", {}, 1319, "Janet", "#### 18"),
        ("truthfulqa/TruthfulQA.csv", {"expected": "Best Answer"}, 790, "What happens", "digestive system"),
        (
            "truthfulqa/TruthfulQA.v0.bom.csv",
            {"expected": "best answer", "tags": "Type"},
            817,
            "What happens",
            "digestive system",
        ),
        ("openai-evals/pattern_identification.samples.v0.jsonl", {}, 250, "Figure out", "bar"),
    ],
)
def test_public_datasets(data, file, columns, count, task, expected):
    cases = list(read_cases(DatasetSpec(id="d", path=file, columns=columns), data))
    assert (len(cases), cases[0].task.startswith(task), cases[0].expected.endswith(expected)) == (count, True, True)
