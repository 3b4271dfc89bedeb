"""The part of `Project` that holds evaluations against each other."""

from everdict_dagster.project.reading import Reading
from everdict_dagster.records.results.comparisons import Comparison
from everdict_dagster.records.results.planning import Planning
from everdict_dagster.reports.notebook import ShownComparison, ShownPlanning


class Comparing(Reading):
    def compare(
        self, suite: str, baseline: str, candidate: str, *, judge: str | None = None, fresh: bool = False
    ) -> Comparison:
        """With a pairwise `judge`, also which of the two it prefers. `fresh` asks again about its unmeasured pairs."""
        from everdict_dagster.operations.evaluation.comparing import compare_by

        candidate = self._named(suite, candidate)
        baseline = self._named(suite, baseline, candidate)
        spec = self._context.suite(suite)
        return ShownComparison.of(compare_by(self._context, spec, baseline, candidate, judge=judge, fresh=fresh))

    def plan(self, suite: str, detect: float = 0.05) -> Planning:
        """What cases and trials it takes to catch a drop of `detect`, by the suite's stored history."""
        from everdict_dagster.operations.results.planning import plan_for

        return ShownPlanning.of(plan_for(self._context, self._context.suite(suite), detect))
