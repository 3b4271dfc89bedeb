"""The form in which a suite asks people: yes or no, a scale, or choices."""

import math
from typing import Annotated, NamedTuple, Self

from pydantic import Field, model_validator

from everdict_dagster.records.base.errors import InputError, suggest
from everdict_dagster.records.base.record import Label, Spec
from everdict_dagster.records.data.cases import require_distinct
from everdict_dagster.records.data.labels import Stance

YES_AND_NO: dict[str, Stance] = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0", "pass"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0", "fail"), "no"),
}
_NEGLIGIBLE = 1e-9
_MOST_STEPS = 10

Finite = Annotated[float, Field(allow_inf_nan=False)]


class Answer(NamedTuple):
    verdict: Stance
    value: float | None = None
    label: str | None = None
    grade: float | None = None


class LabelForm(Spec):
    """Yes or no, unless it has `scale` or `choices`."""

    scale: tuple[Finite, Finite] | None = None
    choices: dict[Label, Finite] | list[Label] | None = None
    """With a value each, the higher the better. Those of a plain list have no order, and neither pass nor fail."""
    aliases: dict[Label, Label] = Field(default_factory=dict)
    """Other words that files have for a choice, such as `{Tie: 0}`."""
    pass_threshold: Finite | None = None
    """The least value that passes. Without it a scale passes and fails nothing, and choices part at their middle."""
    modes: list[Label] = Field(default_factory=list)
    """The failure modes that people may mark. Without a list, they name their own."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.scale and self.choices is not None:
            raise ValueError("Give `scale` or `choices`, not both")
        if self.choices is not None and len(self.choices) < 2:
            raise ValueError("`choices` needs two or more")
        require_distinct("choice", (choice.strip().casefold() for choice in self.choices or ()))
        require_distinct("failure mode", (mode.strip().casefold() for mode in self.modes))
        if strays := [choice for choice in self.aliases.values() if choice not in (self.choices or ())]:
            raise ValueError(f"`aliases` names {strays[0]!r}, which is not among the `choices`")
        if any(mark in mode for mode in self.modes for mark in ",;"):
            raise ValueError("A failure mode's name cannot have a comma or a semicolon, which part them in a sheet")
        if self.bounds and self.bounds[0] >= self.bounds[1]:
            raise ValueError("A `scale` goes from low to high" if self.scale else "`choices` need different values")
        if self.pass_threshold is not None:
            if not self.bounds:
                raise ValueError("`passThreshold` needs a `scale`, or `choices` with values")
            if not self.bounds[0] < self.pass_threshold <= self.bounds[1]:
                raise ValueError(f"`passThreshold` must be over {self.bounds[0]:g} and at most {self.bounds[1]:g}")
        return self

    @property
    def is_yes_or_no(self) -> bool:
        return self.scale is None and self.choices is None

    @property
    def passes_nothing(self) -> bool:
        return isinstance(self.choices, list) or (self.scale is not None and self.pass_threshold is None)

    @property
    def bounds(self) -> tuple[float, float] | None:
        if isinstance(self.choices, dict):
            return min(self.choices.values()), max(self.choices.values())
        return self.scale

    @property
    def options(self) -> list[str]:
        """What a page offers. Empty for a scale that has too many steps for a button each."""
        if not self.scale:
            return list(self.choices or ("yes", "no"))
        low, high = self.scale
        has_steps = low % 1 == high % 1 == 0 and 1 < high - low <= _MOST_STEPS
        return [str(step) for step in range(int(low), int(high) + 1)] if has_steps else []

    @property
    def shortcuts(self) -> list[str]:
        """The key of each option, if it has one: its own digit where options are numbers, or else its place."""
        if self.is_yes_or_no:
            return ["y", "n"]
        has_numbers = any(option.isdigit() for option in self.options)
        keys = self.options if has_numbers else [str(place + 1) for place in range(len(self.options))]
        return [key if len(key) == 1 and key.isdigit() else "" for key in keys]

    @property
    def wanted(self) -> str:
        if self.scale:
            return f"a number from {self.scale[0]:g} to {self.scale[1]:g}"
        return f"{', '.join(self.options[:-1])} or {self.options[-1]}"

    def passes(self, value: float) -> bool | None:
        if self.pass_threshold is not None:
            return value >= self.pass_threshold - _NEGLIGIBLE
        if self.scale or not self.bounds:
            return None
        lead = value - sum(self.bounds) / 2
        return None if abs(lead) < _NEGLIGIBLE else lead > 0

    def read(self, text: str) -> Answer:
        """What a person typed or chose."""
        if self.is_yes_or_no:
            if verdict := YES_AND_NO.get(text.strip().lower()):
                return Answer(verdict)
        elif self.scale:
            if self.scale[0] <= (number := _number(text)) <= self.scale[1]:
                return self._valued(number, None)
        elif (choice := self.choice_named(text)) is not None:
            if isinstance(self.choices, dict):
                return self._valued(self.choices[choice], choice)
            return Answer("neither", label=choice)
        hint = " For a scale or choices, set the suite's `labels`." if self.is_yes_or_no else ""
        raise InputError(
            f"The {'verdict' if self.is_yes_or_no else 'label'} must be {self.wanted}, not {text[:60]!r}.{hint}"
        )

    def choice_named(self, text: str) -> str | None:
        """A table with an empty cell holds its whole numbers as 2.0."""
        choices, key = list(self.choices or ()), text.strip().casefold()
        same = [choice for choice in choices if choice.strip().casefold() == key]
        same += [choice for word, choice in self.aliases.items() if word.strip().casefold() == key]
        return next(iter(same or [choice for choice in choices if _number(choice) == _number(text)]), None)

    def _valued(self, value: float, label: str | None) -> Answer:
        low, high = self.bounds or (0, 1)
        stances: dict[bool | None, Stance] = {True: "yes", False: "no", None: "neither"}
        return Answer(stances[self.passes(value)], value, label, (value - low) / (high - low))

    def modes_named(self, names: list[str]) -> list[str]:
        """In one spelling each, so that they can be counted."""
        known = {mode.strip().casefold(): mode for mode in self.modes}
        keys = [" ".join(name.casefold().split()) for name in names]
        for key in keys:
            if known and key not in known:
                raise InputError(f"The suite's `labels` have no failure mode {key!r}.{suggest(key, self.modes)}")
        return sorted({known.get(key, key) for key in keys})


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
