"""The spec of a judge that is a Python function."""

from typing import Literal

from everdict_dagster.records.base.record import Label
from everdict_dagster.records.specs.judge_base import JudgeBase


class PythonJudgeSpec(JudgeBase):
    kind: Literal["python"]
    entrypoint: Label
    gives_verdict = None
