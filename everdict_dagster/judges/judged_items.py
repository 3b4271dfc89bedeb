"""The built-in judge `judged-items`: a run, scored by what people said about its case's earlier outputs."""

from everdict_dagster.judges.answers.structures import literal
from everdict_dagster.judges.protocol import CannotJudgeError, Judge
from everdict_dagster.judgments import sets
from everdict_dagster.judgments.matching import OutputScore, same_content
from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.data.builtins import JudgedItems
from everdict_dagster.records.data.labels import Judged
from everdict_dagster.records.data.runs import Run
from everdict_dagster.records.data.scores import Execution, JudgeRef, Score, judged_items_roles
from everdict_dagster.records.data.traces import of_kind
from everdict_dagster.records.specs.judges import BuiltinJudgeSpec


def matched(output: Json, judged: Judged | None, config: JudgedItems) -> OutputScore:
    if judged is None:
        raise CannotJudgeError("missing_evidence", "The case is not of a judged set.")
    limits = judged.limits.replace(
        **config.model_dump(include={"max_list", "max_depth"}, exclude_none=True, by_alias=False)
    )
    if isinstance(output, str) and judged.outputs[0].output is None:  # a ranking from a CSV file, or a model's reply
        output = literal(output)
    score = sets.score_against(output, judged, k=config.k, limits=limits, only_list=config.only_list)
    if score.left_out:  # figures without those items would be wrong
        raise CannotJudgeError("unsupported", " ".join(score.left_out))
    return score


class JudgedItemsJudge(Judge):
    reads_stored_output = True

    def __init__(self, ref: JudgeRef, spec: BuiltinJudgeSpec) -> None:
        self.ref, self.requires = (
            ref.replace(gives_verdict=False, roles=judged_items_roles(ref.metric), is_pooled=True),
            spec.requires,
        )
        self._config = JudgedItems.model_validate(spec.config)

    def concurrency(self, asked: int) -> int:
        return 1

    def shown(self, run: Run) -> list[Score]:
        judged = run.case.judged
        score = matched(run.output, judged, self._config)
        assert judged is not None
        ratios = sets.ratios(score, judged)
        if sources := [event["source"] for event in of_kind(run.trace, "tool_result") if "source" in event]:
            ratios["recordedCalls"] = (sources.count("recorded"), len(sources))
        scores = {
            name: Score(f"{self.ref.metric}:{name}", min(1.0, part / whole), weight=whole)
            for name, (part, whole) in ratios.items()
            if whole
        }
        overall = scores.pop("recall", None) or Score.unmeasured(
            "", "missing_evidence", "People accepted no item of this case."
        )
        overall.metric = self.ref.metric
        if overall.status == "measured":
            recorded = judged.outputs[0]
            edited = [
                found.item.key
                for found in score.judged
                if found.item.own_key
                and found.label in recorded.items
                and recorded.output is not None
                and found.label
                and not same_content(found.item, found.label, recorded.output)
            ]
            overall.detail = dump(
                {name: entries[:100] for name, entries in score.changes().items()} | {"edited": edited}
            )
        return [overall, *scores.values()]

    async def score(self, shown: list[Score]) -> Execution:
        return Execution(shown)
