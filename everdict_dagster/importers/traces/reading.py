"""The files of one import to runs. A file's first document tells a trace format from a table."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from everdict_dagster.importers import exports, tables, text
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.run_tables import NoOutputError, RunTable
from everdict_dagster.importers.sent_media import MEDIA, keep_images, without_media
from everdict_dagster.importers.traces import (
    atif,
    braintrust,
    exchanges,
    files,
    frames,
    ingest,
    inspect_logs,
    jaeger,
    langfuse,
    langsmith,
    mlflow,
    otlp,
    phoenix,
)
from everdict_dagster.importers.traces.groups import SpanGroups
from everdict_dagster.importers.traces.messages import UNREAD
from everdict_dagster.importers.traces.runs import Notes, name_scores_apart
from everdict_dagster.importers.traces.spans import MALFORMED, Span
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data import chat
from everdict_dagster.records.data.traces import checked_event
from everdict_dagster.records.specs.label_form import LabelForm
from everdict_dagster.records.specs.trace_mapping import TraceMapping

_WRAPPERS = ("data", "spans", "traces", "trace", "result", "results", "interactions", "runs", "events")


class NoRunsError(InputError):
    """The files are sound, and hold no run."""


class Format(NamedTuple):
    name: str
    recognises: Callable[[dict[str, Json]], bool]
    read: Callable[[str, dict[str, Json], Notes], Iterable[Span | Recorded]]


_INSPECT = Format("Inspect logs", inspect_logs.recognises, inspect_logs.read)
_FRAME_FORMATS = (
    Format("Phoenix spans", phoenix.recognises, phoenix.read),
    Format("LangSmith runs", langsmith.recognises, langsmith.read),
    Format("Braintrust spans", braintrust.recognises, braintrust.read),
    Format("MLflow traces", mlflow.recognises, mlflow.read),
)


def read_runs(
    paths: Sequence[Path],
    columns: Mapping[str, str],
    where: Mapping[str, str],
    mapping: TraceMapping,
    form: LabelForm | None = None,
) -> Iterator[Recorded]:
    notes, count = Notes(), 0
    with closing(SpanGroups(notes)) as groups:
        reader = _Reader(RunTable(columns, where, notes, form or LabelForm()), groups, notes, is_filtered=bool(where))
        for recorded in chain(*map(reader.read, paths), reader.grouped(mapping)):
            count += 1
            yield recorded
    if not count:
        nothing = "no row matches --where" if where else "no row was found, and no trace"
        raise NoRunsError(f"{', '.join(map(str, paths))}: {nothing}.")
    notes.warn()


class _Reader:
    def __init__(self, table: RunTable, groups: SpanGroups, notes: Notes, *, is_filtered: bool) -> None:
        self._table, self._groups, self._notes, self._is_filtered = table, groups, notes, is_filtered
        self._table_columns = set(map(column_key, table.needed))
        self._formats = [
            *_FRAME_FORMATS,
            Format("OTLP JSON (also Tempo exports, flat span lists and console output)", otlp.recognises, otlp.read),
            Format("Jaeger exports", jaeger.recognises, jaeger.read),
            Format("Langfuse exports", langfuse.recognises, langfuse.read),
            _INSPECT,
            Format("ATIF", atif.recognises, atif.read),
            Format("Everdict ingest bodies", ingest.recognises, ingest.read),
            Format("OpenAI and Anthropic requests", exchanges.recognises, exchanges.Conversations().read),
        ]

    @property
    def _known(self) -> str:
        return (
            f"Known: {', '.join(tables.READERS)} (also gzipped) and .eval, holding tables of outputs, conversations, "
            f"{exports.NAMES}, {', '.join(known.name for known in self._formats)}."
        )

    def read(self, path: Path) -> Iterator[Recorded]:
        """The file's runs, except those made of spans, which wait for the other files."""
        suffix, is_mapped = tables.format_of(path), bool(self._table.columns.mapped)
        files.check_gzip(path)
        try:
            if suffix == ".eval":
                for place, member in files.zipped_documents(path, inspect_logs.ARCHIVE_MEMBERS):
                    yield from self._read_as(_INSPECT, place, member)
            elif suffix in files.CONSOLE_FORMATS and next(text.lines(path), "").startswith("{"):
                for place, document in files.documents(path):
                    yield from self._read_traces(place, document)
            elif suffix in frames.FORMATS and not is_mapped and (known := _frame_format(path)):
                for place, row in frames.rows(path):
                    yield from self._read_as(known, place, row)
            elif suffix not in tables.READERS:
                raise InputError(f"{path}: unknown format. {self._known}")
            elif suffix in files.JSON_FORMATS and (not is_mapped or _is_export(path)):
                yield from self._read_json(path)
            else:
                yield from self._table.read(tables.read_rows(path, self._table.needed))
        except NoOutputError as cause:
            raise InputError(f"{cause} If it is not a table, its format is unknown. {self._known}") from cause

    def _read_json(self, path: Path) -> Iterator[Recorded]:
        documents = files.documents(path)
        if (first := next(documents, None)) is None:
            return
        if exports.recognises(first[1]):
            yield from self._table.read(exports.rows_in(str(path), [first[1], *(other for _, other in documents)]))
        elif self._format_in(first[1]):
            for place, document in chain([first], documents):
                yield from self._read_traces(place, document)
        elif first[0] == str(path) and not chat.is_conversation(first[1]):
            listed = list(map(_as_row, first[1])) if isinstance(first[1], list) else first[1]
            yield from self._table.read(tables.rows_in_document(str(path), listed, self._table.needed))
        else:
            yield from self._table.read(tables.row_of(place, _as_row(row)) for place, row in chain([first], documents))

    def _format_in(self, document: Json) -> Format | None:
        """The format of a document, or of the first one that it lists or wraps."""
        if isinstance(document, list):
            return self._format_in(document[0]) if document else None
        if not isinstance(document, dict):
            return None
        return self._format_of(document) or self._format_in(self._wrapped(document))

    def _format_of(self, document: dict[str, Json]) -> Format | None:
        return next((known for known in self._formats if known.recognises(document)), None)

    def _wrapped(self, document: dict[str, Json]) -> Json:
        """The traces inside an API's response or a capture. A row of a table may have a trace too, and stays a row."""
        if self._table_columns.isdisjoint(map(column_key, document)):
            return next((document[key] for key in _WRAPPERS if self._format_in(document.get(key))), None)
        return None

    def _read_traces(self, place: str, document: Json) -> Iterator[Recorded]:
        if isinstance(document, list):
            for number, item in enumerate(document, 1):
                yield from self._read_traces(f"{place}, item {number}", item)
        elif isinstance(document, dict) and (known := self._format_of(document)):
            yield from self._read_as(known, place, document)
        elif isinstance(document, dict) and (inner := self._wrapped(document)):
            yield from self._read_traces(place, inner)
        elif document != {}:  # which is how OTLP writes a batch with no spans
            raise InputError(f"{place}: unknown format, in a file that starts with traces. {self._known}")

    def _read_as(self, known: Format, place: str, document: dict[str, Json]) -> Iterator[Recorded]:
        if self._is_filtered or self._table.columns.mapped:
            option = "--where" if self._is_filtered else "--map"
            raise InputError(f"{place}: {option} applies only to the rows of a table, not to {known.name}.")
        with _blamed_on(place, known.name):
            for found in known.read(place, document, self._notes):
                if isinstance(found, Span):
                    self._groups.add(place, found)
                else:
                    yield _checked(found, self._notes)

    def grouped(self, mapping: TraceMapping) -> Iterator[Recorded]:
        self._table.columns.check_all_seen()
        for place, name, spans in self._groups:
            from everdict_dagster.importers.traces.span_runs import recorded_of

            with _blamed_on(place, f"the trace {name}"):
                yield _checked(recorded_of(place, name, spans, mapping, self._notes), self._notes)


