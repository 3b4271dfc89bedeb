"""People's labels, reasons and failure modes in the columns of a table of runs."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING

from everdict_dagster.importers.columns import is_blank
from everdict_dagster.importers.datasets import cell_text, id_text
from everdict_dagster.importers.workbooks import unformatted
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.base.record import validated
from everdict_dagster.records.specs.label_form import Answer, LabelForm

if TYPE_CHECKING:
    from everdict_dagster.records.data.judgments import Remarks

LABEL_FIELDS = ("label", "reason", "modes")


@dataclass(frozen=True, slots=True)
class GivenLabel:
    answer: Answer
    remarks: "Remarks"


def modes_in(cell: Json) -> list[str]:
    """A list, or names with commas or semicolons between them."""
    if is_blank(cell):
        return []
    listed = structure_in(cell)
    names = map(cell_text, listed) if isinstance(listed, list) else re.split(r"[,;\n]", cell_text(cell))
    return [name.strip() for name in names if name.strip()]


class LabelColumns:
    """`label.ann` goes with `reason.ann`, or else with `reason`. A bare `label` is the importer's own."""

    def __init__(self, mapped: Collection[str], form: LabelForm, notes: Counter[str]) -> None:
        self._form, self._notes = form, notes
        self.fields = [field for field in mapped if field.partition(".")[0] == "label"]
        for field in mapped:
            kind, dot, person = field.partition(".")
            if kind in ("reason", "modes") and not (f"label.{person}" in self.fields if dot else self.fields):
                raise InputError(f"`{field}` goes with a label. Map `label.{person or 'PERSON'}` too.")

    def read(self, place: str, fields: dict[str, Json]) -> list[GivenLabel]:
        found = []
        for field in self.fields:
            if is_blank(fields.get(field)):
                self._notes[f"Rows with no `{field}`, which get no judgment from it"] += 1
                continue
            try:
                found.append(self._label(field, fields))
            except InputError as cause:
                raise InputError(f"{place}, `{field}`: {cause}") from cause
        return found

    def _label(self, field: str, fields: dict[str, Json]) -> GivenLabel:
        from everdict_dagster.records.data.judgments import Remarks

        person = field.partition(".")[2]
        reason, modes = (fields.get(f"{kind}.{person}", fields.get(kind)) for kind in ("reason", "modes"))
        remarks = {
            "participant_id": person or None,
            "reason": None if is_blank(reason) else cell_text(reason),
            "modes": self._form.modes_named(modes_in(modes)),
        }
        return GivenLabel(self._form.read(id_text(unformatted(fields[field]))), validated(Remarks, remarks))
