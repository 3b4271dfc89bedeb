"""The other ways in which a model can give its verdict: a number on a scale, or one of some labels."""

from dataclasses import dataclass

from everdict_dagster.judges import verdicts
from everdict_dagster.records.base.json import Json, dump
from everdict_dagster.records.base.record import scalar_text
from everdict_dagster.records.data.scores import Score
from everdict_dagster.records.specs.rubrics import Criterion


@dataclass(frozen=True)
class Scale:
    low: float
    high: float

    @property
    def field(self) -> dict[str, Json]:
        return {"score": {"type": "number"}}

    @property
    def blank(self) -> str:
        return f'"score": <{self.low:g} to {self.high:g}>'

    def read(self, verdict: dict[str, Json], where: str) -> tuple[float, str | None]:
        return verdicts.number_in(verdict, self.low, self.high, where), None


@dataclass(frozen=True)
class Choices:
    """The model is shown the labels and not their values, so a change of values asks nothing again."""

    values: dict[str, float]

    @property
    def field(self) -> dict[str, Json]:
        return {"choice": {"type": "string", "enum": list(self.values)}}

    @property
    def blank(self) -> str:
        return f'"choice": <{" or ".join(map(dump, self.values))}>'

    def read(self, verdict: dict[str, Json], where: str) -> tuple[float, str | None]:
        if (given := scalar_text(verdict.get("choice"))) is None:
            raise ValueError(f"has no `choice`{where}")
        for label, value in self.values.items():
            if isinstance(given, str) and given.strip().casefold() == label.strip().casefold():
                return value, label
        raise ValueError(f"has the choice {given!r:.40}{where}, which is not one of {', '.join(self.values)}")


type Options = Scale | Choices


@dataclass(frozen=True)
class Form:
    """Criteria are on the scale too. A milestone is met or not, so it stays on 0 to 1 and out of the mean."""

    options: Options
    lower_is_better: bool = False

    @property
    def how(self) -> str:
        if isinstance(self.options, Choices):
            return "choosing exactly one of the labels"
        end = "lower" if self.lower_is_better else "higher"
        return f"in this form. Unless you were told what the numbers mean, a {end} one is better"

    def scores(
        self, verdict: dict[str, Json], overall: str, criteria: list[Criterion], at: float | None
    ) -> list[Score]:
        """`at` is the threshold. With none, the overall score neither passes nor fails."""
        parts, weighted, weights = [], 0.0, 0.0
        for criterion in criteria:
            metric, where = f"{overall}:{criterion.id}", f" for {criterion.id!r}"
            given = verdicts.part_of(verdict, "criteria", criterion.id, "criterion")
            if criterion.is_milestone:
                parts.append(verdicts.share_score(metric, given, None, where))
                continue
            value, label = self.options.read(given, where)
            parts.append(Score(metric, value, label=label, detail=verdicts.reason_in(given, where)))
            weighted, weights = weighted + criterion.weight * value, weights + criterion.weight
        value, label = (round(weighted / weights, 12), None) if weights else self.options.read(verdict, "")
        return [Score(overall, value, self._passes(value, at), label, detail=verdicts.reason_in(verdict, "")), *parts]

    def _passes(self, value: float, threshold: float | None) -> bool | None:
        if threshold is None:
            return None
        return value <= threshold if self.lower_is_better else value >= threshold
