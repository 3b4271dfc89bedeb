"""The failure of some of several evaluations."""

from everdict_dagster.records.base.errors import EverdictError
from everdict_dagster.records.results.scorecards import Scorecard


class UnfinishedError(EverdictError):
    """Some of several evaluations could not be finished. `scorecards` has the others'."""

    def __init__(self, failures: dict[str, EverdictError], scorecards: list[Scorecard]) -> None:
        super().__init__("\n".join(f"{harness}: {failure}" for harness, failure in failures.items()))
        self.scorecards = scorecards
