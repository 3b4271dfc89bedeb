"""The slots of a judge's template that columns fill, and the mistake of one that nothing fills."""

import re
from collections.abc import Iterable, Mapping

from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.templates import Template, column_key, template_of
from everdict_dagster.records.data.cases import EXPECTED_COLUMNS
from everdict_dagster.records.data.runs import Run

_OF_THE_RUN = ("final_answer", "response", "trace", "dom", "diff", "required_evidence")
_OF_THE_CASE = ("task", "input", "choices", "context", "expected")
BUILT_IN = (*_OF_THE_CASE, *_OF_THE_RUN, "contexts", "rubric", "criteria", "verdict_instruction")
_LIKE_THE_ANSWER = re.compile(r"(?<![\w\\])\{ *(output|answer|completion|submission|prediction|actual_output) *\}")
_ANSWER_HINT = " The agent's answer is {final_answer}, and the dataset's is {expected}."


def columns_of(run: Run, template: Template) -> dict[str, str]:
    """What the template names of the case's columns, by `column_key`. `answer` could mean the agent's, so is none."""
    keys = (column_key(name) for name in EXPECTED_COLUMNS if name != "answer")
    expected = {key: run.case.expected for key in keys if key in template.column_keys and run.case.expected}
    return expected | run.case.columns(template.column_keys)


def unfilled(run: Run, template: Template) -> list[str]:
    custom, columns = (run.evidence or {}).get("custom", {}), columns_of(run, template)
    return [
        name for name in template.required if not (name in BUILT_IN or name in custom or column_key(name) in columns)
    ]


class OpenSlots:
    """The slots that no run seen so far can fill."""

    def __init__(self, templates: Mapping[str, str], evidence: Iterable[str]) -> None:
        """`templates` is by judge. `evidence` names what the suite selects from traces."""
        self._templates = {judge: template_of(text) for judge, text in templates.items()}
        self._known = {*BUILT_IN, *evidence}
        self._of_the_run = {*_OF_THE_RUN, *evidence}
        self._open = {judge: set(template.required) - self._known for judge, template in self._templates.items()}

    @property
    def are_open(self) -> bool:
        return any(self._open.values())

    def note(self, run: Run) -> None:
        for judge, names in self._open.items():
            if names:
                names.intersection_update(unfilled(run, self._templates[judge]))
                self._known.update(run.case.metadata)
                self._of_the_run.update((run.evidence or {}).get("custom", ()))

    def check(self, where: str = "") -> None:
        for judge, template in self._templates.items():
            for name in sorted(self._open[judge]):
                hint = _ANSWER_HINT if _LIKE_THE_ANSWER.match(f"{{{name}}}") else suggest(name, self._known)
                raise InputError(
                    f"The template of the judge {judge} has {{{name}}}, which no column fills{where}.{hint} "
                    f"If it is text, write {{{{{name}}}}}."
                )
            meant = _LIKE_THE_ANSWER.search(template.text)
            if meant and self._of_the_run.isdisjoint(template.names):
                raise InputError(
                    f"The template of the judge {judge} shows nothing of the run, only {meant[0]}.{_ANSWER_HINT}"
                )


def check_graders(run: Run) -> None:
    """A case's own judge has only that case to fill its template."""
    for grader in run.case.graders:
        if template := grader.config.get("promptTemplate"):
            slots = OpenSlots({f"of the case {run.case.id!r}": template}, ())
            slots.note(run)
            slots.check()
