"""How alike an answer and the expected one are: in words, in characters, or field by field."""

import re
import string
from collections import Counter
from collections.abc import Iterator

from everdict_dagster.records.base.json import ABSENT, Json, canonical

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")


def token_f1(expected: str, answer: str) -> float:
    """As SQuAD 2.0 defines it, except that an expected `A` or `+`, which has no words left, must be given."""
    wanted, given = (Counter(_words(text)) for text in (expected, answer))
    if not wanted:
        return float(expected.lower().strip(" .()") == answer.lower().strip(" .()"))
    return 2 * (wanted & given).total() / (wanted.total() + given.total())


def _words(text: str) -> list[str]:
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def edit_similarity(expected: str, answer: str) -> float:
    longest = max(len(expected), len(answer))
    return (longest - _edit_distance(expected, answer)) / longest if longest else 1.0


def _edit_distance(one: str, other: str) -> int:
    """Levenshtein's, by Myers's method: the bits of two integers say where the table's column rises and falls."""
    short, long = sorted((one, other), key=len)
    if not short:
        return len(long)
    places: dict[str, int] = {}
    for place, character in enumerate(short):
        places[character] = places.get(character, 0) | 1 << place
    every, last = (1 << len(short)) - 1, 1 << (len(short) - 1)
    rises, falls, distance = every, 0, len(short)
    for character in long:
        equal = places.get(character, 0) | falls
        diagonal = (((equal & rises) + rises) ^ rises) | equal
        grows, shrinks = falls | ~(diagonal | rises), rises & diagonal
        distance += bool(grows & last) - bool(shrinks & last)
        grows = grows << 1 | 1
        rises, falls = (shrinks << 1 | ~(diagonal | grows)) & every, grows & diagonal & every
    return distance


def fields_of(expected: Json, given: Json, *, extras: bool, at: str = "") -> Iterator[tuple[str, Json, Json]]:
    """Each field's JSON Pointer, with its expected and its given value. Either may be ABSENT.

    A list is one field, and so is an empty object.
    """
    if not (isinstance(expected, dict) and expected):
        yield at, expected, given
        return
    found = given if isinstance(given, dict) else {}
    for key in expected | found if extras else expected:
        place = f"{at}/{key.replace('~', '~0').replace('/', '~1')}"
        yield from fields_of(expected.get(key, ABSENT), found.get(key, ABSENT), extras=extras, at=place)


def is_same(expected: Json, given: Json) -> bool:
    return expected is not ABSENT and given is not ABSENT and canonical(expected) == canonical(given)
