"""The places where an answer says "this is my result"."""

import re
from dataclasses import dataclass

from everdict_dagster.judges.answers.text import sentences, unemphasised
from everdict_dagster.records.base.json import as_text
from everdict_dagster.records.data.chat import decoded

_BOX = re.compile(r"\\(?:boxed|fbox)\s{0,3}\{")
_BRACE = re.compile(r"\\.|[{}]")
_BETWEEN_BOXES = re.compile(r"(?:[\s$,]|\\[()\[\]]|\\q?quad|\\text\{|\}|and|or){1,30}")
_TAGGED = re.compile(r"<(answer|final_answer)>((?:(?!<\1>).)*?)</\1>", re.DOTALL | re.IGNORECASE)
_LAST_LINE = re.compile(r"A: *(\W{0,2}\d\S*)|#### *(\S+)|.*[^#\s] #### +([^#]{1,200})")
_STATED = re.compile(
    r"(?P<final>\bfinal (?:answer|result)\b(?: is\b|[* ]{0,3}(?=[:\n])))"
    r"|(?<!wrong )(?<!incorrect )(?<!your )(?!(?<=s my |s an )|(?<=s the ))\banswer"
    r"(?: (?:to|for) (?:the|this|your) (?:question|problem))?"
    r"(?:,? (?:is|would be|should be|must be|will be)\b(?! (?:not|based|because|that|as follows)\b)|[* ]{0,3}(?=:))"
    r"|(?m:^#{1,4} answer$)|答案(?:[是为為]|(?=:))|答えは",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(r"(?:[\s:]|\*\*(?=[\s:])){0,40}")
_FILLER = re.compile(
    r"(?:(?:sure|certainly|of course|well|hmm+|(?:good|great) question"
    r"|(?:ok(?:ay)?, )?let(?: me|'s) (?:think|see|check))[.,!]+\s+(?=\S)){1,4}",
    re.IGNORECASE,
)
_WORKING = re.compile(r"\W{0,5}(?:let(?:'s| us| me) [a-z]|step 1\b)|1[.)] .*\n(?s:.*?)^ *2[.)] ", re.I | re.MULTILINE)
_DISPLAY = re.compile(r"\\\[.*?\\\]|\$\$.*?\$\$", re.DOTALL)
_LONGEST = 2000


@dataclass(frozen=True)
class Mark:
    text: str
    is_delimited: bool = False
    """All of `text` is the result. Otherwise the result is how it begins."""

    @property
    def result(self) -> str:
        if self.is_delimited:
            return self.text
        if display := _DISPLAY.match(self.text):
            return display[0]
        return next(iter(sentences(unemphasised(self.text))), "")


def marks(answer: str) -> list[Mark]:
    """The one that counts comes first: the plainest kind of mark, and the last of that kind."""
    if isinstance(fields := decoded(answer), dict):
        named = [fields[key] for key in ("final_answer", "finalAnswer", "answer") if fields.get(key) is not None]
        return [Mark(as_text(value), True) for value in named]
    if "<" in answer and (tagged := _TAGGED.findall(answer)):
        inside = tagged[-1][1].strip()
        return marks(inside) or [Mark(inside, True)]
    box, box_end = _last_box(answer)
    final, others = [], []
    for found in _statements(answer):
        rest = answer[found.end() : found.end() + _LONGEST]
        rest = _LEAD_IN.sub("", rest, count=1)
        mark = Mark(rest[filler.end() :] if (filler := _FILLER.match(rest)) else rest)
        if not mark.text or _WORKING.match(mark.text):  # it heads the whole reply, and not its result
            continue
        if found["final"] and found.start() >= box_end and (not box or re.match(r"\W{0,5}(?:\d|[A-Z]\b)", mark.text)):
            final.append(mark)
        else:
            others.append(mark)
    line = _last_line(answer)
    return [*box, *line, *final, *others] if line else [*final, *box, *others]


def _statements(answer: str) -> list[re.Match[str]]:
    """The last few, last first."""
    lower = answer.lower()
    may_state = "answer" in lower or "final" in lower or "答" in lower  # far quicker than the pattern
    return list(_STATED.finditer(answer))[:-20:-1] if may_state else []


def reference_result(expected: str) -> str:
    """A worked solution stands for the result that it marks."""
    found = _last_box(expected)[0] or ("####" in expected and _last_line(expected))
    return found[0].text if found else expected


def _last_line(text: str) -> list[Mark]:
    line = text.rstrip().rpartition("\n")[2].strip()
    found = ("#" in line or line.startswith("A:")) and _LAST_LINE.fullmatch(line)
    return [Mark(found[found.lastindex or 0], True)] if found else []


def _last_box(text: str) -> tuple[list[Mark], int]:
    """With where it ends. Boxes side by side are one result of several parts."""
    if "\\" not in text:
        return [], 0
    parts: list[str] = []
    end = 0
    while box := _BOX.search(text, end):
        if (closing := _closing_brace(text, box.end())) is None:
            break
        if content := text[box.end() : closing].strip():
            beside = _BETWEEN_BOXES.fullmatch(text, end, box.start())
            parts = [*parts[-20:], content] if beside else [content]
        end = closing + 1
    return ([Mark(", ".join(dict.fromkeys(parts)), True)], end) if parts else ([], 0)


def _closing_brace(text: str, start: int) -> int | None:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return brace.start()
    return None
