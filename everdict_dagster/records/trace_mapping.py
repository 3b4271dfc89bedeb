"""A suite's `traces`: where its spans keep what judges need."""

from everdict_dagster.records.model import Spec


class TraceMapping(Spec):
    pass
