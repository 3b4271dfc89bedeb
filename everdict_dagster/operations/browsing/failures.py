"""The runs that did not pass, or lost to the baseline's, grouped by what they share."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from everdict_dagster.operations.browsing.columns import tool_use
from everdict_dagster.operations.browsing.opened import Opened
from everdict_dagster.records.base.json import digest
from everdict_dagster.records.results.runs import FailureGroup
from everdict_dagster.store import run_facts
from everdict_dagster.store.run_index import PASSED, Rows, RunIndex

CAUSE = "run:cause"
"""The column that filters by a group."""
_PATTERN_CHARS = 200
_VARYING = re.compile(r"""(?<!\w)'(?:[^'\\]|\\.)*(?:'(?!\w)|$)|"(?:[^"\\]|\\.)*(?:"|$)|[\w$#.:/-]*\d[\w.,:/%-]*""")
_OTHER_REASONS = "reasons of their own"


class _Cause(NamedTuple):
    kind: Any
    subject: str
    pattern: str


def failure_groups(opened: Opened) -> list[FailureGroup]:
    """The largest first."""
    return [group for group, _ in _groups(opened)]


def rows_of_group(opened: Opened, key: str) -> Rows:
    return next((rows for group, rows in _groups(opened) if group.where == f"{CAUSE}={key}"), np.arange(0))


def _groups(opened: Opened) -> list[tuple[FailureGroup, Rows]]:
    index = opened.index
    own = index.facts.get(
        "failures", lambda: _grouped(index, (*_crashes(index), *_tool_errors(index), *_judges_reasons(index)))
    )
    groups = [*own, *_grouped(index, _losses(opened))]  # which depend on the baseline too, and so are not kept
    return sorted(groups, key=lambda one: (-one[0].runs, one[0].passed, one[0].where))


def _grouped(index: RunIndex, found: Iterable[tuple[str, _Cause, str]]) -> list[tuple[FailureGroup, Rows]]:
    texts: dict[_Cause, dict[str, str]] = defaultdict(dict)
    for run_id, cause, text in found:
        texts[cause].setdefault(run_id, text)
    groups = (_group(index, cause, by_run) for cause, by_run in texts.items())
    return [(group, rows) for group, rows in groups if group.runs]


def _group(index: RunIndex, cause: _Cause, texts: dict[str, str]) -> tuple[FailureGroup, Rows]:
    rows = index.rows_of(texts)
    failing = rows if cause.kind == "lost" else rows[index.verdicts[rows] != PASSED]
    example = texts[index.run_ids[failing[0]]] if len(failing) else ""
    is_shared = set(texts.values()) == {example} and (cause.pattern != _OTHER_REASONS or cause.kind == "lost")
    group = FailureGroup(
        kind=cause.kind,
        subject=cause.subject,
        pattern=example if is_shared else cause.pattern,
        example=example,
        runs=len(failing),
        cases=len(np.unique(index.positions[failing])),
        passed=len(rows) - len(failing),
        where=f"{CAUSE}={digest(list(cause))[:12]}",
    )
    return group, failing


def _pattern(text: str) -> str:
    """Without the numbers, ids and quotations in which equal complaints differ."""
    text = " ".join(text.split())
    unquoted = re.sub(r'[{}"]', "", text) if text.startswith("{") else text  # in JSON the complaint itself is quoted
    return _VARYING.sub("…", unquoted)[:_PATTERN_CHARS]


def _crashes(index: RunIndex) -> Iterator[tuple[str, _Cause, str]]:
    statuses = index.read(("run", "status"), lambda reader: run_facts.of_run(reader, "status"))
    for run_id, error in index.read("errors", run_facts.errors).items():
        lines = error.strip().splitlines() or [""]
        line = lines[-1] if lines[0].startswith("Traceback") else lines[0]
        kind = "crash" if statuses.get(run_id) == "failed" else "outage"
        yield run_id, _Cause(kind, "the agent", _pattern(line)), line


def _losses(opened: Opened) -> Iterator[tuple[str, _Cause, str]]:
    for run_id, pairs in opened.pairs.items():
        yield from ((run_id, _Cause("lost", one.judge, _OTHER_REASONS), one.pair.why_lost) for one in pairs if one.loss)


def _tool_errors(index: RunIndex) -> Iterator[tuple[str, _Cause, str]]:
    for run_id, use in tool_use(index).items():
        yield from ((run_id, _Cause("tool error", tool, _pattern(error)), error) for tool, error in use.errors)


def _judges_reasons(index: RunIndex) -> Iterator[tuple[str, _Cause, str]]:
    """A reason that only one run has joins the judge's others, or a model's own words would each make a group."""
    overall = {judge.digest: judge.metric for judge in index.judges if not judge.is_graders}
    crashed, found = index.read("errors", run_facts.errors), []
    for run_id, judge, metric, is_measured, why in index.read("faults", run_facts.faults):
        if run_id in crashed:
            continue
        if not is_measured:
            cause = _Cause("unmeasured", metric, _pattern(why.partition("\n")[0]))
        elif metric == overall.get(judge, metric):
            cause = _Cause("reason", metric, _pattern(why))
        else:
            cause = _Cause("milestone" if ":milestone:" in metric else "criterion", metric, "")
        found.append((run_id, cause, why))
    sizes = Counter(cause for _, cause, _ in found)
    lone = Counter(cause.subject for cause, size in sizes.items() if size == 1 and cause.kind == "reason")
    for run_id, cause, why in found:
        is_lone = cause.kind == "reason" and sizes[cause] == 1 and lone[cause.subject] > 1
        yield run_id, cause._replace(pattern=_OTHER_REASONS) if is_lone else cause, why
