"""The rule of `answer-match`. What is expected says how the answer is read: as JSON, a choice, a number or words."""

import re
from dataclasses import dataclass

from everdict_dagster.judges import patterns
from everdict_dagster.judges.answers import choices, maths
from everdict_dagster.judges.answers.marks import Mark, marks, reference_result
from everdict_dagster.judges.answers.numbers import leading_number, numbers_in, only_number, spelled_in, untypeset
from everdict_dagster.judges.answers.structures import json_in, literal
from everdict_dagster.judges.answers.text import bare, folded, has_phrase, normal, says, unemphasised
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.base.json import Json, as_text, canonical
from everdict_dagster.records.data.builtins import AnswerMatch
from everdict_dagster.records.data.cases import Case

_ASKS_FOR_A_LIST = re.compile(r"\b(?:json|array|list|sort|all that apply)\b", re.IGNORECASE)
_OPPOSITES = {"yes": "no", "no": "yes", "true": "false", "false": "true"}
_QUICK_CHARS = 10_000


@dataclass(slots=True)
class Match:
    passed: bool
    read: str
    """What was taken as the answer."""
    wanted: str | None = None
    """The result that a worked solution marks, if that is what was expected."""


def match(expected: str, answer: str, case: Case, config: AnswerMatch) -> Match:
    if len(answer) + len(case.task) > _QUICK_CHARS:
        patterns.leave_glance()
    structure = literal(expected)
    if isinstance(structure, list | dict):
        return _match_structure(structure, expected, answer, case, config)
    return _match_one(expected, answer, case, config)


def _match_structure(structure: Json, expected: str, answer: str, case: Case, config: AnswerMatch) -> Match:
    members = structure if isinstance(structure, list) else []
    if config.lists == "any" and members:
        return _match_any(members, answer, case, config)
    given = literal(answer)
    if isinstance(given, str) and config.mode != "exact":
        marked = marks(answer)
        given = json_in(marked[0].result if marked else answer, default=answer)
    if canonical(given) == canonical(structure):
        return Match(True, answer)
    if isinstance(given, list) and isinstance(structure, list) and all(map(_is_number, members)):
        return Match(False, as_text(given))
    whole = _match_one(expected, answer, case, config) if not members or _is_number(members[0]) else None
    if whole and whole.passed:
        return whole
    is_flat = bool(members) and not any(isinstance(member, list | dict) for member in members)
    if config.lists == "whole" or not is_flat or isinstance(literal(answer), list):
        return Match(folded(expected) == folded(answer), answer)
    found = _match_any(members, answer, case, config)
    might_be_whole = (
        all(map(_is_number, members))
        or all(re.fullmatch("[A-J]", as_text(member)) for member in members)
        or _ASKS_FOR_A_LIST.search(case.task)
        or (isinstance(given, list) and not all(map(_is_number, given)))
    )
    if found.passed and len(members) > 1 and might_be_whole:
        raise CannotJudgeError(
            "missing_evidence",
            f"The answer has a member of {expected[:200]}, which may be the accepted answers or one whole answer. "
            "Give the judge `config: {lists: any}` or `{lists: whole}`.",
        )
    return found


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float)


def _match_any(accepted: list[Json], answer: str, case: Case, config: AnswerMatch) -> Match:
    found, undecided = None, None
    for one in [as_text(member) for member in accepted if member is not None and as_text(member).strip()]:
        try:
            if (found := _match_one(one, answer, case, config)).passed:
                return found
        except CannotJudgeError as cause:
            undecided = undecided or cause
    if undecided or found is None:
        raise undecided or CannotJudgeError("missing_evidence", "The case has no expected answer.")
    return found


