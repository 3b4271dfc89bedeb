"""The scores that a row's columns hold: ours, and those that Ragas and Azure AI Evaluation write."""

import math
from dataclasses import dataclass, field
from functools import lru_cache

from everdict_dagster.importers.columns import is_blank
from everdict_dagster.importers.datasets import cell_text
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.data.scores import Direction, Score

SCORE_PREFIX = "score."

_RAGAS_METRICS = frozenset(
    """agent_goal_accuracy answer_accuracy answer_correctness answer_relevancy answer_similarity bleu_score chrf_score
    context_entity_recall context_precision context_precision_with_reference context_precision_without_reference
    context_recall context_relevance context_relevancy context_utilization data_compare_score domain_specific_rubrics
    exact_match factual_correctness faithfulness faithfulness_with_hhem id_based_context_precision
    id_based_context_recall llm_context_precision_with_reference llm_context_precision_without_reference
    llm_sql_equivalence_with_reference noise_sensitivity non_llm_context_precision_with_reference
    non_llm_context_recall non_llm_string_similarity nv_accuracy nv_context_relevance nv_response_groundedness
    response_groundedness rouge_score semantic_similarity string_present summary_score tool_call_accuracy tool_call_f1
    topic_adherence""".split()  # noqa: SIM905
)
_AZURE_NOT_SCORES = ("_threshold", "_tokens", "_result", "_reason", "_model", "_sample_input", "_sample_output")
_AZURE_HARMS = ("violence", "sexual", "self_harm", "hate_unfairness")


@dataclass(slots=True)
class Scores:
    found: list[Score] = field(default_factory=list)
    explaining: set[str] = field(default_factory=set)
    """The metrics that never pass or fail a run, even where their values happen to be 0 and 1."""
    directions: dict[str, Direction] = field(default_factory=dict)

    def add(self, score: Score, *, votes: bool = True, direction: Direction | None = None) -> None:
        self.found.append(score)
        if not votes:
            self.explaining.add(score.metric)
        if direction:
            self.directions[score.metric] = direction


def direction_shown(score: Score, threshold: Json) -> Direction | None:
    """Which side of its threshold passes. Tools have turned metrics round between versions, so a name cannot tell."""
    if score.value is None or score.passed is None or (limit := number_in(threshold)) is None:
        return None
    if score.value == limit:
        return "lower_is_better" if limit == 0 else None
    return "lower_is_better" if (score.value < limit) == score.passed else "higher_is_better"


def number_in(value: Json) -> float | None:
    text = cell_text(unformatted(value)).strip().lower()
    try:
        number = float(text == "true") if text in ("true", "false") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_absent(value: Json) -> bool:
    return is_blank(value) or cell_text(value).strip().lower() == "nan"


def recorded_score(place: str, metric: str, value: Json) -> Score:
    if is_absent(value):
        return Score.not_recorded(metric)
    if (number := number_in(value)) is None:
        hint = " Write decimals with a point." if "," in cell_text(value) else ""
        raise InputError(
            f"{place}: the score {metric!r} must be a number, true, false or empty, not {as_text(value)[:60]!r}.{hint}"
        )
    return Score(metric, number)


def metric_of(column: str) -> str | None:
    """The metric of a column `score.<metric>`. A sheet's `Score.Human` is `score.human`."""
    if column.startswith(SCORE_PREFIX):
        return column.removeprefix(SCORE_PREFIX)
    return column.lower().removeprefix(SCORE_PREFIX) if column.lower().startswith(SCORE_PREFIX) else None


@lru_cache(maxsize=256)
def may_hold_scores(columns: tuple[str, ...]) -> bool:
    return any(metric_of(name) or _usual_metric(name) or name.startswith("outputs.") for name in columns)


def _usual_metric(column: str) -> str | None:
    name = column.strip().lower().replace(" ", "_")
    return name if name in ("score", "scores") or name.partition("(")[0] in _RAGAS_METRICS else None


def usual_scores(columns: dict[str, Json], scores: Scores) -> list[str]:
    """Adds the scores that have well-known names, and gives the names of such columns that hold no number."""
    unread = []
    for column, value in columns.items():
        if not (metric := _usual_metric(column)):
            continue
        is_ragas = metric not in ("score", "scores")
        direction: Direction | None = "lower_is_better" if metric.startswith("noise_sensitivity") else None
        for name, inner in value.items() if isinstance(value, dict) and not is_ragas else [(metric, value)]:
            if (number := number_in(inner)) is not None:
                scores.add(Score(name, number), votes=not is_ragas, direction=direction)
            elif not is_absent(inner):
                unread.append(column)
            elif is_ragas:
                scores.add(Score.not_recorded(name), votes=False, direction=direction)
    return unread


def azure_scores(columns: dict[str, Json], scores: Scores) -> None:
    """Azure writes `outputs.<evaluator>.<key>`, with the key's result, threshold and reason beside it."""
    if not any(name.startswith("inputs.") for name in columns):
        return
    for column, value in columns.items():
        if not column.startswith("outputs.") or column.count(".") != 2 or column.endswith(_AZURE_NOT_SCORES):
            continue
        _, evaluator, key = column.split(".")
        stem = key.removeprefix("gpt_").removesuffix("_score")
        names = [f"outputs.{evaluator}.{name}" for name in (key, stem)]
        if key != stem and number_in(columns.get(names[1])) is not None:
            continue  # an older name for the same value
        result, threshold, reason = (
            next((columns[name + suffix] for name in names if name + suffix in columns), None)
            for suffix in ("_result", "_threshold", "_reason")
        )
        if (number := number_in(value)) is None:
            continue
        metric = stem if stem == evaluator else f"{evaluator}.{stem}"
        passed = {"pass": True, "fail": False}.get(str(result).lower())
        score = Score(metric, number, passed, detail=None if is_blank(reason) else as_text(reason))
        direction = "lower_is_better" if stem in _AZURE_HARMS else direction_shown(score, threshold)
        scores.add(score, votes=passed is not None, direction=direction)
