"""What an orchestrator reads of a suite: its keys, its evaluations and their scorecards."""

from collections.abc import Collection, Sequence

from everdict_dagster.operations.build.judges import judge_refs, kind_of
from everdict_dagster.operations.context import Context
from everdict_dagster.operations.evaluation import keys
from everdict_dagster.operations.evaluation.alerts import Alerts
from everdict_dagster.operations.evaluation.watch import Watch
from everdict_dagster.operations.results.details import trend
from everdict_dagster.operations.results.explain import explain
from everdict_dagster.records.base.names import latest, split_reference
from everdict_dagster.records.data.scores import JudgeRef
from everdict_dagster.records.results.explanations import Explanation
from everdict_dagster.records.results.scorecards import Scorecard


class Overview:
    def __init__(self, context: Context, suite: str) -> None:
        self._context, self._store = context, context.store
        self.suite = context.suite(suite)
        self.alerts = Alerts(context, self.suite.id)

    def harness_keys(self, *, newest_only: bool = False) -> list[str]:
        """`ID@VERSION` of each of the suite's harnesses."""
        refs = keys.harness_refs(self._context, self.suite)
        newest = {ref.id: latest(other.version for other in refs if other.id == ref.id) for ref in refs}
        return [str(ref) for ref in refs if not newest_only or ref.version == newest[ref.id]]

    def current_keys(self) -> list[str]:
        return keys.current_keys(self._context, self.suite)

    def cannot_run(self, names: Collection[str]) -> dict[str, str]:
        """The keys that lack runs and could not get them as things are now, each with the reason."""
        lacking = set(names).difference(self.with_all_runs(list(names)))
        if self.suite.watch:  # a file may be mended or put back at any time
            watch = Watch(self._context, self.suite)
            lacking = {name for name in lacking if not watch.owns(name, self._store.find(self.suite.id, name))}
        present = keys.Present(self._context, self.suite)
        return {name: why for name in sorted(lacking) if (why := present.why_cannot_run(name))}

    def sampled(self, name: str) -> tuple[int, int] | None:
        return Watch(self._context, self.suite).sampled(name) if self.suite.watch else None

    def with_all_runs(self, names: Sequence[str]) -> list[str]:
        finished = {card.evaluation for card in self.own_scorecards(names)}

        def has_them(name: str) -> bool:
            if (evaluation := self._store.find(self.suite.id, name)) is None:
                return False
            with self._store.read(evaluation) as reader:
                return sum(reader.run_statuses().values()) >= evaluation.runs

        return [name for name in names if name in finished or has_them(name)]

    def own_scorecards(self, names: Collection[str]) -> list[Scorecard]:
        """Of those that are finished, oldest evaluation first."""
        cards = self._store.scorecards(self.suite.id, set(names)) if names else {}
        evaluations = self._store.evaluations(self.suite.id) if cards else []
        return [card for one in evaluations if (card := cards.get(one.name)) and card.runs == one.runs]

    def latest_scorecards(self) -> list[Scorecard]:
        """Of the newest whole evaluation of each of the suite's harnesses, and of the newest import."""
        variants = (variant for harness in self.suite.harnesses for variant in self._context.variants(harness))
        harnesses = {None, *(split_reference(variant)[0] for variant in variants)}
        newest: dict[str | None, Scorecard] = {}
        for card in self.own_scorecards(self.evaluation_names()):
            if not card.subset and (harness := card.harness and card.harness.id) in harnesses:
                newest[harness] = card
        return list(newest.values())

    def judge_refs(self, references: Sequence[str] | None = None) -> list[JudgeRef]:
        return judge_refs(self._context, references or self.suite.judges)

    def runs_in(self, judge: JudgeRef) -> str:
        return kind_of(judge).runs_in

    def evaluation_names(self) -> list[str]:
        return self._store.evaluation_names(self.suite.id)

    def pruned_names(self) -> set[str]:
        return self._store.pruned(self.suite.id)

    def scorecards_after(self, cursor: int) -> tuple[list[Scorecard], int]:
        """Those stored since the cursor that an earlier call gave, and the next cursor."""
        count = self._store.scorecard_count(self.suite.id)
        return list(self._store.scorecards(self.suite.id, after=cursor if cursor <= count else 0).values()), count

    def stale_evaluations(self, judges: Sequence[JudgeRef]) -> list[str]:
        """The finished ones whose newest scorecard lacks one of these judges."""
        wanted = {judge.digest for judge in judges}
        cards = self.own_scorecards(self.evaluation_names())
        return [card.evaluation for card in cards if not wanted <= {judge.digest for judge in card.judges}]

    def trend(self, card: Scorecard) -> list[Scorecard]:
        return trend(self._context, card)

    def variants_beside(self, card: Scorecard) -> list[Scorecard]:
        """For a variant, the newest scorecard of each of its matrix that has the same cases and judges."""
        harnesses, own = self._context.config.harnesses, card.harness.id if card.harness else None
        declared = {spec.declared_id for spec in harnesses if spec.matrix and spec.id == own}
        ids = {spec.id for spec in harnesses if spec.matrix and spec.declared_id in declared}
        if not ids:
            return []
        newest = {}
        for other in (*self._store.scorecards(self.suite.id).values(), card):
            is_alike = (other.dataset, other.subset, other.judges) == (card.dataset, card.subset, card.judges)
            if other.harness and other.harness.id in ids and is_alike:
                newest[other.harness.id] = other
        return [newest[variant] for variant in sorted(newest)]

    def explain(self, card: Scorecard) -> Explanation:
        return explain(self._context, self.suite, card)

    def own_scorecard(self, name: str) -> Scorecard | None:
        return self._store.scorecard(self.suite.id, name)
