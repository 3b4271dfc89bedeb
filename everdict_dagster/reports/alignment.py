"""An alignment in words, as a page and as a DataFrame."""

from collections.abc import Iterator, Sequence

import yaml

from everdict_dagster.records.results.alignment import Alignment, Tried
from everdict_dagster.reports.calibration import figure_table, looks_lines, looks_table, signed
from everdict_dagster.reports.charts import Bar, interval_chart
from everdict_dagster.reports.page import Page, Table, counted, dollars, exact, number, number_range, percent, spending
from everdict_dagster.reports.shown import Row, Shown


def summary_of(result: Alignment) -> str:
    sentences = [_decision(result)]
    if result.runs_backwards:
        sentences.insert(
            0 if result.outcome == "keep" else 1,
            f"The score of {result.judge} runs the other way: it favours the runs that people fail. Turn the "
            "judge's `direction` round or, for a recorded score, set the suite's `directions` and import it again.",
        )
    if result.gap:
        sentences.append(
            f"The best on dev, {result.best}, was not tested: its kappa there is higher by {number(result.gap)}, which "
            "may be noise, and it costs more. To test it in place of the cheaper one, add `--ignore-cost`."
        )
    return " ".join(sentences)


def _decision(result: Alignment) -> str:
    before, after = result.before, result.after

    def held_out(one: Tried) -> str:
        return f"kappa {number(one.kappa)} ({number_range(one.kappa_ci)}) on {counted(one.n, 'held-out run')}"

    if not result.tested:
        untested = "No candidate has a kappa above 0 on dev, so test was not looked at."
        return untested if result.runs_backwards else f"Nothing is better beyond noise on dev. {untested}"
    keep = f"Nothing is better beyond noise in what was tested: keep {result.judge}."
    if result.gap or result.runs_backwards:
        keep = f"Keep {result.judge} for now."
    if after is None:
        return f"{keep} It has {held_out(before)}."
    change = "and it had no pass mark before"
    if result.gain is not None:
        change = f"against {number(before.kappa)}: a change of {signed(result.gain)} ({number_range(result.gain_ci)})"
    if result.outcome == "keep":
        return f"{keep} The choice on dev, {after.name}, has {held_out(after)}, {change}."
    if result.outcome == "better":
        return f"Better: {after.name}. It has {held_out(after)}, {change}."
    return (
        f"Cheaper, and not measurably worse: {after.name}, at {dollars(after.usd_per_run)} a run against "
        f"{dollars(before.usd_per_run)}. It has {held_out(after)}, {change}. The interval shows how much could be lost."
    )


def spec_text(result: Alignment) -> str:
    return yaml.safe_dump(result.spec, sort_keys=False, allow_unicode=True, width=116) if result.spec else ""


def _table(title: str, tried: Sequence[Tried]) -> Table:
    rows = (
        (
            one.name,
            f"{one.n:,}",
            f"{one.unmeasured:,}",
            number(one.kappa),
            number_range(one.kappa_ci),
            percent(one.accuracy),
            percent(one.tpr),
            percent(one.tnr),
            dollars(one.usd_per_run),
        )
        for one in tried
    )
    columns = ("Candidate", "Runs", "Unscored", "Kappa", "95% interval", "Accuracy", "TPR", "TNR", "A run costs")
    return figure_table(title, columns, rows)


def _on_test(result: Alignment) -> list[Tried]:
    return [result.before, *filter(None, [result.after])] if result.tested else []


def alignment_page(result: Alignment) -> Page:
    sizes = ", ".join(f"{count:,} {name}" for name, count in result.splits.items())
    lines = [result.summary, f"Labelled runs: {sizes}. Spent: {spending(result.usage)}.", *looks_lines(result.looks)]
    lines += result.notes
    if result.spec:
        lines.append(f"The judge to commit:\n{spec_text(result)}")
    elif result.threshold is not None:
        lines.append(
            f"It has no `passThreshold` to set here. Cut it at {exact(result.threshold)} where it is computed."
        )
    tables = [_table("Held out, on test", _on_test(result)), _table("Tried, on dev", result.candidates)]
    return Page(
        f"{result.suite}: aligning {result.judge}",
        lines,
        [one for one in (*tables, looks_table(result.looks)) if one.rows],
    )


class ShownAlignment(Alignment, Shown):
    def _rows(self) -> Iterator[Row]:
        for split, tried in (("dev", self.candidates), ("test", _on_test(self))):
            yield from ({"split": split, **dict(one)} for one in tried)

    def _page(self) -> Page:
        return alignment_page(self)

    def _chart(self) -> str:
        bars = [Bar(one.name, one.accuracy, one.accuracy_ci) for one in _on_test(self) if one.accuracy is not None]
        return interval_chart("Held-out agreement with people, with 95% intervals", bars)
