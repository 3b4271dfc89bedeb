"""Work in progress, counted as it goes."""

from collections import Counter
from dataclasses import dataclass, field

from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef
from everdict_dagster.records.data.traces import Usage


@dataclass
class Standing:
    """Of one piece of work only: what was stored before it began is in no figure."""

    title: str
    total: int
    done: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    """Runs, by what went wrong."""
    usage: Usage = field(default_factory=Usage)

    def add_run(self, run: Run, *, is_last_try: bool) -> None:
        self.usage.add(Usage.of_trace(run.trace))
        self.usage.add(Usage.of_user(run.trace))
        if is_last_try and run.status != "completed":
            self.failures["crashed" if run.status == "failed" else "could not be run"] += 1

    def add_verdict(self, judge: JudgeRef, execution: Execution) -> None:
        overall = [score for score in execution.scores if score.metric == judge.metric]
        if execution.own_vote == "fail" or any(score.passed is False for score in overall):
            self.failures[f"failed {judge.id}"] += 1
        elif execution.own_vote == "unknown" or any(score.status != "measured" for score in overall):
            self.failures[f"unmeasured by {judge.id}"] += 1
