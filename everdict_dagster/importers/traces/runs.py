"""What the readers of all formats do last: a run from its events, and scores from their values."""

import warnings
from collections import Counter

from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.score_columns import recorded_score
from everdict_dagster.records.base.errors import EverdictWarning, InputError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.data.traces import Event


class Notes(Counter[str]):
    """What an import passed over, counted so that each kind is one warning."""

    def warn(self) -> None:
        for what, count in self.items():
            warnings.warn(f"{what}: {count:,}.", EverdictWarning, stacklevel=1)


def run_of(case_id: Json, events: list[Event], *, task: str | None = None, **case: Json) -> Run:
    chat.separate_reused_ids(events)
    told = Case(id=case_id, task=task or traces.first_request(events), **case)
    return Run(told, events, traces.final_answer(events), has_fixed_task=False)


def end_with(run: Run, answer: str) -> None:
    if answer.strip() != (run.answer or "").strip():
        run.trace.append(traces.message("assistant", answer, max((event["t"] for event in run.trace), default=0)))
    run.output = answer


def score_of(metric: str, value: Json, detail: Json, notes: Notes) -> Score:
    try:
        score = recorded_score("", metric, value)
    except InputError:
        notes[f"Values of the score {metric!r} that are not numbers, and are kept as unmeasured"] += 1
        return Score.unmeasured(metric, "unsupported", f"The recorded value is {as_text(value)[:200]!r}.")
    score.detail = as_text(detail) if detail else score.detail
    return score


def name_scores_apart(recorded: Recorded) -> Recorded:
    """A run has one score for each metric, and the metrics of judges are not for recorded scores to take."""
    uses: Counter[str] = Counter()
    for score in recorded.scores:
        name = f"recorded:{score.metric}" if score.metric.partition(":")[0] in ("judge", "verdict") else score.metric
        uses[name] += 1
        score.metric = name if uses[name] == 1 else f"{name}#{uses[name]}"
    return recorded
