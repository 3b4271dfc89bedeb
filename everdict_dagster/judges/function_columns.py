"""The mistake of a function's argument that nothing fills, found before any run."""

from collections.abc import Iterable, Mapping

from everdict_dagster.judges.function_arguments import EVIDENCE, column, columns_of
from everdict_dagster.judges.protocol import Judge
from everdict_dagster.judges.slots import OpenSlots
from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.data.runs import Run


class OpenColumns(OpenSlots):
    """The templates' slots and the functions' arguments that no run seen so far can fill."""

    def __init__(self, templates: Mapping[str, str], evidence: Iterable[str], judges: Iterable[Judge]) -> None:
        super().__init__(templates, selected := list(evidence))
        self._columns: set[str] = set()
        self._unfilled = [
            (str(judge.ref), name) for judge in judges for name in judge.required_columns if name not in selected
        ]

    @property
    def are_open(self) -> bool:
        return bool(self._unfilled) or super().are_open

    def note(self, run: Run) -> None:
        super().note(run)
        if self._unfilled:
            self._unfilled = [(judge, name) for judge, name in self._unfilled if column(run, name) is None]
            self._columns.update(columns_of(run))

    def check(self, where: str = "") -> None:
        super().check(where)
        for judge, name in self._unfilled:
            raise InputError(
                f"The function of the judge {judge} takes {name!r}, which no column or param fills{where}."
                f"{suggest(name, [*EVIDENCE, *self._columns])} It can also take {', '.join(EVIDENCE)}."
            )
