"""An evaluation taken one step at a time, as an orchestrator does. Each step does only what is missing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from everdict_dagster.operations.build import datasets
from everdict_dagster.operations.build.harnesses import build_agent, default_harness
from everdict_dagster.operations.build.judges import build_panel, check_voters, with_overrides
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import evaluate
from everdict_dagster.operations.evaluation.budget import check_priced, raise_refusals
from everdict_dagster.operations.evaluation.imports import import_runs
from everdict_dagster.operations.evaluation.judge import grade_missing, judge_missing
from everdict_dagster.operations.evaluation.run import begin_evaluation, run_missing
from everdict_dagster.operations.evaluation.watch import Arrival, arrivals, on_disk
from everdict_dagster.operations.results import baselines
from everdict_dagster.operations.results.report import trend
from everdict_dagster.operations.results.scorecard import compute_scorecard, finish_scorecard
from everdict_dagster.records.base.names import check_name, latest
from everdict_dagster.records.data.evaluations import DatasetRef, Evaluation
from everdict_dagster.records.data.scores import JudgeRef, ScoreRecord
from everdict_dagster.records.results.scorecards import Scorecard, Spend


@dataclass(frozen=True)
class RunsSummary:
    evaluation: Evaluation
    digest: str
    statuses: dict[str, int]
    tool_calls: int
    spend: Spend


class Steps:
    def __init__(self, context: Context, suite: str) -> None:
        self._context, self._store = context, context.store
        self.suite = context.suite(suite)

    def harness_keys(self, *, newest_only: bool = False) -> list[str]:
        """`ID@VERSION` of each of the suite's harnesses."""
        refs = [build_agent(self._context, reference).ref for reference in self.suite.harnesses]
        newest = {ref.id: latest(other.version for other in refs if other.id == ref.id) for ref in refs}
        return [str(ref) for ref in refs if not newest_only or ref.version == newest[ref.id]]

    def judge_refs(self, references: Sequence[str] | None = None) -> list[JudgeRef]:
        return build_panel(self._context, references or self.suite.judges).refs

    def evaluation_names(self) -> list[str]:
        return self._store.evaluation_names(self.suite.id)

    def pruned_names(self) -> set[str]:
        return self._store.pruned(self.suite.id)

    def scorecards_after(self, cursor: int) -> tuple[list[Scorecard], int]:
        """Those stored since the cursor that an earlier call gave, and the next cursor."""
        count = self._store.scorecard_count(self.suite.id)
        return list(self._store.scorecards(self.suite.id, after=cursor if cursor <= count else 0).values()), count

    def regressions_after(self, cursor: int | None) -> tuple[list[Scorecard], int]:
        """Scorecards whose gate has come to a new decision other than `pass`. With no cursor, the newest at most."""
        seen = max(0, self._store.scorecard_count(self.suite.id) - 1) if cursor is None else cursor
        cards, count = self.scorecards_after(seen)

        def is_news(card: Scorecard) -> bool:
            earlier = next(self._store.scorecard_history(self.suite.id, card.evaluation, before=seen), None)
            known = earlier.gate.decision if earlier and earlier.gate else None
            return card.gate is not None and card.gate.decision not in ("pass", known)

        return list(filter(is_news, cards)), count

    def stale_evaluations(self, judges: Sequence[JudgeRef]) -> list[str]:
        """Those whose newest scorecard lacks one of these judges."""
        wanted = {judge.digest for judge in judges}
        cards = self._store.scorecards(self.suite.id)
        return [name for name, card in cards.items() if not wanted <= {judge.digest for judge in card.judges}]

    def trend(self, card: Scorecard) -> list[Scorecard]:
        return trend(self._context, card)

    def freeze_dataset(self) -> tuple[DatasetRef, Counter[str]]:
        """Returns it, with the number of cases of each tag."""
        with datasets.read_dataset(self._context, self.suite) as dataset:
            dataset.freeze(self._store)
        return dataset.ref, Counter(tag for tags in dataset.tags.values() for tag in tags)

    def prepare_judges(self, references: Sequence[str]) -> None:
        panel = build_panel(self._context, references)
        self._store.registry.check(panel.entries)
        check_priced(self.suite, panel.models)
        panel.prepare()

    def run(self, name: str, *, shard: int = 0, shards: int = 1) -> None:
        stored = self._store.find(self.suite.id, check_name("an evaluation", name))
        if stored and stored.import_digest:
            grade_missing(self._context, stored, self.judge_refs(), shard=shard, shards=shards)
            return
        baselines.check_exists(self._context, self.suite, None, name)
        agent = build_agent(self._context, default_harness(self._context, self.suite, name))
        evaluation = begin_evaluation(
            self._context, self.suite, agent, name=name, subset=stored.subset if stored else None
        )
        run_missing(self._context, evaluation, agent, panel=self.judge_refs(), shard=shard, shards=shards)
        grade_missing(self._context, evaluation, self.judge_refs(), shard=shard, shards=shards)

    def arrivals(self, seen: set[str]) -> tuple[list[Arrival], set[str]]:
        return arrivals(self._context, self.suite, seen)

    def import_arrival(self, arrival: Arrival) -> None:
        mapping = self.suite.watch.map if self.suite.watch else {}
        with on_disk(arrival.location) as path:
            import_runs(
                self._context,
                self.suite,
                [path],
                name=arrival.evaluation,
                mapping=mapping,
                where={},
                fresh=False,
                baseline=None,
            )

    def runs(self, name: str) -> RunsSummary:
        evaluation = self._evaluation(name)
        with self._store.read(evaluation) as reader:
            spend = Spend.of(reader.harness_usage())
            return RunsSummary(evaluation, reader.runs_digest(), reader.run_statuses(), reader.tool_calls(), spend)

    def judge(self, names: Sequence[str], reference: str, *, shard: int = 0, shards: int = 1) -> int:
        evaluations = [self._evaluation(name) for name in names]
        panel = build_panel(self._context, [reference])
        self._store.registry.register(panel.entries)
        others = self.judge_refs(with_overrides(self.suite, [reference]))
        count = judge_missing(self._context, evaluations, panel.judges[0], panel=others, shard=shard, shards=shards)
        raise_refusals(panel.models)
        return count

    def scores(self, name: str, reference: str) -> Scorecard:
        """A scorecard of this one judge. It is not stored."""
        evaluation = self._evaluation(name).replace(recorded=[])
        return compute_scorecard(self._context, evaluation, build_panel(self._context, [reference]).refs)[0]

    def score_records(self, name: str, reference: str) -> list[ScoreRecord]:
        with self._store.read(self._evaluation(name), build_panel(self._context, [reference]).refs) as reader:
            return reader.score_records()

    def scorecard(self, name: str, judges: Sequence[str] = ()) -> Scorecard:
        evaluation = self._evaluation(name)
        panel = build_panel(self._context, with_overrides(self.suite, judges))
        self._store.registry.check(panel.entries)
        check_voters(self.suite, [*evaluation.recorded, *panel.refs])
        evaluate.score_recorded_outputs(self._context, evaluation, panel)
        return finish_scorecard(self._context, evaluation, panel.refs)

    def _evaluation(self, name: str) -> Evaluation:
        return self._store.evaluation(self.suite.id, name)
