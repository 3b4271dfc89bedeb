"""What a backfill of scores will do, or did."""

from everdict_dagster.records.base.record import Record
from everdict_dagster.records.results.scorecards import Listing


class JudgeWork(Record):
    judge: str
    evaluations: list[str]
    missing: int
    """Runs that lack its scores."""
    calls: int | None = None
    """How many of those it must be asked about; the rest are skipped or equal to another. Only on a dry run."""
    submitted: int = 0
    """How many an outstanding batch will answer. They are not among the `calls`."""
    estimated_usd: float | None = None
    estimated_direct_usd: float | None = None
    estimated_batch_usd: float | None = None


class Rejudging(Record):
    suite: str
    dry_run: bool
    missing: int
    unmeasured: int = 0
    """How many of those were tried, and failed."""
    estimated_usd: float | None
    """None if it is not a dry run, or a price is unknown."""
    estimated_direct_usd: float | None = None
    """If every judge were asked at once."""
    estimated_batch_usd: float | None = None
    """If every judge that can used a batch."""
    judges: list[JudgeWork]
    scorecards: list[Listing]
    by_suites_judges: bool = True
    """If not, the scorecards are kept beside the evaluations' own, and decide nothing."""
