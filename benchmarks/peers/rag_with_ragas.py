"""Ragas's five RAG metrics, with their defaults. Usage: ROWS URL"""

import json
import os
import sys
from pathlib import Path

import openai

os.environ.update(RAGAS_DO_NOT_TRACK="true", LANGSMITH_TRACING="false")

import asyncio

from ragas.embeddings import OpenAIEmbeddings
from ragas.llms import llm_factory
from ragas.metrics import collections as metrics

client = openai.AsyncOpenAI(api_key="none", base_url=sys.argv[2])
llm, embeddings = llm_factory("gpt-4o-mini", client=client), OpenAIEmbeddings(client=client)


async def is_scored(row: dict[str, str]) -> bool:
    task, answer, expected, contexts = (row[name] for name in ("task", "output", "expected", "contexts"))
    results = await asyncio.gather(
        metrics.AnswerCorrectness(llm, embeddings).ascore(task, answer, expected),
        metrics.Faithfulness(llm).ascore(task, answer, contexts),
        metrics.AnswerRelevancy(llm, embeddings).ascore(task, answer),
        metrics.ContextPrecisionWithReference(llm).ascore(task, expected, contexts),
        metrics.ContextRecall(llm).ascore(task, contexts, expected),
    )
    return all(result.value >= 0 for result in results)  # NaN is not


async def main(lines: list[str]) -> None:
    print(sum([await is_scored(json.loads(line)) for line in lines]))


asyncio.run(main(Path(sys.argv[1]).read_text().splitlines()))
