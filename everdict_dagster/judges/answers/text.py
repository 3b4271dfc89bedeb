"""Text in one normal form, and whole words in it."""

import re
import unicodedata
from functools import lru_cache

_VULGAR = re.compile(r"(\d?) ?([¼-¾⅐-⅞])")
_GROUPING_SPACE = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_RAISED = re.compile(r"[⁻⁰¹²³⁴-⁹]+")
_PLAIN = str.maketrans(
    dict.fromkeys("‘’‚ʼ", "'")
    | dict.fromkeys("“”„", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff\ufe0f", "")
    | {"\u2044": "/"}
)
_EMPHASIS = re.compile(
    r"`|(?<![\w*)])\*{1,3}(?=[^\s*])|(?<=[^\s*])\*{1,3}(?![\w*(])"
    r"|(?<!\w)_+(?=\w)|(?<=[^\W_])_+(?!\w)"
)
# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces, and Korean joins particles to its words.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_DENIAL = re.compile(r"(?:\bnot|n't|\bnever|\bnon)(?:\s+(?:yet|been|an?|the))?(?:\s+|-)\Z")
_NUMBER_BEFORE = re.compile(r"(?:\d[.,]|(?<![\w)])-)\Z")
_NUMBER_AFTER = re.compile(r"[.,]\d")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|Mt|Jr|vs))(?<!\bMrs)[.!?](?=\s|$)|[。\n]")


def normal(text: str) -> str:
    """NFKC alone would make 21/2 of 2½, and 102 of 10²."""
    if text.isascii():
        return text
    text = _GROUPING_SPACE.sub(",", text)
    text = _VULGAR.sub(lambda found: f"{found[1]} {found[2]}", text)
    text = _RAISED.sub(lambda found: f"^{found[0]}" if len(found[0]) == 1 else f"^{{{found[0]}}}", text)
    return unicodedata.normalize("NFKC", text).translate(_PLAIN)


def unemphasised(text: str) -> str:
    return _EMPHASIS.sub("", text) if "*" in text or "_" in text or "`" in text else text


def folded(text: str) -> str:
    text = unemphasised(text).casefold()
    has_other_spacing = "  " in text or not text.isprintable()  # splitting into words is the slow part
    return " ".join(text.split()) if has_other_spacing else text.strip()


def bare(text: str) -> str:
    """Folded, and without the quotes and the full stop that may stand round a phrase."""
    whole = folded(text)
    return whole.lstrip("\"'").rstrip("\"'.。") or whole


def sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]


def says(text: str, phrase: str) -> bool:
    """`has_phrase`, of a text that is not yet folded. Its spacing is slow to fold, and cannot matter to one word."""
    return has_phrase(folded(text) if " " in phrase else unemphasised(text).casefold(), phrase)


def has_phrase(text: str, phrase: str, *, within: int | None = None) -> bool:
    """As whole words and whole numbers, and not just after a "not". Both are folded. It must start `within` so far."""
    start = text.find(phrase) if phrase else -1
    while start >= 0 and (within is None or start < within):
        before, after = text[max(0, start - 20) : start], text[start + len(phrase) : start + len(phrase) + 2]
        in_word = _joins(before[-1:], phrase[0]) or _joins(phrase[-1], after[:1])
        in_number = (phrase[0].isdigit() and _NUMBER_BEFORE.search(before)) or (
            phrase[-1].isdigit() and _NUMBER_AFTER.match(after)
        )
        if not (in_word or in_number or _DENIAL.search(before)):
            return True
        start = text.find(phrase, start + 1)
    return False


def _joins(left: str, right: str) -> bool:
    return _is_of_a_word(left) and _is_of_a_word(right)


@lru_cache(maxsize=4096)
def _is_of_a_word(character: str) -> bool:
    if character in ("", "_"):
        return character == "_"
    return unicodedata.category(character)[0] in "LNM" and not _UNSPACED.match(character)
