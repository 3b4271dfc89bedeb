"""A harness's `matrix`, and the variants that it stands for."""

import itertools
import math
import re
from collections.abc import Iterator
from typing import Annotated, ClassVar

from pydantic import Field, field_validator

from everdict_dagster.records.base.json import Json, as_text, digest
from everdict_dagster.records.base.versioned import Versioned

MOST_VARIANTS = 256
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")
_WORD = re.compile(r"[A-Za-z0-9_-]+(?:\.[A-Za-z0-9_-]+)*")
_LONGEST_LABEL = 32


def _label(value: Json) -> str:
    """A value as part of an id. A digest keeps apart those that have to be shortened."""
    text = as_text(value)
    if len(text) <= _LONGEST_LABEL and _WORD.fullmatch(text):
        return text
    start = "-".join(_WORD.findall(text))[: _LONGEST_LABEL // 2]
    return f"{start}-{digest(value)[:8]}"


class Varied(Versioned):
    """Once a project is read, each variant is a harness of its own, whose `matrix` has one value for each name."""

    varied_fields: ClassVar[tuple[str, ...]] = ()
    """Names in a matrix that set the spec's own field, and not one of its `params`."""

    matrix: dict[str, Annotated[list[Json], Field(min_length=1)]] = Field(default_factory=dict)
    """Values of `params` to try, in every combination."""

    @field_validator("matrix")
    @classmethod
    def _has_distinct_variants(cls, matrix: dict[str, list[Json]]) -> dict[str, list[Json]]:
        for name, values in matrix.items():
            if not _NAME.fullmatch(name):
                raise ValueError(f"{name!r} cannot name a parameter: use letters, digits, _ and -")
            labels = [_label(value).lower() for value in values]  # they name folders, and some file systems ignore case
            if twice := next((label for label in labels if labels.count(label) > 1), None):
                raise ValueError(f"Two values of {name!r} read as {twice!r}")
        if (count := math.prod(map(len, matrix.values()))) > MOST_VARIANTS:
            raise ValueError(f"It has {count:,} combinations, and the most is {MOST_VARIANTS}")
        return matrix

    def variants(self) -> Iterator[dict[str, Json]]:
        """The fields of each. An id depends on its own values alone, so a matrix can grow or be reordered."""
        fields = dict(self)
        for values in itertools.product(*self.matrix.values()):
            chosen = dict(zip(self.matrix, values, strict=True))
            own = {name: value for name, value in chosen.items() if name in self.varied_fields}
            yield {
                **fields,
                **own,
                "id": "+".join([self.id, *(f"{name}-{_label(chosen[name])}" for name in sorted(chosen))]),
                "params": fields["params"] | {name: value for name, value in chosen.items() if name not in own},
                "matrix": {name: [value] for name, value in chosen.items()},
            }

    @property
    def variant(self) -> dict[str, Json] | None:
        return {name: values[0] for name, values in self.matrix.items()} or None

    @property
    def declared_id(self) -> str:
        """For a variant, the id of the harness that has the matrix."""
        return self.id.rsplit("+", len(self.matrix))[0]
