"""Lists and objects in a table's cell, as JSON or as pandas writes Python's and NumPy's."""

import ast
import re
import warnings
from contextlib import suppress

from everdict_dagster.records.base.json import Json, load, plain

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_NUMPY_STRINGS = re.compile(rf"\[\s*{_STRING}(?:\s+{_STRING})++\s*\]")


def load_literal(text: str) -> Json:
    """Raises ValueError if it is neither JSON nor a Python literal."""
    with suppress(ValueError):
        return load(text)
    if _NUMPY_STRINGS.fullmatch(text := text.strip()):  # it has no commas, so Python would join the strings into one
        text = f"[{', '.join(re.findall(_STRING, text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # of backslashes
            parsed = ast.literal_eval(text)
        if isinstance(parsed, set | tuple):  # such as `{1, 2}` or `[1], [2]`, which are more often mathematics
            raise ValueError("not a list or an object")
        return plain(parsed, strict=True)
    except (SyntaxError, TypeError, MemoryError, RecursionError) as cause:
        raise ValueError(str(cause)) from cause


def structure_in(cell: Json) -> Json:
    """The list or object that a cell holds, else the cell itself."""
    if isinstance(cell, str) and (text := cell.strip()).startswith(("[", "{")):
        with suppress(ValueError):
            return load_literal(text)
    return cell