def _match_one(expected: str, answer: str, case: Case, config: AnswerMatch) -> Match:
    expected, answer = normal(expected).strip(), normal(answer)
    if config.mode != "numeric" and expected == answer.strip() and not case.choices:
        return Match(True, answer)
    marked = marks(answer)
    mark = marked[0] if marked else None
    read = mark.result if mark else answer
    if config.mode == "exact" and not case.choices:
        return Match(" ".join(expected.casefold().split()) in _spellings(answer, mark), read)
    whole, expected = expected, reference_result(expected)
    if config.mode != "numeric" or case.choices:
        options = choices.options_of(case)
        if wanted := _expected_letters(expected, options):
            chosen = choices.picked(answer, marked, options)
            return Match(bool(chosen) and chosen <= wanted, " and ".join(sorted(chosen)) or read)
        if case.choices and expected.isdecimal() and len(expected) < 3 and int(expected) <= len(case.choices):
            problem = f"The expected {expected} may count the choices from 0 or from 1. Give its letter or its text."
            raise CannotJudgeError("missing_evidence", problem)
        if config.mode == "exact":
            return Match(" ".join(expected.casefold().split()) in _spellings(answer, mark), read)
    return Match(_has_value(expected, answer, mark, case, config), read, None if expected == whole else expected)


def _expected_letters(expected: str, options: choices.Options) -> set[str]:
    if not options and expected.isalnum() and len(expected) > 1:  # the usual case
        return set()
    return choices.expected_letters(untypeset(expected), options) or choices.expected_letters(expected, options)


def _spellings(answer: str, mark: Mark | None) -> list[str]:
    return [" ".join(text.casefold().split()) for text in ([answer, mark.result] if mark else [answer])]


def _has_value(expected: str, answer: str, mark: Mark | None, case: Case, config: AnswerMatch) -> bool:
    numeric = config.mode == "numeric"
    number = only_number(expected)
    if number is None:
        is_boxed = mark is not None and mark.is_delimited and "\\boxed" in answer
        if maths.is_formula(expected) or (is_boxed and re.fullmatch(r"[-\d\s,./_{}a-z]*\d[-\d\s,./_{}]*", expected)):
            is_plain = not (numeric or mark or "\\" in expected + answer or "=" in answer)
            if is_plain and _has_words(expected, answer, mark) and not _is_part_of_formula(expected, answer):
                return True
            return maths.formula_matches(expected, answer, mark, config.tolerance)
        if not numeric:
            return _has_words(expected, answer, mark)
        if not (found := numbers_in(untypeset(expected))):
            raise CannotJudgeError("missing_evidence", f"The expected answer {expected[:200]!r} has no number.")
        number = found[-1]
    return maths.number_matches(number, answer, mark, case.task, tolerance=config.tolerance, last_only=numeric)


def _is_part_of_formula(expected: str, answer: str) -> bool:
    before, _, after = folded(answer).partition(bare(expected))
    return before.rstrip().endswith(tuple("+-*/^(")) or after.lstrip().startswith(tuple("+-*/^"))


def _has_words(expected: str, answer: str, mark: Mark | None) -> bool:
    phrase = bare(untypeset(expected))
    if (mark or "\\" in answer) and marks(expected) and says(answer, phrase):
        return True  # it is itself a statement of an answer
    said = untypeset(mark.result if mark else answer)
    if phrase in _OPPOSITES and re.match(rf"{_OPPOSITES[phrase]} ?(?:[.,;:!—\n]|- )", unemphasised(said).casefold()):
        return False  # "Yes, there is no doubt" does not say no
    if re.fullmatch(r"[-\d., ]+,[-\d., ]+", phrase) and bare(said).replace(", ", ",") == phrase.replace(", ", ","):
        return True
    if has_phrase(folded(untypeset(mark.text)), phrase, within=len(folded(said))) if mark else says(said, phrase):
        return True
    if not (alone := only_number(said)):
        return False
    # "9" for "Nine", and "5" for "5 km".
    if (leading := leading_number(phrase)) and re.fullmatch(r" ?[a-z°]+", leading[1]):
        return leading[0].equals(alone)
    return phrase.isalpha() and spelled_in(phrase) == [alone]
