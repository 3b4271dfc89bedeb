"""A judged set, the difference between two versions, and its agents, as pages and as rows."""

from collections.abc import Iterable, Iterator
from typing import Any

from everdict_dagster.judgments.labelled import labelled_items
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.data.cases import Case
from everdict_dagster.records.data.evaluations import DatasetRef
from everdict_dagster.records.data.labels import Label
from everdict_dagster.records.results.judged_sets import AgentRow, AgentTable, SetDiff, SetFigure
from everdict_dagster.reports.charts import Bar, interval_chart
from everdict_dagster.reports.page import NOTHING, Page, Table, brief, counted, number, percent, percent_range
from everdict_dagster.reports.shown import Row, Shown, ShownList

_OF_LISTS = ("ndcgAtK", "weightedPrecisionAtK", "recallAtK", "recall", "coverageAtK")
_OF_ANSWERS = ("recall", "weightedYesShare", "judgedCoverage")
_MOST_CHANGES = 200


def _verdict(label: Label | None) -> str | None:
    if label and label.verdict:
        return label.verdict
    if label is None:
        return None
    if not (label.yes and label.no):  # on a scale, the pass mark need not be halfway
        return {(True, False): "yes", (False, True): "no"}.get((bool(label.yes), bool(label.no)), "tie")
    if label.share == 0.5:
        return "tie"
    return "yes" if label.share > 0.5 else "no"


def label_rows(cases: Iterable[Case]) -> list[dict[str, Any]]:
    """What follows from another column is left out, so that an edit to the frame cannot make the two disagree."""
    rows: list[dict[str, Any]] = [
        {
            "case_id": case.id,
            "item": item.label.key,
            "verdict": _verdict(item.label),
            "grade": item.label.grade,
            "yes": item.label.yes,
            "no": item.label.no,
            "yes_share": item.label.share,
            "weight": item.label.total_weight,
            "source": item.source,
            "rank": item.label.rank,
            "value": item.value,
            "reason": "\n".join(said.reason for said in item.label.reasons) or None,
            "task": case.task,
        }
        for case in cases
        for item in labelled_items(case).values()
    ]
    unused = {name for name in ("grade", "rank", "value") if all(row[name] is None for row in rows)}
    if all(row["grade"] is not None and row["verdict"] == ("yes" if row["grade"] else "no") for row in rows):
        unused.add("verdict")
    return [{name: value for name, value in row.items() if name not in unused} for row in rows]


def _case_row(case: Case) -> Row:
    labels = [item.label for item in labelled_items(case).values()]
    weight = sum(label.total_weight for label in labels)
    return {
        "case_id": case.id,
        "task": case.task,
        "expected": case.expected,
        "tags": case.tags,
        "output": case.judged.outputs[0].output if case.judged else None,
        "labels": len(labels),
        "accepted": sum(_verdict(label) == "yes" for label in labels),
        "yes_share": sum(label.yes_weight for label in labels) / weight if weight else None,
    }


class ShownCases(ShownList[Case]):
    def _rows(self) -> Iterable[Row]:
        return map(_case_row, self)


class ShownSet(DatasetRef, Shown):
    def _page(self) -> Page:
        return Page("", [f"{self.id}@{self.version} has {counted(self.cases, 'case')}, from {self.judged_from}."])

    def __str__(self) -> str:
        return DatasetRef.__str__(self)


def _said(label: Label | None) -> str:
    if label is None:
        return NOTHING
    said = f"{_verdict(label)} ({number(label.yes_weight)} of {number(label.total_weight)})"
    return said if label.grade is None else f"grade {number(label.grade)}, {said}"


def _counts(what: str, changes: list[str]) -> str:
    return f"{what}: " + ", ".join(f"{changes.count(one):,} {one}" for one in ("added", "removed", "changed")) + "."


def diff_page(diff: SetDiff) -> Page:
    lines = [
        _counts("Cases", [one.change for one in diff.cases]),
        _counts("Labels", [one.change for one in diff.labels]),
    ]
    if max(len(diff.cases), len(diff.labels)) > _MOST_CHANGES:
        lines.append(f"The first {_MOST_CHANGES} are shown. The JSON and the frame have all.")
    labels = [
        [one.case_id, one.item, _change(one.change, one.before, one.after), _said(one.before), _said(one.after)]
        for one in sorted(diff.labels, key=lambda one: one.change != "changed")[:_MOST_CHANGES]
    ]
    cases = [[one.case_id, one.change, ", ".join(one.fields)] for one in diff.cases[:_MOST_CHANGES]]
    tables = [
        Table("Labels", ["case", "item", "change", "before", "after"], labels),
        Table("Cases", ["case", "change", "in"], cases),
    ]
    return Page(f"{diff.before} to {diff.after}", lines, [table for table in tables if table.rows])


