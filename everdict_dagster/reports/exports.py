"""An evaluation's runs for other programs: JUnit XML, CSV and Parquet."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.results.details import RunDetail
from everdict_dagster.records.results.preferences import Pair
from everdict_dagster.records.results.scorecards import Scorecard

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_FORMULA = re.compile(r"['\s]*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_COLUMNS = ("suite", "evaluation", "case_id", "trial", "verdict", "task", "expected", "output", "tags", "reasons")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as cause:
        raise InputError(f"Cannot write {path}: {cause.strerror or cause}.") from cause


def _by_preference(pairs: Sequence[Pair]) -> tuple[str | None, list[str]]:
    if not pairs:
        return "skipped", ["There is no run of a baseline to compare it with."]
    if losses := [f"The baseline's run is preferred. {pair.why_lost}" for pair in pairs if pair.outcome == "loss"]:
        return "failure", losses
    problems = [pair.problem or "It is unmeasured." for pair in pairs if pair.outcome == "unmeasured"]
    return "error" if problems else None, problems


def write_junit(path: Path, card: Scorecard, details: Iterable[RunDetail], pairs: Sequence[Pair] | None = None) -> None:
    """A failed run is a failure and an undecided one an error. The gate is a test of its own.

    `pairs` are given where a preference stands in for verdicts.
    """
    by_run: dict[str, list[Pair]] = {}
    for pair in pairs or ():
        by_run.setdefault(pair.run_id, []).append(pair)
    suite = ElementTree.Element("testsuite", name=f"{card.suite}.{card.evaluation}")

    def add(name: str, problem: str | None, reasons: Sequence[str], seconds: float = 0) -> None:
        test = ElementTree.SubElement(
            suite, "testcase", classname=card.suite, name=_NOT_IN_XML.sub("\ufffd", name), time=f"{seconds:.3f}"
        )
        if problem:
            text = _NOT_IN_XML.sub("\ufffd", "\n".join(reasons) or "No judge gave a pass or fail.")
            ElementTree.SubElement(test, problem, message=text.partition("\n")[0][:200]).text = text

    if card.gate:
        add(
            "gate",
            "failure" if card.gate.is_red else {"no_baseline": "skipped"}.get(card.gate.decision),
            [f"{card.gate.decision}: {' '.join(card.gate.reasons)}"],
        )
    for detail in details:
        name = detail.run.case.id + (f" #{detail.run.trial}" if card.runs > card.cases else "")
        problem, reasons = {True: None, False: "failure", None: "error"}[detail.passed], detail.reasons
        if pairs is not None and detail.passed is None and detail.run.status != "infra_failed":
            problem, reasons = _by_preference(by_run.get(detail.run.id, []))
        add(name, problem, reasons, (detail.run.duration_ms or 0) / 1000)
    for attribute, found in (("tests", "testcase"), ("failures", "*/failure"), ("errors", "*/error")):
        suite.set(attribute, str(len(suite.findall(found))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _run_rows(card: Scorecard, details: Iterable[RunDetail]) -> Iterator[list[Json]]:
    for detail in details:
        run, values = detail.run, {score.metric: score.value for score in detail.scores}
        output = None if run.output is None else as_text(run.output)
        names = [card.suite, card.evaluation, run.case.id, run.trial, detail.outcome]
        texts = [run.case.task, run.case.expected, output, ", ".join(run.case.tags), "\n".join(detail.reasons)]
        yield [*names, *texts, *(values.get(metric.metric) for metric in card.metrics)]


def _header(card: Scorecard) -> list[str]:
    return [*_COLUMNS, *(f"score.{metric.metric}" for metric in card.metrics)]


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Json]]) -> None:
    """For a spreadsheet: with a BOM, and an apostrophe before text that would be taken for a formula."""

    def cell(value: Json) -> Json:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # All text is quoted, since some spreadsheets also split at semicolons.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(cell, header))
        writer.writerows(map(cell, row) for row in rows)


def write_runs_csv(path: Path, card: Scorecard, details: Iterable[RunDetail]) -> None:
    write_csv(path, _header(card), _run_rows(card, details))


def write_runs_parquet(path: Path, card: Scorecard, details: Iterable[RunDetail]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    kinds = [pa.int64() if name == "trial" else pa.string() for name in _COLUMNS] + [pa.float64()] * len(card.metrics)
    schema, rows = pa.schema(zip(_header(card), kinds, strict=True)), _run_rows(card, details)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        while batch := list(islice(rows, 2000)):
            writer.write_table(pa.table(list(zip(*batch, strict=True)), schema=schema))
