"""Real files with known answers: GSM8K (OpenAI) and tau-bench (Sierra)."""

import json
from itertools import permutations

import pytest

from tests.support.public_data import LAST_ANSWER, TAU, import_gsm8k
from tests.support.samples import builtin, code_judge, metric


def test_tau_bench_gives_its_published_figures(folder, data):
    folder.suite(builtin("steps"))
    card = folder.json(
        "import",
        "s",
        data / "tau-bench/gpt-4o-airline.json",
        "--name",
        "gpt-4o",
        *(f"--map={field}={source}" for field, source in TAU.items()),
    )
    assert list(card["trials"]["passPowK"].values()) == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    assert list(card["trials"]["passAtK"].values()) == pytest.approx([0.42, 0.5667, 0.66, 0.72], abs=5e-5)
    assert (card["cases"], card["runs"], round(card["verdict"]["stderr"], 4)) == (50, 200, 0.0522)
    assert folder.json("sql", "SELECT count(*) AS n FROM events WHERE kind = 'tool_call'") == [{"n": 1164}]


@pytest.mark.slow
def test_gsm8k_compared(folder, data):
    folder.configure(runtime="local").suite(code_judge(LAST_ANSWER))
    for system in ("175b_finetuning", "175b_verification"):
        import_gsm8k(folder, data, system)
    forward = folder.json("compare", "s", "175b_finetuning", "175b_verification")
    assert (len(forward["fixed"]), len(forward["broke"]), forward["decision"]) == (360, 76, "pass")
    assert (round(forward["verdict"]["delta"], 4), round(forward["verdict"]["stderr"], 4)) == (0.2153, 0.0147)
    assert folder.json("compare", "s", "175b_verification", "175b_finetuning", status=1)["decision"] == "block"


@pytest.mark.slow
def test_one_system_compared_with_itself_always_passes(folder, data):
    project, mapping = folder.suite().open(), TAU
    for trial in "0123":
        project.import_runs(
            "s", data / "tau-bench/gpt-4o-airline.json", name=trial, mapping=mapping, where={"trial": trial}
        )
    comparisons = [project.compare("s", *pair) for pair in permutations("0123", 2)]
    assert [comparison.decision for comparison in comparisons] == ["pass"] * 12
    flips = [len(comparison.broke + comparison.fixed) for comparison in comparisons]
    assert (min(flips), max(flips)) == (11, 19)


@pytest.mark.parametrize(
    ("judge", "n", "correct", "kappa"),
    [
        ("GPT-4.Vanilla", (100, 100), (95, 96), 0.8977),
        ("GPT-4.CoT", (100, 100), (94, 95), 0.8777),
        ("LLaMA2.CoT", (100, 100), (72, 79), 0.4540),
        ("PaLM2.Vanilla", (98, 98), (78, 88), None),
    ],
)
def test_llmbars_judges_against_its_authors_labels(folder, data, judge, n, correct, kappa):
    """The question is whether the first output is the better one."""
    pairs = json.loads((data / f"llmbar/Natural.{judge}.result.json").read_text())
    orders = {"score.original": "swap = False", "score.swapped": "swap = True"}
    winners = [
        {name: {"1": 1, "2": 0}.get(pair["results"][0][order]["winner"]) for name, order in orders.items()}
        for pair in pairs
    ]
    folder.suite().imported(
        [{"task": pair["input"], "output": pair["output_1"]} | won for pair, won in zip(pairs, winners, strict=True)]
    )
    sheet = "evaluation,case_id,verdict\n" + "".join(
        f"e,{row},{pair['label'] == 1}\n" for row, pair in enumerate(pairs)
    )
    folder.cli("judgments", "import", "s", folder.write("labels.csv", sheet))
    original = folder.json("calibrate", "s", "--judge", "original", "--judge", "swapped")
    both = (original, original["others"][0])
    assert [(one["n"], round(one["accuracy"] * one["n"]), one["unmeasured"]) for one in both] == [
        (count, right, 100 - count) for count, right in zip(n, correct, strict=True)
    ]
    assert kappa in (None, round(original["kappa"], 4))


@pytest.mark.parametrize(("k", "published"), [(5, [0, 0.8, 0]), (10, [0.2, 0.7, 0])])
@pytest.mark.slow
def test_trec_evals_precision(folder, data, k, published):
    judged = [line.split() for line in (data / "trec-eval/qrels.test").read_text().splitlines()]
    folder.write(
        "labels.csv",
        "case_id,item,verdict\n" + "".join(f"{topic},{doc},{int(int(grade) > 0)}\n" for topic, _, doc, grade in judged),
    )
    ranked = sorted(
        (line.split() for line in (data / "trec-eval/results.test").read_text().splitlines()),
        key=lambda row: (float(row[4]), row[2]),
        reverse=True,
    )
    rows = [
        {"id": topic, "output": [{"id": row[2]} for row in ranked if row[0] == topic]}
        for topic in ("301", "302", "303")
    ]
    folder.configure(judgedSets=[{"id": "trec", "suite": "s", "labels": "labels.csv"}])
    folder.suite(builtin("judged-items", k=k, maxList=500), dataset="trec").cli("judged-set", "build", "trec")
    card = folder.imported(rows)
    by_topic = "SELECT list(value ORDER BY case_id) FROM scores WHERE metric = 'judge:judged-items:{}'"
    assert folder.rows(by_topic.format("coverageAtK")) == [([1, 1, 1],)]
    assert folder.rows(by_topic.format("weightedPrecisionAtK"))[0][0] == pytest.approx(published)
    assert metric(card, "judge:judged-items:weightedPrecisionAtK").mean == pytest.approx(
        {5: 0.2667, 10: 0.3}[k], abs=5e-5
    )