def _frame_format(path: Path) -> Format | None:
    first = frames.first_row(path)
    return next((known for known in _FRAME_FORMATS if known.recognises(first)), None)


def _is_export(path: Path) -> bool:
    return any(exports.recognises(document) for _, document in islice(files.documents(path), 1))


def _as_row(document: Json) -> Json:
    return {"messages": document} if isinstance(document, list) and chat.is_conversation(document) else document


def _checked(recorded: Recorded, notes: Notes) -> Recorded:
    """Readers pass on what files hold, and the store relies on the types of events."""
    if media := [url for event in recorded.run.trace for url in event.get(MEDIA, ())]:
        keep_images(recorded.run, media, notes)
        recorded.run.trace = without_media(recorded.run.trace)
    for event in recorded.run.trace:
        checked_event(event)
        if event["kind"] == "span" and event["name"] == UNREAD and "what" in event.get("attributes", {}):
            notes[event["attributes"]["what"]] += 1
    return name_scores_apart(recorded)


@contextmanager
def _blamed_on(place: str, what: str) -> Iterator[None]:
    try:
        yield
    except MALFORMED as cause:
        problem = str(cause)[:300]
        if isinstance(cause, KeyError):
            problem = f"the key {cause} is missing"
        elif isinstance(cause, ValidationError):
            problem = "; ".join(f"the case's {found['loc'][0]}: {found['msg']}" for found in cause.errors())
        elif not isinstance(cause, ValueError):
            problem = f"a value has the wrong type ({problem})"
        raise InputError(f"{place}: cannot read this as {what}: {problem}.") from cause
