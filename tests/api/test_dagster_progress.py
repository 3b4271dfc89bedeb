import dagster as dg

from everdict_dagster.dagster_defs import progress
from tests.support.samples import MATCH, numbered_cases

# The last case waits until the log has told of the others.
AGENT = """
import os, time
from everdict_dagster import record_usage

def answer(case):
    record_usage("m", input_tokens=10, output_tokens=1, usd=0.5)
    if case.task == "0":
        raise ValueError("no")
    deadline = time.monotonic() + 60
    while case.task == "3" and not os.path.exists(__file__ + ".told") and time.monotonic() < deadline:
        time.sleep(0.01)
    return "wrong" if case.task == "1" else case.task
"""


def test_the_log_tells_progress_failures_spend_and_time_left(folder, monkeypatch):
    monkeypatch.setattr(progress, "SHORTEST_PAUSE", 0.05)
    project = folder.agent(AGENT, numbered_cases(4)).suite(MATCH, trials=1).open()
    lines = []

    def note(line):
        lines.append(line)
        if "3 of 4" in line:
            folder.write("agent.py.told", "")

    context = dg.build_op_context()
    monkeypatch.setattr(context.log, "info", note)
    with progress.logged_progress(context):
        project.evaluate("s")
    assert lines[0] == "Running agent@1.0.0, judged by match: 4 runs to do."
    midway = next(line for line in lines if "3 of 4" in line)
    assert "1 crashed, 1 failed match; 3 model calls, 30 tokens in, 3 out, $1.50. About " in midway
    assert "4 of 4 runs" in lines[-1]
    assert "$2.00" in lines[-1]
