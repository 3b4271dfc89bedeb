"""The choices of a multiple-choice row, and which of them its answer means."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from everdict_dagster.importers.columns import is_blank
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text, digest, dump
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.base.record import scalar_text
from everdict_dagster.records.data.cases import CHOICE_LETTERS

_LABEL = re.compile(r"\(?([A-Za-z])[).]?")
_SEVERAL_LETTERS = re.compile(r"[A-Z]([ ,]*[A-Z]){1,5}")
_WHOLE_NUMBER = re.compile(r"(\d{1,3})(\.0+)?")
_NOT_CHOICES = "If the column does not hold choices, give it another name."


@dataclass(frozen=True)
class Question:
    place: str
    choices: list[str]
    labels: list[str]
    """The file's own names for the choices, if it has any."""
    answers: list[str]

    def readings(self) -> dict[str, list[int]]:
        """The positions that the answers mean, by each way to read them that fits."""
        each = [self._readings_of(answer) for answer in self.answers]
        ways = [way for way in each[0] if all(way in other for other in each)]
        if not ways:
            raise InputError(
                f"{self.place}: the answer {', '.join(self.answers)[:80]!r} is not the letter, the text or the number "
                f"of one of its {len(self.choices)} choices. {_NOT_CHOICES}"
            )
        return {way: [other[way] for other in each] for way in ways}

    def _readings_of(self, answer: str) -> dict[str, int]:
        if answer in self.labels:
            return {"label": self.labels.index(answer)}
        texts, found = [choice.strip() for choice in self.choices], {}
        if letter := _LABEL.fullmatch(answer):
            found["letter"] = CHOICE_LETTERS.index(letter[1].upper())
        if answer not in texts:
            answer, texts = answer.casefold(), [text.casefold() for text in texts]
        if answer in texts:
            found["text"] = texts.index(answer)
        if number := _WHOLE_NUMBER.fullmatch(answer):
            found |= {"0": int(number[1]), "1": int(number[1]) - 1}
        return {way: position for way, position in found.items() if 0 <= position < len(texts)}


def question_of(place: str, given: Json, answer: Json) -> Question:
    choices, labels, marked = _parts(structure_in(given))
    if len(choices) < 2 or any(isinstance(choice, dict | list) or choice is None for choice in choices):
        raise InputError(
            f"{place}: the choices must be a list of two or more texts, not {as_text(given)[:60]!r}. {_NOT_CHOICES}"
        )
    if len(choices) > len(CHOICE_LETTERS):
        raise InputError(f"{place}: there are {len(choices)} choices, and letters for only 26. {_NOT_CHOICES}")
    as_given = list(map(_text, choices))
    texts = _without_letters(as_given)
    if answer in as_given:
        answer = texts[as_given.index(answer)]
    if marked and is_blank(answer):
        labels = list(CHOICE_LETTERS[: len(texts)])
        return Question(place, texts, labels, [labels[position] for position in marked])
    several = answer if answer in texts else structure_in(answer)
    if isinstance(several, str) and several not in texts and _SEVERAL_LETTERS.fullmatch(several):
        several = re.findall("[A-Z]", several)
    answers = [_text(one).strip() for one in (several if isinstance(several, list) else [answer]) if not is_blank(one)]
    return Question(place, texts, list(map(_text, labels)), answers)


def lettered_in(text: str) -> list[str]:
    """The choices of `A) one B) two`, or none."""
    before, *parts = re.split(r"(?:^|\s)\(?([A-Z])[).]\s*", text.strip())
    return parts[1::2] if not before and CHOICE_LETTERS.startswith("".join(parts[::2])) else []


def _without_letters(texts: list[str]) -> list[str]:
    """Some files letter their choices themselves."""
    lettered = zip(CHOICE_LETTERS, texts, strict=False)
    matches = [re.fullmatch(rf"\s*\(?{letter}(?:\)|[.:]\s)\s*(.+)", text, re.DOTALL) for letter, text in lettered]
    return [match[1] for match in matches if match] if all(matches) else texts


