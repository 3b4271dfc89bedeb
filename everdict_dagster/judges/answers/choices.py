"""Multiple choice: which of the lettered options an answer picks."""

import re
from collections.abc import Iterator
from contextlib import suppress

from everdict_dagster.judges.answers import algebra, maths
from everdict_dagster.judges.answers.marks import Mark
from everdict_dagster.judges.answers.numbers import numbers_in, only_number, untypeset
from everdict_dagster.judges.answers.text import bare, folded, has_phrase, normal, sentences, unemphasised
from everdict_dagster.judges.protocol import CannotJudgeError
from everdict_dagster.records.data.cases import CHOICE_LETTERS, Case

Options = dict[str, str]

_ONLY_LETTER = re.compile(r"[(\[]?([A-Za-z])[)\]]?\.?")
_LABEL = re.compile(r"(?<!\S)\(?([A-Za-z])[).:]\s")
_SECOND_LABEL = re.compile(r"[Bb][).:]\s")
_NAME = r"(?i:option|choice|letter)"
# "A" and "I" are also words, which a lower-case word follows.
_LETTER = r"(?![AI] (?!(?:is|and|or|because|since|as)\b)[a-z\d]|I')([A-Z])(?![A-Za-z\d'^_/=+-]|\.[A-Za-z]| [=+])"
_HEAD = re.compile(
    rf"[\s$\"'{{]*(?:(?i:the )?(?:{_NAME}s? ){{0,2}})(?:[(\[]([A-Za-z])[)\]]|\(?{_LETTER}|([a-z])(?:\)|\.?$))"
)
_FURTHER = re.compile(rf"[)\s]*(?:, ?(?:and |or )?|and |or |& |/)(?:{_NAME} )?\(?([A-Z])(?=[).,]|\s*$| and | or )")
_EXPLICIT = re.compile(rf"(?<![\w)])\(([A-Z])\)|\b{_NAME} \(?([A-Z])\b|^\W{{0,3}}([A-Z])[).:](?:\s|$)", re.MULTILINE)
_CHOSEN = re.compile(
    r"(?i:\b(?:(?<!not )(?<!n't )(?:pick|choose|select|go with)\b|(?:correct|best|right|closest|final|my) "
    r"(?:option|choice|answer|statement|response)(?: letter)?(?:[^.\n:]{0,100}? (?:is|would be)\b|:)):?)"
    r"|(?:(?:故?选|选择|选项[为是]):?)"
)
_PRAISED = re.compile(r"(?<![\w(])\(?([A-Z])\)? is (?:the )?(?:correct|right|best|most|answer)\b")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_DISMISSED = re.compile(
    rf"(?i:\bnot|n't|ruled? out:?|rather than|eliminate) (?:{_NAME} )?\(?[A-Z]\b\)?(?:,? (?:or |and )?\(?[A-Z]\b\)?)*"
    r"|(?<![\w(])\(?[A-Z]\)? is (?:not|wrong|incorrect|false)\b"
)
_ALONE = re.compile(rf"(?<![A-Za-z\d'.°\\^_/-]){_LETTER}")


def options_of(case: Case) -> Options:
    """The case's, or those that its task lists."""
    if case.choices:
        return dict(zip(CHOICE_LETTERS, map(normal, case.choices), strict=False))
    if case.task.isascii() and not _SECOND_LABEL.search(case.task):
        return {}
    labels: list[re.Match[str]] = []
    listed: list[re.Match[str]] = []
    for label in _LABEL.finditer(task := normal(case.task)):
        if label[1] in "Aa":
            labels = [label]
        elif labels and ord(label[1]) == ord(labels[-1][1]) + 1:
            labels.append(label)
            listed = labels  # the last list, since examples may come before the question
    ends = [*(label.start() for label in listed[1:]), len(task)]
    return {
        label[1].upper(): task[label.end() : end].strip().partition("\n")[0]
        for label, end in zip(listed, ends, strict=False)
    }


def expected_letters(expected: str, options: Options) -> set[str]:
    """Those that `expected` names, by letter or by text. None, if it is no choice."""
    by_text = {letter for letter, text in options.items() if bare(text) == bare(expected)}
    if found := _ONLY_LETTER.fullmatch(expected):
        letter = found[1].upper()
        if letter in options and by_text - {letter}:
            raise CannotJudgeError(
                "missing_evidence", f"The expected {expected!r} is one choice's letter and another's text."
            )
        if letter in options or (not options and found[1] in CHOICE_LETTERS[:10]):
            return {letter}
    if len(by_text) > 1:  # case may be all that tells them apart
        return {letter for letter in by_text if options[letter] == expected} or by_text
    labelled = _LABEL.match(expected)
    if not by_text and labelled and bare(options.get(labelled[1].upper(), "")) == bare(expected[labelled.end() :]):
        return {labelled[1].upper()}
    return by_text


