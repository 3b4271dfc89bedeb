"""Spans wait on disk until every file is read, since the last line may add to the first trace."""

import pickle
import sqlite3
from collections.abc import Iterator

from everdict_dagster.importers.traces.files import MAX_DOCUMENT_BYTES
from everdict_dagster.importers.traces.runs import Notes
from everdict_dagster.importers.traces.spans import Span
from everdict_dagster.records.base.errors import InputError

_RUNS = """
    SELECT name, group_concat(id), sum(size)
    FROM (SELECT rowid AS id, size, coalesce(run, min(run) OVER (PARTITION BY trace), trace) AS name FROM spans)
    GROUP BY name ORDER BY min(id)
"""


class SpanGroups:
    """A run is a trace, or the spans that share an `everdict.run_id`."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._database = sqlite3.connect("")  # a private temporary file, which goes when it is closed
        self._database.executescript(
            "PRAGMA journal_mode = OFF; CREATE TABLE spans (trace, run, size); CREATE TABLE contents (place, span)"
        )

    def close(self) -> None:
        self._database.close()

    def add(self, place: str, span: Span) -> None:
        run, content = span.first("everdict.run_id"), pickle.dumps(span)
        self._database.execute(
            "INSERT INTO spans VALUES (?, ?, ?)", (span.trace_id, str(run or "") or None, len(content))
        )
        self._database.execute("INSERT INTO contents VALUES (?, ?)", (place, content))

    def __iter__(self) -> Iterator[tuple[str, str, list[Span]]]:
        """Each run's first place, its name and its spans."""
        for name, listed, size in self._database.execute(_RUNS):
            if size > MAX_DOCUMENT_BYTES:
                raise InputError(f"The trace {name} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB for one run.")
            query = "SELECT place, span FROM contents WHERE rowid IN (SELECT value FROM json_each(?)) ORDER BY rowid"
            rows = self._database.execute(query, (f"[{listed}]",)).fetchall()
            yield rows[0][0], name, self._merged([pickle.loads(content) for _, content in rows])

    def _merged(self, given: list[Span]) -> list[Span]:
        spans: dict[tuple[str, str], Span] = {}
        for span in sorted(given, key=lambda span: span.is_update):
            earlier = spans.get(key := (span.trace_id, span.id))
            if earlier and not span.is_update:
                self._notes["Spans that were given again, of which the last copy counts"] += 1
            spans[key] = earlier.updated(span) if earlier and span.is_update else span
        return list(spans.values())
