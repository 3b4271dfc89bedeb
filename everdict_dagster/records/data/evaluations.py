"""An evaluation's header: what it is an evaluation of."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal, Self

from pydantic import Field

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, fingerprint
from everdict_dagster.records.base.record import Record
from everdict_dagster.records.data.extents import AddedTrials, EarlyStop, Extent
from everdict_dagster.records.data.scores import JudgeRef


def now() -> datetime:
    return datetime.now(UTC)


@lru_cache(maxsize=64)
def run_id_prefix(suite: str, evaluation: str) -> str:
    """A run's id starts with this, so that the id alone leads to the evaluation's folder."""
    return fingerprint(f"{suite}/{evaluation}".encode())[:12]


class DatasetRef(Record):
    id: str
    version: str
    digest: str
    cases: int
    judged_from: str | None = None
    """For a judged set, the suite that it was built from."""

    def __str__(self) -> str:
        return f"{self.id}@{self.version}"


class HarnessRef(Record):
    id: str
    version: str
    digest: str
    subject: Literal["agent", "flow"] = "agent"
    variant: dict[str, Json] | None = None
    """Its values, if it is one of a matrix."""
    source_digest: str | None = None
    git_revision: str | None = None
    git_tree: str | None = None

    @property
    def commit(self) -> str | None:
        """As short as people write it."""
        return self.git_revision and self.git_revision[:8]

    def __str__(self) -> str:
        return f"{self.id}@{self.version}"


class Subset(Record):
    limit: int | None = None
    cases: list[str] = Field(default_factory=list)
    tags: list[str] = Field(default_factory=list)

    @classmethod
    def of(cls, limit: int | None, cases: Sequence[str], tags: Sequence[str]) -> Self | None:
        if limit is not None and limit < 1:
            raise InputError(f"The limit must be 1 or more, not {limit}.")
        return cls(limit=limit, cases=sorted(set(cases)), tags=sorted(set(tags))) if limit or cases or tags else None


class Evaluation(Record):
    suite: str
    name: str
    cases: int
    runs: int
    """How many runs it has when it is whole."""
    trials: int = 1
    dataset: DatasetRef | None = None
    harness: HarnessRef | None = None
    user: str | None = None
    """The digest of its simulated user."""
    subset: Subset | None = None
    import_digest: str | None = None
    import_checksum: int | None = None
    """Unlike the digest, it is the same under any name. Format 1 has none."""
    imported_into: DatasetRef | None = None
    """For an import, the judged set whose cases its runs were given."""
    absent: int = 0
    """The cases of the suite's dataset that an import has no run of."""
    recorded: list[JudgeRef] = Field(default_factory=list)
    """The scores that came with an import, and the graders of its cases."""
    started_by: str | None = None
    """The process that began it, if nobody named it: the same command resumes it once that process is gone."""
    auto_trials: bool = False
    created_at: datetime = Field(default_factory=now)
    # These follow from its extents, as `cases`, `runs` and `trials` then do.
    last_extent: Extent | None = None
    stopped_early: EarlyStop | None = None
    added_trials: list[AddedTrials] = Field(default_factory=list)

    def with_extents(self, extents: Sequence[Extent]) -> Self:
        """From the header as it was stored, and all that was decided since, in order."""
        if not extents:
            return self
        last, added, runs = extents[-1], [], self.runs
        for extent in extents:
            before, runs = runs, self.cases * extent.trials + extent.probed
            # A refusal to add any no longer matters once some have been.
            if extent.reason and (runs > before or extent is last):
                added.append(AddedTrials(runs=runs - before, reason=extent.reason))
        cases = last.taken or self.cases
        return self.replace(
            cases=cases,
            runs=cases * last.trials + last.probed,
            trials=last.trials,
            last_extent=last,
            stopped_early=EarlyStop(taken=last.taken, of=self.cases, first=last.first) if last.taken else None,
            added_trials=added,
        )

    @property
    def extent(self) -> Extent:
        return self.last_extent or Extent(trials=self.trials)

    @property
    def is_partial(self) -> bool:
        """It left cases out on purpose, and so is never a baseline."""
        return bool(self.subset or self.stopped_early)

    @property
    def judged_set(self) -> DatasetRef | None:
        dataset = self.dataset or self.imported_into
        return dataset if dataset and dataset.judged_from else None

    @property
    def variant(self) -> str | None:
        """Its harness's id, if that is one of a matrix. Each has a baseline of its own."""
        return self.harness.id if self.harness and self.harness.variant else None

    @property
    def recorded_scores(self) -> list[JudgeRef]:
        return [judge for judge in self.recorded if judge.is_recorded]

    @property
    def graders(self) -> JudgeRef | None:
        """As they were when it began, if any case has one."""
        return next((judge for judge in self.recorded if judge.is_graders), None)

    def run_id(self, unique: str) -> str:
        return run_id_prefix(self.suite, self.name) + unique[:16]

    def differences(self, other: Evaluation) -> list[str]:
        """Why `other` could not resume this evaluation."""
        mine, theirs = self._frozen(), other._frozen()
        return [what for what in mine if mine[what] != theirs[what]]

    @property
    def _trials_asked(self) -> int:
        return 1 if self.auto_trials else self.trials

    def _frozen(self) -> dict[str, object]:
        return {
            "the dataset": self.dataset and self.dataset.digest,
            "the harness": self.harness and self.harness.digest,
            "the agent's source": self.harness and self.harness.source_digest,
            "the git revision": self.harness and self.harness.git_tree,
            "the simulated user": self.user,
            "the number of trials": None if self.import_digest else self._trials_asked,
            "the subset of cases": self.subset,
            "the imported content": self.import_digest,
        }
