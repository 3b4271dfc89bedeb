"""The part of `Project` that holds evaluations against each other."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from everdict_dagster.project.reading import Reading
from everdict_dagster.project.specs import check_references

if TYPE_CHECKING:
    from everdict_dagster.reports.leaderboards import ShownHealth, ShownLeaderboard, ShownTrend
    from everdict_dagster.reports.notebook import ShownComparison, ShownPlanning


class Comparing(Reading):
    def compare(
        self, suite: str, baseline: str, candidate: str, *, judge: str | None = None, fresh: bool = False
    ) -> "ShownComparison":
        """With a pairwise `judge`, also which of the two it prefers. `fresh` asks again about its unmeasured pairs."""
        from everdict_dagster.operations.evaluation.comparing import compare_by
        from everdict_dagster.reports.notebook import ShownComparison

        check_references("judge", judge)
        candidate = self._named(suite, candidate)
        baseline = self._named(suite, baseline, candidate)
        spec = self._context.suite(suite)
        return ShownComparison.of(compare_by(self._context, spec, baseline, candidate, judge=judge, fresh=fresh))

    def plan(self, suite: str, detect: float = 0.05) -> "ShownPlanning":
        """What cases and trials it takes to catch a drop of `detect`, by the suite's stored history."""
        from everdict_dagster.operations.results.planning import plan_for
        from everdict_dagster.reports.notebook import ShownPlanning

        return ShownPlanning.of(plan_for(self._context, self._context.suite(suite), detect))

    def leaderboard(self, suite: str, *names: str | Sequence[str], metric: str | None = None) -> "ShownLeaderboard":
        """Evaluations ranked on the cases that they share, best first. By default all, and by their pass rate."""
        from everdict_dagster.operations.browsing.leaderboard import leaderboard
        from everdict_dagster.reports.leaderboards import ShownLeaderboard

        return ShownLeaderboard(leaderboard(self._context, self._context.stored_suite(suite), _each(names), metric))

    def trend(self, suite: str, *, harness: str | None = None, last: int | None = None) -> "ShownTrend":
        """Its evaluations' figures, oldest first. `harness` is an id, `ID@VERSION` or a variant."""
        from everdict_dagster.operations.browsing.trend import trend
        from everdict_dagster.reports.leaderboards import ShownTrend

        return ShownTrend(trend(self._context, self._context.stored_suite(suite), harness, last))

    def health(self, suite: str, *names: str | Sequence[str]) -> "ShownHealth":
        """Which cases never pass, always pass, are flaky or tell systems apart. By default over all evaluations."""
        from everdict_dagster.operations.browsing.health import suite_health
        from everdict_dagster.reports.leaderboards import ShownHealth

        return ShownHealth.of(suite_health(self._context, self._context.stored_suite(suite), _each(names)))


def _each(names: Sequence[str | Sequence[str]]) -> list[str]:
    return [name for given in names for name in ([given] if isinstance(given, str) else given)]
