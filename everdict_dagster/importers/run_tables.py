"""Tables of outputs or conversations to runs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from everdict_dagster.importers import plain_rows, row_traces
from everdict_dagster.importers.case_images import recorded_images
from everdict_dagster.importers.choices import question_of
from everdict_dagster.importers.columns import Columns, Source, is_blank
from everdict_dagster.importers.datasets import build_case, cell_text, check_id, id_text
from everdict_dagster.importers.exports.rows import ExportedRow
from everdict_dagster.importers.label_columns import LABEL_FIELDS, LabelColumns
from everdict_dagster.importers.layouts import choices_among
from everdict_dagster.importers.recorded import Recorded
from everdict_dagster.importers.score_columns import (
    SCORE_PREFIX,
    Scores,
    azure_scores,
    is_absent,
    may_hold_scores,
    metric_of,
    number_in,
    recorded_score,
    usual_scores,
)
from everdict_dagster.importers.sent_media import keep_images
from everdict_dagster.importers.tables import Row
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.json import ABSENT, Json, as_text
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.data import chat, traces
from everdict_dagster.records.data.runs import UNOBSERVED, Run
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.specs.label_form import LabelForm


def _azure(*names: str) -> tuple[str, ...]:
    """Azure's results have the target's columns under `outputs.`, and the data's under `inputs.`."""
    return tuple(f"{side}.{name}" for side in ("outputs", "inputs") for name in names)


RUN_COLUMNS = {
    "caseId": ("case_id", "id", "task_id", "sample_id"),
    "trial": ("trial", "epoch", "repetition"),
    "task": (
        *("task", "question", "prompt", "query", "instruction", "problem", "input", "user_input", "inputs"),
        *("inputs.query", "inputs.question"),
    ),
    "output": (
        *("output", "response", "completion", "prediction", "actual_output", "model_output", "model_answer"),
        *("actual", "answer", "generated_answer", "outputs", *_azure("response", "answer")),
    ),
    "expected": (
        *("expected", "expected_output", "expected_answer", "ideal", "target", "reference", "ground_truth", "answer"),
        *("reference_answer", "reference_outputs", "inputs.ground_truth"),
    ),
    "messages": ("messages", "conversation", "trajectory", "traj", "conversations", *_azure("conversation")),
    "toolCalls": ("tools_called", "tool_calls", *_azure("tool_calls")),
    "contexts": ("contexts", "retrieved_contexts", "retrieval_context", "retrieved_context", *_azure("context")),
    "milestones": ("milestones",),
    "tags": ("tags",),
    "metadata": ("metadata",),
}
_ESSENTIALS = ("caseId", "trial", "task", "output", "messages")
"""Where one is mapped, every row must have it."""
_PART_PREFIX = "output."
_PREFIXES = (SCORE_PREFIX, _PART_PREFIX, *(f"{field}." for field in LABEL_FIELDS))


class NoOutputError(InputError):
    """A row has nothing that makes it a run, so its file may not be a table at all."""


