"""From references to the judges of a suite."""

from collections.abc import Sequence
from dataclasses import dataclass

from everdict_dagster.judges.builtin import BuiltinJudge
from everdict_dagster.judges.code import CodeJudge
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.operations.workspace import Workspace
from everdict_dagster.records.config import SuiteSpec
from everdict_dagster.records.errors import InputError, suggest
from everdict_dagster.records.names import split_reference
from everdict_dagster.records.scores import JudgeRef
from everdict_dagster.records.specs import JudgeSpec
from everdict_dagster.store.registry import Entry


@dataclass
class Panel:
    judges: list[Judge]
    entries: list[Entry]
    """The versions to register when it is used."""

    @property
    def refs(self) -> list[JudgeRef]:
        return [judge.ref for judge in self.judges]

    def prepare(self) -> None:
        for judge in self.judges:
            judge.prepare()


def with_overrides(suite: SuiteSpec, overrides: Sequence[str]) -> list[str]:
    """The suite's judges, with other versions of some, and any further ones."""
    return list({split_reference(reference)[0]: reference for reference in (*suite.judges, *overrides)}.values())


def build_judge(workspace: Workspace, spec: JudgeSpec) -> Panel:
    entries = [Entry("judge", spec.to_json())]
    if spec.kind == "builtin":
        return Panel([BuiltinJudge(spec)], entries)
    return Panel([CodeJudge(spec, workspace.runtimes, workspace.folder)], entries)


def build_panel(workspace: Workspace, references: Sequence[str]) -> Panel:
    singles = [build_judge(workspace, workspace.resolve("judge", reference)) for reference in references]
    return Panel([single.judges[0] for single in singles], [entry for single in singles for entry in single.entries])


def check_voters(suite: SuiteSpec, judges: Sequence[JudgeRef]) -> None:
    known = {name: judge for judge in judges for name in (judge.metric, judge.id)}
    for name in suite.verdict or ():
        if name not in known:
            hint = suggest(name, (judge.id for judge in judges))
            raise InputError(f"The `verdict` of the suite {suite.id!r} names {name!r}, which does not score it.{hint}")
        if known[name].gives_verdict is False:
            raise InputError(f"The `verdict` of the suite {suite.id!r} names {name!r}, which gives no pass or fail.")
