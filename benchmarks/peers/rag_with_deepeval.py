"""DeepEval's four RAG metrics, and correctness as a one-call GEval. Usage: ROWS URL [--no-reasons]"""

import json
import os
import sys
from pathlib import Path

os.environ.update(DEEPEVAL_UPDATE_WARNING_OPT_IN="0", DEEPEVAL_DISABLE_DOTENV="1", DEEPEVAL_TELEMETRY_OPT_OUT="1")

from deepeval import metrics, models, test_case

model = models.OpenAIModel("gpt-4.1-mini", api_key="none", base_url=sys.argv[2])
options = {"model": model, "async_mode": False, "include_reason": "--no-reasons" not in sys.argv}
judges = [
    metrics.GEval(
        name="correctness",
        evaluation_steps=["Does the actual output agree with the expected output?"],
        evaluation_params=[test_case.SingleTurnParams.ACTUAL_OUTPUT, test_case.SingleTurnParams.EXPECTED_OUTPUT],
        model=model,
        async_mode=False,
    ),
    metrics.FaithfulnessMetric(**options),
    metrics.AnswerRelevancyMetric(**options),
    metrics.ContextualPrecisionMetric(**options),
    metrics.ContextualRecallMetric(**options),
]
cases = [
    test_case.LLMTestCase(
        input=row["task"],
        actual_output=row["output"],
        expected_output=row["expected"],
        retrieval_context=row["contexts"],
    )
    for row in map(json.loads, Path(sys.argv[1]).read_text().splitlines())
]
print(sum(all(judge.measure(case, _show_indicator=False) >= 0 for judge in judges) for case in cases))
