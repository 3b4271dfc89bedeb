"""What pruning did to one suite."""

from everdict_dagster.records.base.record import Record


class Pruning(Record):
    suite: str
    pruned: list[str]
    baselines: list[str]
    """Old enough to go, and kept because they are baselines."""
    dry_run: bool
