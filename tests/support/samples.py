"""Small agents, judges and rows."""

import textwrap

import pyarrow as pa

from everdict_dagster.operations.people.alignment.labelled import split_of
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.store import tables


def builtin(grader, id=None, **config):  # noqa: A002
    return {"id": id or grader, "kind": "builtin", "grader": grader, "config": config}


def code_judge(source, id="q", **spec):  # noqa: A002
    return {"id": id, "kind": "code", "language": "python", "code": textwrap.dedent(source), **spec}


def numbered_cases(count):
    return [{"id": f"c{n}", "task": str(n), "expected": str(n)} for n in range(count)]


def metric(card, name):
    return next(found for found in card.metrics if found.metric == name)


MATCH = builtin("answer-match", "match", mode="exact")

ECHO = "def answer(case): return case.task"
PASSES = 'print(\'{"metric": "judge", "value": 1, "pass": true}\')'


def model_judge(**spec):
    return {"id": "q", "kind": "model", "model": {"ref": "m"}, "rubric": "Is it helpful?", **spec}


def outputs(count):
    return [{"id": f"c{n}", "task": f"task {n}", "output": f"answer {n}"} for n in range(count)]


BREAKS_TEN = "def answer(case): return 'no' if int(case.task) < 10 else case.task"


def answers(wrong=(), count=40):
    return [case | {"output": "no" if n in wrong else case["task"]} for n, case in enumerate(numbered_cases(count))]


COUNTER = pa.schema({"commit": tables.INTEGER, "created_at": tables.TIME, "n": tables.INTEGER})


SLOW_AGENT = """
    import time
    def answer(case):
        time.sleep(0.02)
        with open("calls.log", "a") as log:
            log.write(f"{case.id} {time.time()}\\n")
        return case.task
"""


def split_of_task(task):
    return split_of(Run(Case(id="any", task=task), []))
