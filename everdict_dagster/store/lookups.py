"""Finding evaluations in the tables of a suite's logs."""

from collections.abc import Iterator

import pyarrow as pa

from everdict_dagster.records.base.errors import ConflictError, InputError
from everdict_dagster.records.base.names import check_name
from everdict_dagster.records.data.evaluations import Evaluation
from everdict_dagster.records.data.extents import Extent
from everdict_dagster.records.results.scorecards import Scorecard
from everdict_dagster.store.parquet import array_of


def extents_in(table: pa.Table, names: set[str]) -> dict[str, list[Extent]]:
    found: dict[str, list[Extent]] = {}
    for row, name in enumerate(table["evaluation"].to_pylist()):
        if name in names:
            found.setdefault(name, []).append(Extent.model_validate_json(table["extent"][row].as_py()))
    return found


def newest_first(scorecards: pa.Table, name: str | None) -> Iterator[Scorecard]:
    for row, evaluation in reversed(list(enumerate(scorecards["evaluation"].to_pylist()))):
        if name in (None, evaluation):
            yield Scorecard.model_validate_json(scorecards["scorecard"][row].as_py())


def pruned_in(headers: pa.Table) -> set[str]:
    if not headers["header"].null_count:
        return set()
    return set(headers["evaluation"].filter(headers["header"].is_null()).to_pylist())


def unpruned(headers: pa.Table) -> pa.Table:
    return without(headers, pruned_in(headers))


def without(table: pa.Table, evaluations: set[str]) -> pa.Table:
    if not (evaluations and table.num_rows):
        return table
    return table.filter(array_of((name not in evaluations for name in table["evaluation"].to_pylist()), pa.bool_()))


def refuse_pruned(headers: pa.Table, name: str | None) -> None:
    if name in pruned_in(headers):
        raise InputError(
            f"The evaluation {name!r} was pruned: its runs and scores are gone. A new evaluation needs another name."
        )


def header_in(headers: pa.Table, name: str) -> Evaluation | None:
    names = headers["evaluation"].to_pylist()
    return Evaluation.model_validate_json(headers["header"][names.index(name)].as_py()) if name in names else None


def resumed(headers: pa.Table, header: Evaluation) -> Evaluation | None:
    refuse_pruned(headers, check_name("an evaluation", header.name))
    for taken in headers["evaluation"].to_pylist():
        if taken != header.name and taken.lower() == header.name.lower():
            raise ConflictError(f"The name {header.name!r} differs from the evaluation {taken!r} only in case.")
    stored = header_in(headers, header.name)
    if stored and (differences := stored.differences(header)):
        if stored.import_digest and header.import_digest and stored.import_checksum is None:
            raise ConflictError(
                f"An earlier release imported {header.name!r}, and read these files differently, or read others. "
                f"`everdict rejudge {header.suite}` finishes it as it is stored. To read them anew, use a new name."
            )
        raise ConflictError(
            f"The evaluation {header.name!r} cannot be resumed: {', '.join(differences)} changed since it began. "
            f"Use a new name, such as {header.name + '@2' if header.name.count('@') == 1 else header.name + '-2'!r}."
        )
    return stored
