"""Numbers as people and LaTeX write them, read exactly and with no algebra."""

import re
from dataclasses import dataclass
from fractions import Fraction

_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# 1,000,000 and India's 10,00,000, 1'000'000 and 1 000 000.
_GROUPED = (
    r"\d{1,3}(?:,\d{3}){1,99}|\d{1,2}(?:,\d\d){1,3},\d{3}(?!,\d)|\d{1,3}(?:'\d{3}){1,99}"
    r"|(?<!\d )[1-9]\d{0,2}(?: \d{3}){1,99}(?![-/]| \d)"
)
# A sign counts only where it cannot be a hyphen or a subtraction, as in "3-5" or "COVID-19".
_NUMBER = re.compile(
    r"(?P<sign>(?<![\w)])-|\b(?:minus|negative) (?<!\d minus ))?(?P<currency>[$€£¥₹] ?)?(?P<inner_sign>(?<=[$€£¥₹])-)?"
    r"(?<![A-Za-z\d^_])(?<!\d\.)(?:(?P<whole>\d{1,9}) (?=\d{1,3}/[1-9]))?"
    rf"(?P<digits>(?:{_GROUPED})(?!\d)(?:\.\d{{1,400}})?|"
    r"\d{1,400}(?:\.\d{1,400})?|(?<![\w.])\.\d{1,400})(?!\.?\d)"
    r"(?P<exponent>[eE][-+]?\d{1,3}(?!\w))?(?:/(?P<denominator>[1-9]\d{0,99})(?![\d/]|[.,]\d))?"
    rf"(?: ?(?P<percent>%|per ?cent\b)| (?P<scale>{'|'.join(_SCALES)})\b)?"
)
_UNGROUPED = str.maketrans("", "", ",' ")
_WORDS = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
    "twenty",
]
_WORD = re.compile(
    rf"(?<![\w-])(?<!ty )(?<!and )({'|'.join(word for word in _WORDS if word != 'one')}|^one(?! of))(?![\w-]| hundred)",
    re.IGNORECASE,
)
_TYPESETTING = [
    (re.compile(pattern), plain)
    for pattern, plain in (
        (r"(?<=\d)(?:,\\! ?|\{,\}|\\,)(?=\d{3})", ","),
        (r"\\[()\[\]!]|\\(?:left|right|displaystyle)\b|\^\{?\\circ\}?", ""),
        (r"\\[,;: ]", " "),
        (r"\\(?:text|mbox|mathrm|textrm)\s?\{([^{}]*)\}(?:\^\{?[23]\}?)?", r" \1"),
        (r"\\(?:textbf|mathbf)\{([^{}]*)\}", r"\1"),
        (r"\\([$%])", r"\1"),
        (r"(?<![\w^])(\d{1,9}) ?\\[dt]?frac\{(\d{1,3})\}\{(\d+)\}", r"\1 \2/\3"),
        (r"(?<![\w^])\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2"),
    )
]


@dataclass(frozen=True)
class Number:
    written: Fraction | int
    scale: Fraction | int = 1
    """A hundredth for 25%, a million for 3 million."""
    currency: str | None = None

    def equals(self, other: Number, tolerance: Fraction | int = 0) -> bool:
        """Where only one has a scale, the other may have left it to the question: 25% is both 0.25 and 25."""
        if self.currency and other.currency and self.currency != other.currency:
            return False
        as_written = self.scale == other.scale or 1 in (self.scale, other.scale)
        if as_written and -tolerance <= self.written - other.written <= tolerance:
            return True
        gap = self.written * self.scale - other.written * other.scale
        return self.scale != other.scale and -tolerance <= gap <= tolerance


def untypeset(text: str) -> str:
    """Without the LaTeX that only sets a number's spacing, font, unit or fraction bar."""
    if "\\" in text or ("{" in text and "{,}" in text):  # one character is found far sooner
        for pattern, plain in _TYPESETTING:
            text = pattern.sub(plain, text)
    return text.strip()


def numbers_in(text: str) -> list[Number]:
    return [_number(found) for found in _NUMBER.finditer(text)]


def spelled_in(text: str) -> list[Number]:
    """Up to twenty. "One" is too often a pronoun to count anywhere but at the start."""
    return [Number(_WORDS.index(word.lower())) for word in _WORD.findall(text) if word.lower() in _WORDS]


def only_number(text: str) -> Number | None:
    """If that is all there is, but for a unit in LaTeX."""
    if text.isdecimal() and len(text) < 20:  # the usual case
        return Number(int(text))
    if "\\" in text:
        text = re.sub(r"(?<=[\d}\s,])\\(?:text|mbox)\{ ?(?!\w+illion)[a-zA-Z ./]+\}(?:\^\{?[23]\}?)?\$?$", "", text)
    text = untypeset(text).removesuffix(".").removesuffix("°")
    found = _NUMBER.fullmatch(text.strip("$ ") if text.endswith("$") else text)
    return _number(found) if found else None


def leading_number(text: str) -> tuple[Number, str] | None:
    """With what follows it."""
    found = _NUMBER.match(text)
    return (_number(found), text[found.end() :]) if found else None


def _number(found: re.Match[str]) -> Number:
    digits = found["digits"].translate(_UNGROUPED) + (found["exponent"] or "")
    value: Fraction | int = int(digits) if digits.isdecimal() else Fraction(digits)
    if found["denominator"]:
        value = Fraction(value, int(found["denominator"])) + int(found["whole"] or 0)
    scale = Fraction(1, 100) if found["percent"] else _SCALES.get(found["scale"], 1)
    negative = found["sign"] or found["inner_sign"]
    return Number(-value if negative else value, scale, found["currency"] and found["currency"].strip())
