"""Recording each look at the test cases."""

from collections.abc import Sequence

from everdict_dagster.operations.people.alignment.labelled import Labelled
from everdict_dagster.operations.people.alignment.reading import Reading
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.results.looks import Look
from everdict_dagster.reports.page import exact
from everdict_dagster.store.alignment import AlignmentLogs


def note_look(logs: AlignmentLogs, how: str, readings: Sequence[Reading], labelled: Sequence[Labelled]) -> list[Look]:
    """Before the figures are handed over. It returns every look so far."""
    seen = [one for one in labelled if one.split == "test" and any(one.run_id in each.scores for each in readings)]
    if seen:
        judges = [[one.judge.digest, one.threshold] for one in readings]
        key = digest([how, judges, [[one.run_id, list(one.people)] for one in seen]])
        names = [one.name if one.threshold is None else f"{one.name} cut at {exact(one.threshold)}" for one in readings]
        logs.add_look(key, how, list(dict.fromkeys(names)), len(seen))
    return logs.looks()
