"""Inspect at its fastest, with live logging off. With ROWS it scores them; without, it reads its log as a DataFrame."""

import json
import sys
import time
from pathlib import Path

import inspect_ai
from inspect_ai import analysis, dataset, model, scorer, solver


@solver.solver
def replay():
    async def answer(state, generate):
        state.output = model.ModelOutput.from_content("replay", outputs[state.sample_id])
        state.messages.append(state.output.message)
        return state

    return answer


if len(sys.argv) > 1:
    rows = dict(enumerate(map(json.loads, Path(sys.argv[1]).read_text().splitlines()), 1))
    outputs = {number: row["output"] for number, row in rows.items()}
    samples = [dataset.Sample(row["task"], target=row["expected"], id=number) for number, row in rows.items()]
    quiet = {"display": "none", "log_realtime": False, "score_display": False, "ctl_server": False, "log_buffer": 1000}
    task = inspect_ai.Task(samples, solver=replay(), scorer=scorer.includes())
    [log] = inspect_ai.eval(task, model=None, max_samples=64, log_dir="logs", **quiet)
    print(round(log.results.scores[0].metrics["accuracy"].value * len(samples)))
else:
    import pandas  # noqa: F401 (outside the timed call, as it is for us)

    started = time.perf_counter()
    frame = analysis.samples_df("logs", quiet=True)
    print(time.perf_counter() - started, len(frame))