def picked(answer: str, marks: list[Mark], options: Options) -> set[str]:
    """More than one letter is a hedge. Raises if it speaks of several and commits to none."""
    valid = set(options or CHOICE_LETTERS[:10])
    for mark in marks:
        if found := _in_mark(mark, options, valid):
            return found
    if any(mark.is_delimited for mark in marks):
        return set()
    plain = untypeset(unemphasised(answer)).strip()
    if found := _by_whole_text(plain, options):
        return found
    for chosen in list(_CHOSEN.finditer(plain))[:-10:-1]:
        if found := _in_mark(Mark(plain[chosen.end() : chosen.end() + 500].lstrip(": \n")), options, valid):
            return found
    named: set[str] = set()
    for found in _readings(answer, plain, options):
        if len(found & valid) == 1:
            return found & valid
        named = named or found & valid
    if named:
        raise CannotJudgeError(
            "missing_evidence", f"The answer speaks of {', '.join(sorted(named))}, and marks none as its choice."
        )
    return set()


def _in_mark(mark: Mark, options: Options, valid: set[str]) -> set[str]:
    text, result = untypeset(unemphasised(mark.text)).partition("\n")[0], untypeset(mark.result)
    if len(result) > 2 and not _ONLY_LETTER.fullmatch(result) and (found := _by_whole_text(result, options)):
        return found
    if found := _at_head(text) & valid or _explicit(result) & valid:
        return found
    if maths.is_formula(mark.result) and not only_number(mark.result.rpartition("=")[2]):  # its digits are no options
        return _by_formula(mark.result, options)
    return _by_text(result, options, only_one=True)


def _by_formula(formula: str, options: Options) -> set[str]:
    """The option that is written the same, or else the one that is equal."""
    same = {letter for letter, text in options.items() if _squeezed(text) == _squeezed(formula.rpartition("=")[2])}
    if same or not options:
        return same
    for letter, text in options.items():
        with suppress(algebra.UnreadableError):
            if (maths.is_formula(text) or only_number(text)) and maths.formula_matches(
                text, "", Mark(formula, True), 0
            ):
                same.add(letter)
    return same


def _squeezed(text: str) -> str:
    return re.sub(r"[\s${}]", "", untypeset(text))


def _readings(answer: str, plain: str, options: Options) -> Iterator[set[str]]:
    """The surest first."""
    yield set(_PRAISED.findall(plain))
    yield {letter for bold in _BOLD.findall(answer) for letter in _at_head(bold)}
    plain = _DISMISSED.sub("", plain)
    parts = sentences(plain) or [""]
    listed = {found[3] for found in _EXPLICIT.finditer(plain) if found[3]}
    if len(listed) < 2:
        if len(opening := _at_head(plain.partition("\n")[0])) > 1:
            yield opening
            return
        yield opening
    yield _explicit(plain)
    if len(listed) < 2 or not _EXPLICIT.match(plain.rpartition("\n")[2]):
        yield _explicit(parts[-1])
    if len(listed) < 2 and not _explicit(plain):
        yield _by_text(parts[-1], options) if "=" in plain else _by_text(plain, options)
        yield _by_text(parts[0], options) | _by_text(parts[-1], options)
        yield set(_ALONE.findall(parts[-1] if options else plain))


def _at_head(text: str) -> set[str]:
    if not (found := _HEAD.match(text)):
        return set()
    letters = {found[found.lastindex or 0].upper()}
    while found := _FURTHER.match(text, found.end()):
        letters.add(found[1])
    return letters


def _explicit(text: str) -> set[str]:
    return {found[found.lastindex or 0] for found in _EXPLICIT.finditer(_DISMISSED.sub("", text))}


def _by_whole_text(text: str, options: Options) -> set[str]:
    if _ONLY_LETTER.fullmatch(text) and text.strip("()[].").upper() in options:
        return set()
    whole = _squeezed(bare(text))
    found = {letter for letter, option in options.items() if whole and _squeezed(bare(option)) == whole}
    return set(sorted({letter for letter in found if options[letter] == text} or found)[:1])


def _by_text(text: str, options: Options, *, only_one: bool = False) -> set[str]:
    """An option that is part of another that the text also holds does not count."""
    said, numbers = folded(text), numbers_in(text.rpartition("=")[2])
    phrases = {letter: bare(untypeset(option)) for letter, option in options.items()}
    found = set()
    for letter, phrase in phrases.items():
        if value := only_number(phrase):
            if any(value.written == number.written for number in numbers):
                found.add(letter)
        elif len(phrase) > 1 and has_phrase(said, phrase):
            found.add(letter)
    found -= {one for one in found for other in found if phrases[one] in phrases[other] != phrases[one]}
    found = set({phrases[letter]: letter for letter in sorted(found)}.values())  # an option may be listed twice
    return set() if only_one and len(found) > 1 else found
