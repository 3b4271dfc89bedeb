"""DeepEval at its fastest: one call a case, one HTTP client, no cache. Usage: ROWS URL CONCURRENCY"""

import json
import os
import sys
from pathlib import Path

import openai

os.environ.update(DEEPEVAL_UPDATE_WARNING_OPT_IN="0", DEEPEVAL_DISABLE_DOTENV="1", DEEPEVAL_NO_INSPECT_PROMPT="1")

import deepeval
from deepeval import metrics, models, test_case
from deepeval.evaluate import AsyncConfig, CacheConfig, DisplayConfig

rows = map(json.loads, Path(sys.argv[1]).read_text().splitlines())
judge = metrics.GEval(
    name="j",
    evaluation_steps=["Does the answer say where the parcel is?"],
    evaluation_params=[test_case.SingleTurnParams.INPUT, test_case.SingleTurnParams.ACTUAL_OUTPUT],
    model=models.OpenAIModel(
        "gpt-4o-mini", api_key="none", base_url=sys.argv[2], async_http_client=openai.DefaultAsyncHttpxClient()
    ),
)
outcome = deepeval.evaluate(
    [test_case.LLMTestCase(input=row["task"], actual_output=row["output"]) for row in rows],
    [judge],
    async_config=AsyncConfig(max_concurrent=int(sys.argv[3])),
    cache_config=CacheConfig(write_cache=False),
    display_config=DisplayConfig(show_indicator=False, print_results=False, inspect_after_run=False),
)
print(sum(result.success for result in outcome.test_results))