def _change(change: str, before: Label | None, after: Label | None) -> str:
    return "changed reason" if before and after and before.replace(reasons=after.reasons) == after else change


class ShownSetDiff(SetDiff, Shown):
    def _page(self) -> Page:
        return diff_page(self)

    def _columns(self) -> list[str]:
        sides = [f"{name}_{side}" for name in ("verdict", "grade", "yes_share") for side in ("before", "after")]
        return ["case_id", "item", "change", *sides, "fields"]

    def _rows(self) -> Iterator[Row]:
        """A change to a case itself has no item."""
        blank = dict.fromkeys(self._columns())
        for one in self.labels:
            row = blank | {"case_id": one.case_id, "item": one.item, "change": one.change}
            for side, label in (("before", one.before), ("after", one.after)):
                if label:
                    row |= {f"verdict_{side}": _verdict(label), f"grade_{side}": label.grade}
                    row[f"yes_share_{side}"] = label.share
            yield row
        yield from (blank | dict(one) for one in self.cases)


def _name(table: AgentTable, row: AgentRow) -> str:
    is_one_suite = len({one.suite for one in table.agents}) == 1
    return row.evaluation if is_one_suite else f"{row.suite}/{row.evaluation}"


def _figure(figure: SetFigure | None, cases: int, *, with_interval: bool) -> str:
    if figure is None:
        return NOTHING
    notes = [percent_range(figure.ci)] if with_interval and figure.ci else []
    notes += [counted(figure.cases, "case")] if figure.cases < cases else []
    return f"{percent(figure.mean)} ({'; '.join(notes)})" if notes else percent(figure.mean)


def _figures(table: AgentTable, title: str, figures: list[dict[str, SetFigure]]) -> Table:
    wanted = _OF_LISTS if any("coverageAtK" in row.metrics for row in table.agents) else _OF_ANSWERS
    names = [name for name in wanted if any(name in own for own in figures)]
    rows = [
        [
            _name(table, row),
            f"{row.cases:,} of {table.judged_set.cases:,}",
            *(_figure(own.get(name), row.cases, with_interval=name == names[0]) for name in names),
        ]
        for row, own in zip(table.agents, figures, strict=True)
    ]
    return Table(title, ["evaluation", "cases", *names], rows, range(1, len(names) + 2))


def agents_page(table: AgentTable) -> Page:
    lines = [f"Best first by {table.ranked_by}, with its 95% interval; k is {table.k}."]
    lines.append("An unjudged item earns nothing in NDCG and recall, and is left out of precision and the yes share.")
    lines += [
        f"{_name(table, row)} is not ranked. Left out, {count:,}: {why}"
        for row in table.agents
        for why, count in row.unscored.items()
    ]
    tables = [_figures(table, "By people's labels", [row.metrics for row in table.agents])]
    if stand_in := table.stand_in:
        said = [label.passed for label in stand_in.labels]
        lines.append(
            f"{stand_in.judge} stood in for {counted(len(said), 'unjudged item')}: {said.count(True):,} yes, "
            f"{said.count(False):,} no, {said.count(None):,} with no verdict. It decides nothing."
        )
        lines += [
            f"No verdict, first on {brief(as_text(label.item), 60)}: {brief(label.reason or '')}"
            for label in [label for label in stand_in.labels if label.passed is None][:1]
        ]
        title = f"With {stand_in.judge} standing in (model-labelled in part)"
        tables.append(_figures(table, title, [row.with_stand_in for row in table.agents]))
    return Page(f"Agents on {table.judged_set}", lines, tables)


class ShownAgentTable(AgentTable, Shown):
    def _page(self) -> Page:
        return agents_page(self)

    def _chart(self) -> str:
        figures = [(_name(self, row), row.metrics.get(self.ranked_by)) for row in self.agents]
        bars = [Bar(name, figure.mean, figure.ci) for name, figure in figures if figure]
        return interval_chart(f"{self.ranked_by}, by people's labels", bars) if bars else ""

    def _rows(self) -> Iterator[Row]:
        for row in self.agents:
            cells: dict[str, Any] = {name: getattr(row, name) for name in ("suite", "evaluation", "harness", "ran_on")}
            cells |= {"cases": row.cases, "unscored": sum(row.unscored.values())}
            for prefix, figures in (("", row.metrics), ("stand_in_", row.with_stand_in)):
                for name, figure in figures.items():
                    cells |= {prefix + name: figure.mean, f"{prefix}{name}_ci": figure.ci}
            yield cells

    def stand_in_labels(self) -> ShownList[Row]:
        """What the stand-in said of each item, and why."""
        return ShownList(self.stand_in.labels if self.stand_in else [])