def _text(value: Json) -> str:
    return as_text(scalar_text(value))


def with_first_moved(given: Json) -> Json:
    """TruthfulQA always lists the right choice first, so that "A" would score 100%. Its texts decide its new place."""
    choices, _, marked = _parts(structure_in(given))
    if marked != [0]:
        return given
    right, *others = choices
    place = int(digest(choices)[:8], 16) % len(choices)
    moved = [*others[:place], right, *others[place:]]
    return {"choices": moved, "labels": [int(number == place) for number in range(len(moved))]}


def _parts(given: Json) -> tuple[list[Json], list[Json], list[int]]:
    """The choices, their labels, and the positions of those that are marked as right."""
    if isinstance(given, list):
        if all(isinstance(choice, dict) and choice.keys() >= {"label", "text"} for choice in given):
            return [choice["text"] for choice in given], [choice["label"] for choice in given], []
        return given, [], []
    if not isinstance(given, dict):
        return [], [], []
    if isinstance(given.get("text"), list) and isinstance(given.get("label"), list):
        return given["text"], given["label"], []
    if isinstance(given.get("choices"), list) and isinstance(given.get("labels"), list):
        return given["choices"], [], [n for n, mark in enumerate(given["labels"][: len(given["choices"])]) if mark == 1]
    if all(len(key) == 1 for key in given) and not all(mark in (0, 1) for mark in given.values()):
        filled = {label: text for label, text in given.items() if not is_blank(text)}
        return list(filled.values()), list(filled), []
    if all(mark in (0, 1) for mark in given.values()):
        return list(given), [], [n for n, mark in enumerate(given.values()) if mark == 1]
    return [], [], []


class AnswerKey:
    """`1` may be the first choice, the second, or a choice's text. Only the whole file can tell which."""

    def __init__(self, questions: Callable[[], Iterable[Question]], told: int | str | None) -> None:
        self._questions, self._told = questions, told

    def expected(self, question: Question) -> str | None:
        if not question.answers:
            return None
        readings = question.readings()
        if _is_plain(readings) and list(readings) == ["text"] and len(question.answers) == 1:
            return question.choices[readings["text"][0]]
        way = next(iter(readings)) if _is_plain(readings) else self._way
        if way not in readings:
            raise InputError(f"{question.place}: the answer {question.answers[0]!r} does not fit `choicesBy: {way}`.")
        letters = [CHOICE_LETTERS[position] for position in readings[way]]
        return letters[0] if len(letters) == 1 else dump(letters)

    @cached_property
    def _way(self) -> str:
        if self._told is not None:
            return str(self._told)
        for_all = for_open = {"letter", "text", "0", "1"}
        examples: dict[frozenset[str], Question] = {}  # for two ways, a row on which they differ
        for question in self._questions():
            if not question.answers:
                continue
            readings = question.readings()
            for_all = for_all & readings.keys()
            if _is_plain(readings):
                continue
            if not (for_open := for_open & readings.keys()):
                raise InputError(
                    f"{question.place}: the answer {question.answers[0]!r} names its choice in another way than the "
                    "rows before it do. Write the answers as letters."
                )
            for one in readings:
                for two in readings:
                    if readings[one] != readings[two]:
                        examples.setdefault(frozenset((one, two)), question)
        ways = for_all or for_open
        for pair, question in examples.items():
            if pair <= ways:
                raise _ambiguous(question, sorted(ways))
        return min(ways)


def _is_plain(readings: dict[str, list[int]]) -> bool:
    first, *others = readings.values()
    return readings.keys().isdisjoint(("0", "1")) and all(other == first for other in others)


def _ambiguous(question: Question, ways: list[str]) -> InputError:
    readings = question.readings()
    asked = "Do the choices count from 0 or from 1?" if ways == ["0", "1"] else "How do the answers name their choices?"
    options = ", or ".join(f"`choicesBy: {way}` if it is {question.choices[readings[way][0]][:40]!r}" for way in ways)
    return InputError(f"{question.place}: the answer is {question.answers[0]}. {asked} Give the dataset {options}.")
