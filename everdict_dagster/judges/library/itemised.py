"""Replies that give a yes or no for each claim or passage. The score is worked out here, never by the model."""

from dataclasses import dataclass
from typing import TypeAlias

from everdict_dagster.judges import verdicts
from everdict_dagster.judges.prompt import REASON, object_schema
from everdict_dagster.records.base.json import Json, plain
from everdict_dagster.records.data.scores import Score

_WHY = f'"reason": "{verdicts.REASON_PLACEHOLDER}"'
_SENTENCE = "<one sentence>"


@dataclass(frozen=True)
class Support:
    """The share of a text's claims that the passages support."""

    item: str
    source: str

    @property
    def blank(self) -> str:
        return f'{{"{self.item}s": [{{"{self.item}": "{_SENTENCE}", {_WHY}, "supported": <true or false>}}, ...]}}'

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
            if not isinstance(text, str) or text.strip() in ("", _SENTENCE):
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
    def blank(self) -> str:
        each = ", ".join(f'"{number}": {{{_WHY}, "useful": <true or false>}}' for number in self._numbers)
        return f'{{"passages": {{{each}}}}}'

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


Itemised: TypeAlias = Support | Ranking


def _flag(item: dict[str, Json], name: str, where: str) -> bool:
    if isinstance(flag := verdicts.as_boolean(item.get(name)), bool):
        return flag
    raise ValueError(f"has no true or false `{name}`{where}")
