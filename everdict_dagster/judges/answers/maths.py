"""An expected number or formula, against the one that an answer arrives at."""

import re
from fractions import Fraction

from everdict_dagster.judges.answers import algebra
from everdict_dagster.judges.answers.marks import Mark
from everdict_dagster.judges.answers.numbers import (
    Number,
    leading_number,
    numbers_in,
    only_number,
    spelled_in,
    untypeset,
)
from everdict_dagster.judges.answers.text import sentences, unemphasised

_COMMANDS = r"sqrt|[dt]?frac|pi|infty|binom|sin|cos|tan|log|ln|cdot|times|pm|begin|cup|leq?|geq?|left|overline|circ"
_NOTATION = re.compile(rf"\\(?:{_COMMANDS})(?![a-zA-Z])|[\d)}}]\^|\b[a-z]\^|[√π∞]")
_TYPESET = re.compile(
    r"\$\$(.+?)\$\$|\\\[(.+?)\\\]|\\\((.+?)\\\)|(?<!\\)\$(?=\S)([^$\n]+?)(?<=[^\s\\])\$(?!\d)", re.DOTALL
)
_PROSE = re.compile(r"(?<![\\a-zA-Z])(?!sqrt|sin|cos|tan|log)[a-zA-Z]{3,}")
_IN_BRACES = re.compile(r"\\(?:text|mbox|mathrm|begin|end)\s?\{[^{}]*\}")
_OPERATOR = re.compile(r".\+|[*^=<>]|[(\[].*,|\d[a-z]\b|\b[a-z] ?[-/]|sqrt")
_RESULT_SIGN = re.compile(r"=|≈|\\approx")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_ALTERNATIVE = re.compile(
    r"(?<![\w.,-])\d[\d.,]{0,20}%?(?:,? or (?:maybe |perhaps )?[$€£]?|-)\d[\d.,]{0,20}+(?![-\d]|%| ?/)"
)
_SUM = re.compile(r"[\w)] ?[+*] ?[\w(]")
_NO_VALUE = re.compile(r"\b\d{1,2}:\d\d\b|(?:\bnot|n't) [$€£]?\d[\d.,]*")
_STEP = re.compile(r"\b[Ss]tep \d{1,2}\b(?= ?[:.)])")
_LIST_NUMBER = re.compile(r"^ *(\d{1,2})[.)] (?=\S)", re.MULTILINE)
_DECIMAL_COMMA = re.compile(r"(?<![\d,.(\[{])(\d{1,9}),(\d{1,2})(?![.,]?\d)")
_ORDINAL = re.compile(r"\b\d+(?:st|nd|rd|th)\b")
_SYMBOLS = str.maketrans({"π": r"\pi ", "∞": r"\infty ", "×": r"\times ", "·": r"\cdot ", "≤": r"\le ", "≥": r"\ge "})
_MOST_NUMBERS_IN_A_STATEMENT = 6


def is_formula(text: str) -> bool:
    """Not a date, a range or a telephone number, which algebra would take for subtractions."""
    if not (_NOTATION.search(text) or _OPERATOR.search(text)):
        return False
    return _NOTATION.search(text) is not None if _has_prose(text) and "\\" in text else not _has_prose(text)


def _has_prose(text: str) -> bool:
    return _PROSE.search(_IN_BRACES.sub("", text)) is not None


def number_matches(
    wanted: Number, answer: str, mark: Mark | None, task: str, *, tolerance: float, last_only: bool
) -> bool:
    said = mark.result if mark else _conclusion(answer, last_only=last_only)
    slack = Fraction(str(tolerance)) if tolerance else 0
    if alone := only_number(said):
        return wanted.equals(alone, slack)
    formula = _formula_in(said, first=mark is not None)
    is_whole = mark is not None and (mark.is_delimited or _SUM.search(said)) and not _has_prose(said)
    if formula and (is_whole or _NOTATION.search(untypeset(_RESULT_SIGN.split(formula)[-1]))):
        if alone := only_number(_RESULT_SIGN.split(formula)[-1]):
            return wanted.equals(alone, slack) and "," not in formula.rpartition("=")[0]
        percent = r"\%" if wanted.scale == Fraction(1, 100) else ""
        value = wanted.written if percent else wanted.written * wanted.scale
        return algebra.equivalent(f"{value}{percent}", _latex(formula), tolerance)
    found = _candidates(
        said, task, is_marked=mark is not None, last_only=last_only, is_all=said is answer and "=" not in said
    )
    return any(wanted.equals(number, slack) for number in found)


