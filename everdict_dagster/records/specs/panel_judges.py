"""The specs of a judge of pairs, and of a jury."""

from typing import Literal

from everdict_dagster.records.specs.judge_base import JudgeBase


class PairwiseJudgeSpec(JudgeBase):
    kind: Literal["pairwise"]


class JuryJudgeSpec(JudgeBase):
    kind: Literal["jury"]
