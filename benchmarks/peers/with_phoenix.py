"""Phoenix at its fastest, with its rate limiter lifted. It stores nothing. Usage: ROWS [URL CONCURRENCY]"""

import asyncio
import sys

import pandas as pd
from phoenix import evals

table = pd.read_json(sys.argv[1], lines=True)
if len(sys.argv) > 2:
    options = {"base_url": sys.argv[2], "api_key": "none", "initial_per_second_request_rate": 1e5}
    judge = evals.create_classifier(
        "j",
        "Does the answer say where the parcel is?\n{task}\n{output}",
        evals.LLM(provider="openai", model="gpt-4o-mini", **options),
        {"correct": 1, "incorrect": 0},
    )
    scored = asyncio.run(
        evals.async_evaluate_dataframe(table, [judge], concurrency=int(sys.argv[3]), hide_tqdm_bar=True)
    )
else:
    judge = evals.create_evaluator(name="j", kind="code")(lambda output, expected: expected in output)
    scored = evals.evaluate_dataframe(table, [judge], hide_tqdm_bar=True)
print(int(scored["j_score"].str["score"].sum()))
