"""The last complete JSON value in text that also holds logs or prose."""

import json
import re
from collections.abc import Iterator

from everdict_dagster.records.base.json import Json

_START = re.compile(r'\{\s*["}]|\[\s*(?:\]|\{\s*["}])')
_MOST_FALSE_STARTS = 2000  # each costs time in proportion to the text
_decoder = json.JSONDecoder(strict=False)
_first_wins = json.JSONDecoder(strict=False, object_pairs_hook=lambda pairs: dict(reversed(pairs)))


class _Patience:
    """Deep nesting is read again from each of its levels, so what was read in vain is limited too."""

    def __init__(self, text: str) -> None:
        self._length, self._left = len(text), 8 * len(text) + 1_000_000
        self.false_starts = 0

    def outlasts(self, start: int, cause: Exception) -> bool:
        self.false_starts += 1
        self._left -= getattr(cause, "pos", self._length) - start
        return self.false_starts <= _MOST_FALSE_STARTS and self._left > 0


def last_json(text: str) -> Json:
    """An object or a list of objects. Raises ValueError with a phrase that says why there is none."""
    text = text.rstrip()
    last_line = text.rpartition("\n")[2].lstrip()
    if _START.match(last_line):  # the usual case, whatever came before
        try:
            return _decoder.decode(last_line)
        except ValueError, RecursionError:
            pass

    value, end, position, patience = None, 0, 0, _Patience(text)
    inside_broken = False
    while start := _START.search(text, position):
        try:
            value, end = _decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as cause:
            position = start.start() + 1
            if not patience.outlasts(start.start(), cause):
                raise ValueError("holds too much broken JSON to search") from cause
        else:
            position = end
            before = text[max(0, start.start() - 200) : start.start()].rstrip()
            inside_broken = patience.false_starts > 0 and (
                before.endswith(("[", "},")) or text[end : end + 200].lstrip().startswith((",", "]", "}"))
            )
    if not end and not patience.false_starts:
        raise ValueError("holds no JSON object")
    # A piece of a value that was cut off can look whole, and an earlier value is not the verdict.
    if not end or inside_broken or _START.search(text, end):
        raise ValueError("ends in JSON that is cut off or malformed")
    return value


def every_json(text: str) -> Iterator[Json]:
    """Each whole value. One that gives a key twice comes twice: with the first value of that key, and with the last."""
    position, patience = 0, _Patience(text)
    while start := _START.search(text, position):
        try:
            value, position = _decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as cause:
            if not patience.outlasts(start.start(), cause):
                return
            position = start.start() + 1
            continue
        yield value
        if (by_first := _first_wins.raw_decode(text, start.start())[0]) != value:
            yield by_first
