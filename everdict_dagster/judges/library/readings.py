"""The replies that bundled rubrics ask for, and the score that each gives.

Their form is put in words, since a small model sends back one that has blanks to fill in.
"""

from dataclasses import dataclass

from everdict_dagster.judges import verdicts
from everdict_dagster.judges.prompt import REASON, object_schema
from everdict_dagster.records.base.json import Json, dump, plain
from everdict_dagster.records.data.scores import Score


@dataclass(frozen=True)
class Support:
    """The share of a text's claims that the passages support."""

    item: str
    source: str

    @property
    def keys(self) -> str:
        return (
            f'Its one key, "{self.item}s", holds a list with an object for each {self.item} of {self.source}. Each has '
            f'the keys "{self.item}" (its text), "reason" (a few words) and "supported" (true or false).'
        )

    @property
    def schema(self) -> Json:
        one = object_schema({self.item: {"type": "string"}} | REASON | {"supported": {"type": "boolean"}})
        return object_schema({f"{self.item}s": {"type": "array", "items": one}})

    def score(self, verdict: dict[str, Json], metric: str, threshold: float | None) -> Score:
        if not isinstance(items := verdict.get(f"{self.item}s"), list):
            raise ValueError(f"has no list of `{self.item}s`")
        if not items:
            return Score.unmeasured(metric, "missing_evidence", f"The judge found no {self.item} in {self.source}.")
        found: dict[str, bool] = {}  # one that is listed twice counts once
        unsupported = []
        for number, item in enumerate(items, 1):
            text, where = item.get(self.item) if isinstance(item, dict) else None, f" for {self.item} {number}"
            if not isinstance(text, str) or not text.strip():
                raise ValueError(f"has no text{where}")
            reason, is_supported = verdicts.reason_in(item, where), _flag(item, "supported", where)
            if text not in found and not is_supported:
                unsupported.append(f"\n- {plain(text)}" + (f" ({reason})" if reason else ""))
            if found.setdefault(text, is_supported) != is_supported:
                raise ValueError(f"contradicts itself{where}")
        value = sum(found.values()) / len(found)
        detail = f"Supported {self.item}s: {sum(found.values())} of {len(found)}."
        if unsupported:
            detail += f" Unsupported:{''.join(unsupported)}"
        return Score(metric, value, value >= (1 if threshold is None else threshold), detail=detail)


@dataclass(frozen=True)
class Ranking:
    """Average precision: at each useful passage, the share of those so far that are useful."""

    count: int

    @property
    def _numbers(self) -> list[str]:
        return [str(number) for number in range(1, self.count + 1)]

    @property
    def keys(self) -> str:
        numbers = ", ".join(map(dump, self._numbers))
        return (
            f'Its one key, "passages", holds an object with a key for each passage: {numbers}. '
            'Under each is an object with the keys "reason" (a few words) and "useful" (true or false).'
        )

    @property
    def schema(self) -> Json:
        """A key for each passage, since a schema cannot everywhere fix the length of a list."""
        one = object_schema(REASON | {"useful": {"type": "boolean"}})
        return object_schema({"passages": object_schema(dict.fromkeys(self._numbers, one))})

    def score(self, verdict: dict[str, Json], metric: str, threshold: float | None) -> Score:
        precisions: list[float] = []
        useless = []
        for number in self._numbers:
            item, where = verdicts.part_of(verdict, "passages", number, "passage"), f" for passage {number}"
            reason = verdicts.reason_in(item, where)
            if _flag(item, "useful", where):
                precisions.append((len(precisions) + 1) / int(number))
            else:
                useless.append(f"\n- passage {number}" + (f" ({reason})" if reason else ""))
        if len(verdict["passages"]) > self.count:
            raise ValueError(f"judges more passages than the {self.count} that there are")
        value = round(sum(precisions) / len(precisions), 12) if precisions else 0.0
        detail = f"Useful passages: {len(precisions)} of {self.count}."
        if useless:
            detail += f" Not useful:{''.join(useless)}"
        return Score(metric, value, value >= (0.5 if threshold is None else threshold), detail=detail)


@dataclass(frozen=True)
class Grade:
    """One score for the whole run."""

    @property
    def keys(self) -> str:
        return 'Its keys are "reason" (a sentence or two) and then "score" (the number 0, 0.5 or 1).'

    @property
    def schema(self) -> Json:
        return object_schema(REASON | {"score": {"type": "number"}})

    def score(self, verdict: dict[str, Json], metric: str, threshold: float | None) -> Score:
        return verdicts.share_score(metric, verdict, 0.75 if threshold is None else threshold, "")


type Reading = Support | Ranking | Grade


def _flag(item: dict[str, Json], name: str, where: str) -> bool:
    if isinstance(flag := verdicts.as_boolean(item.get(name)), bool):
        return flag
    raise ValueError(f"has no true or false `{name}`{where}")