class RunTable:
    """Rows are numbered across all files, and before `where` leaves any out."""

    def __init__(
        self, mapping: Mapping[str, str], where: Mapping[str, str], notes: Counter[str], form: LabelForm
    ) -> None:
        """`notes` counts what is passed over."""
        self.columns = Columns(RUN_COLUMNS | dict.fromkeys(LABEL_FIELDS, ()), mapping, prefixes=_PREFIXES)
        self._labels, self._has_choices = LabelColumns(self.columns.mapped, form, notes), bool(form.choices)
        self._parts = [field for field in self.columns.mapped if field.startswith(_PART_PREFIX)]
        if self._parts and "output" in self.columns.mapped:
            raise InputError(f"Map `output` or its parts, such as `{self._parts[0]}`, not both.")
        self._where = {Source(source): wanted for source, wanted in where.items()}
        self._mapped_metrics = [field for field in self.columns.mapped if field.startswith(SCORE_PREFIX)]
        self._mapped_essentials = [field for field in _ESSENTIALS if field in self.columns.mapped]
        self._may_be_plain = not (self._parts or self._mapped_metrics or self._labels.fields)
        self._notes = notes
        self._rows = 0
        self._tests: dict[str, int] = {}
        self._variant: str | None = None
        self._has_ids: bool | None = None
        for field in self._mapped_metrics:
            if field.removeprefix(SCORE_PREFIX).partition(":")[0] in ("judge", "verdict"):
                raise InputError(f"`{field}`: the metric names `verdict`, `judge` and `judge:...` are reserved.")

    @property
    def needed(self) -> list[str]:
        return self.columns.names_for("output", "messages", *self._mapped_metrics, *self._labels.fields, *self._parts)

    def read(self, rows: Iterable[Row]) -> Iterator[Recorded]:
        for row in rows:
            number = self._rows
            if isinstance(row, ExportedRow) and row.test:
                number = self._tests.setdefault(row.test, number)
            self._rows = max(self._rows, number + 1)
            if not self._where or all(_matches(row, source, wanted) for source, wanted in self._where.items()):
                yield self._recorded(row, number)

    def _recorded(self, row: Row, number: int) -> Recorded:
        fields, others = self.columns.split(row)
        for name in self._mapped_essentials:
            if name not in fields:
                raise self.columns.missing(row, name)
            if name in ("output", "messages"):
                others.pop(self.columns.mapped[name].column, None)  # it is in the trace, and can be large
        if not (self._may_be_plain and type(row) is Row and plain_rows.is_plain(fields, others)) or _is_langsmiths(row):
            return self._any_row(row, number, fields, others)
        self._has_ids = check_id(row, fields.get("caseId"), self._has_ids)
        run = plain_rows.plain_run(fields["caseId"] if self._has_ids else number, fields, others)
        return Recorded(
            row.place, run, trial_number(row, fields["trial"]) if "trial" in fields else None, self._has_ids
        )

    def _any_row(self, row: Row, number: int, fields: dict[str, Json], others: dict[str, Json]) -> Recorded:
        if self._parts:
            self._join_parts(row, fields, others)
        has_answer = "output" in fields or "messages" in fields or row_traces.conversation_in(fields.get("task"))
        cells: dict[str, str] = {}
        scores = self._scores(row, fields, others, cells, guess=bool(has_answer))
        if not (has_answer or scores or self._labels.fields):
            raise NoOutputError(str(self.columns.missing(row, "output")))
        self._has_ids = check_id(row, fields.get("caseId"), self._has_ids)
        if (
            row.all_text
            and "task" in fields
            and all(is_blank(fields.get(name)) for name in ("task", "output", "messages"))
        ):
            raise InputError(f"{row.place}: the row has no task and no output. If it is a total or a note, remove it.")
        if _is_langsmiths(row):
            fields |= {name: _sole_value(fields[name]) for name in fields.keys() & {"task", "output", "expected"}}
        fields["id"] = fields["caseId"] if self._has_ids else number
        try:
            run = self._run(row, fields, others)
        except ValueError as cause:
            raise InputError(f"{row.place}: {cause}.") from cause
        recorded = Recorded(row.place, run, trial_number(row, fields.get("trial")), self._has_ids)
        if isinstance(row, ExportedRow):
            self._finish_exported(row, run)
        if scores:
            recorded.scores, recorded.explaining = scores.found, scores.explaining
            recorded.directions, recorded.score_cells = scores.directions, cells
        recorded.labels = self._labels.read(row.place, fields)
        return recorded

    def _join_parts(self, row: Row, fields: dict[str, Json], others: dict[str, Json]) -> None:
        """Such as the two answers between which people chose."""
        for name in self._parts:
            if name not in fields:
                raise self.columns.missing(row, name)
        if column := self.columns.layout(row).get("output"):
            others[column] = row.values[column]
        fields["output"] = {name.removeprefix(_PART_PREFIX): fields[name] for name in self._parts}

    def _run(self, row: Row, fields: dict[str, Json], others: dict[str, Json]) -> Run:
        task, output = fields.get("task"), fields.get("output")
        has_task, contexts, shows_calls = not is_blank(task), None, False
        media: list[str | None] = []
        if plain_rows.is_prose(task, output) and fields.keys().isdisjoint(("messages", "toolCalls")):
            trace = plain_rows.prose_trace(str(task), str(output))
        else:
            trace, output = row_traces.trace_of(fields, self._calls(row, fields, others))
            shows_calls = row_traces.shows_calls(fields) or bool(traces.of_kind(trace, "tool_call"))
            contexts, media = row_traces.retrieved_in_messages(fields), row_traces.media_sent(fields)
            if fields.get("messages") and not is_blank(others.get("system")):  # Anthropic keeps it beside them
                trace.insert(0, traces.message("system", chat.text_of(others["system"])))
            if not has_task or row_traces.conversation_in(task):
                fields["task"] = traces.first_request(trace)
        if "contexts" in fields:
            contexts = row_traces.contexts_in(fields["contexts"])
            _keep_column(row, "contexts", others)
        fields.pop("messages", None)
        if not plain_rows.are_only_metadata(tuple(others)):
            self._add_what_was_shown(row, fields, others)
        evidence: dict[str, Json] = {} if contexts is None else {"contexts": contexts}
        if not shows_calls:
            evidence[UNOBSERVED] = True
        case = build_case(row, fields, others)
        run = Run(case, trace, output, evidence=evidence or None, has_fixed_task=has_task or not self._has_ids)
        if media:
            keep_images(run, media, self._notes)
        return run

    def _add_what_was_shown(self, row: Row, fields: dict[str, Json], others: dict[str, Json]) -> None:
        """The choices and the images, without which a judge cannot tell what was asked."""
        if (given := choices_among(others)) is not None:
            try:
                fields["choices"] = question_of(row.place, given, None).choices
            except InputError:
                self._notes["Rows whose choices are not a list of 2 to 26 texts, so that judges see none"] += 1
        urls, files = recorded_images(others)
        if urls:
            fields["images"] = urls
        if files:
            self._notes["Images named as files, which judges see only if the suite's dataset has them"] += files

    def _calls(self, row: Row, fields: dict[str, Json], others: dict[str, Json]) -> list[Json] | None:
        if "toolCalls" not in fields:
            return None
        calls = row_traces.calls_in(cell := fields["toolCalls"])
        if calls is None and not row_traces.says_no_call(cell):
            self._notes["Rows whose column of tool calls is not a list, so that judges see no call"] += 1
        _keep_column(row, "toolCalls", others)
        return calls

    def _scores(
        self, row: Row, fields: dict[str, Json], others: dict[str, Json], cells: dict[str, str], *, guess: bool
    ) -> Scores | None:
        """Columns with well-known names are scores unless the user has mapped some, or they are all that a row has."""
        if not (self._mapped_metrics or isinstance(row, ExportedRow) or may_hold_scores(tuple(others))):
            return None
        scores = row.scores if isinstance(row, ExportedRow) else Scores()
        given = {name.removeprefix(SCORE_PREFIX): fields.get(name) for name in self._mapped_metrics}
        given |= {metric: others.pop(name) for name in list(others) if (metric := metric_of(name))}
        for metric, value in given.items():
            if self._has_choices and not is_absent(value):
                cells[metric] = id_text(unformatted(value))
                scores.add(Score(metric, number_in(value)))  # only the whole column can tell which it holds
            else:
                scores.add(recorded_score(row.place, metric, value))
        if guess and not self._mapped_metrics:
            azure_scores(row.values, scores)
            for column in usual_scores(others, scores):
                self._notes[f"Values in the column {column!r} that are not numbers, and so are no score"] += 1
        uses: Counter[str] = Counter()
        for score in scores.found:
            name = score.metric
            uses[name] += 1
            score.metric = f"recorded:{name}" if name.partition(":")[0] in ("judge", "verdict") else name
            score.metric += f"#{uses[name]}" if uses[name] > 1 else ""
            if name in cells and score.metric != name:
                cells[score.metric] = cells.pop(name)
            if name in scores.explaining:
                scores.explaining.add(score.metric)
        return scores if scores.found else None

    def _finish_exported(self, row: ExportedRow, run: Run) -> None:
        self._variant = self._variant or row.variant
        if row.variant not in (None, self._variant):
            choices = "\n".join(f"  {variant}" for variant in dict.fromkeys([self._variant, *row.variants]))
            raise InputError(
                f"{row.place}: these results are of several providers or prompts, and an evaluation is of one. "
                f"Import each under a name of its own, with one of:\n{choices}"
            )
        run.duration_ms = row.duration_ms
        if row.model_call:
            run.trace.insert(len(run.trace) - 1, row.model_call)
        if row.error:
            asked = [event for event in run.trace if event.get("text") != ""]
            run.status, run.error, run.output, run.trace = "infra_failed", row.error, None, asked


def _is_langsmiths(row: Row) -> bool:
    return "inputs" in row.values and "outputs" in row.values


def _sole_value(cell: Json) -> Json:
    """LangSmith's `inputs` and `outputs` are objects, most often with one key."""
    value = structure_in(cell)
    return next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else cell


def _keep_column(row: Row, field: str, others: dict[str, Json]) -> None:
    """It also stays under its own name, for templates and queries."""
    if not isinstance(row, ExportedRow):
        others.update((name, value) for name, value in row.values.items() if name in RUN_COLUMNS[field])


def _matches(row: Row, source: Source, wanted: str) -> bool:
    value = source.read(row)
    if value is ABSENT:
        raise InputError(f"{row.place}: there is no {source.text!r} to filter on.{suggest(source.column, row.values)}")
    return wanted in (cell_text(value), id_text(value))


def trial_number(row: Row, value: Json) -> int | None:
    if is_blank(value):
        return None
    with suppress(ValueError):
        if (number := float(cell_text(value))).is_integer() and 0 <= number < 1e9:
            return int(number)
    raise InputError(f"{row.place}: the trial must be a whole number from 0, not {as_text(value)[:60]!r}.")