def _candidates(said: str, task: str, *, is_marked: bool, last_only: bool, is_all: bool) -> list[Number]:
    plain = _DECIMAL_COMMA.sub(r"\1.\2", _without_step_numbers(untypeset(unemphasised(said))))
    plain = plain if last_only else _NO_VALUE.sub(" ", plain)
    result = _RESULT_SIGN.split(plain)[-1]
    found = numbers_in(result) or numbers_in(plain)
    if not found:
        return spelled_in(plain) if len(sentences(plain)) == 1 else []
    if last_only and not is_marked:
        return found[-1:]
    if len(found) == 1:
        return found
    # "7 or 8" and "40-50" commit to neither number.
    found = numbers_in(_ALTERNATIVE.sub(" ", result if numbers_in(result) else plain))
    if is_all:
        return found
    if result != plain or (is_marked and leading_number(plain)):
        return found[:1]
    given = {number.written for number in numbers_in(f"{task} ; {' ; '.join(_ORDINAL.findall(plain))}")}
    bold = numbers_in(" ; ".join(_BOLD.findall(said)))
    new = bold or [number for number in found if number.written not in given]
    return (new[:1] if is_marked else new) or (found[-1:] if is_marked else found)


def _without_step_numbers(text: str) -> str:
    is_list = _LIST_NUMBER.findall(text)[:2] == ["1", "2"]
    return _STEP.sub(" ", _LIST_NUMBER.sub("", text) if is_list else text)


def _conclusion(answer: str, *, last_only: bool) -> str:
    """Of an answer that shows its working, the last sentence with a number: the steps before it are not results."""
    if not (last_only or "=" in answer or len(numbers_in(answer)) > _MOST_NUMBERS_IN_A_STATEMENT):
        return answer
    return next((sentence for sentence in reversed(sentences(answer)) if re.search(r"\d", sentence)), answer)


def formula_matches(expected: str, answer: str, mark: Mark | None, tolerance: float) -> bool:
    given = _formula_in(mark.result, first=True) if mark else _formula_in(answer, first=False)
    if mark and mark.is_delimited and not given:
        given = mark.text
    if not given:
        words = re.split(r"\b[a-zA-Z]{3,}\b(?<!sqrt)(?!\()|\bis\b", mark.result if mark else answer[-500:])
        given = next((part.strip(" .,:\n") for part in reversed(words) if re.search(r"\d", part)), None)
    if not given:
        return False
    wanted, given = _latex(_formula_in(expected, first=False) or expected), _latex(given)
    if "".join(wanted.split()) == "".join(given.split()):
        return True
    if not tolerance and (left := only_number(wanted)) and (right := only_number(given)):
        return left.equals(right)
    return algebra.equivalent(wanted, given, tolerance)


def _formula_in(text: str, *, first: bool) -> str | None:
    """The first or last that is set as one, or else the text itself if it has no prose."""
    text = text[-4000:]
    if found := list(_TYPESET.finditer(text)):
        if not _has_prose(_TYPESET.sub("", text).replace("and", "")):
            return ", ".join(one[one.lastindex or 0] for one in found)
        chosen = found[0 if first else -1]
        outside = text[: chosen.start()] if first else text[chosen.end() :]
        return None if re.search(r"\d", outside) else chosen[chosen.lastindex or 0]
    return None if _has_prose(text) else text


def _latex(formula: str) -> str:
    formula = re.sub(r"(?:√|(?<!\\)sqrt)(?:\(([^()]*)\)|(\w+))", r"\\sqrt{\1\2}", formula.strip().removesuffix("."))
    return " ".join(formula.translate(_SYMBOLS).replace("**", "^").split())
