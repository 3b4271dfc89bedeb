"""A DataFrame in the place of a file."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import dump, frame_rows, is_frame

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"


def as_file(source: Source, scratch: Path) -> Path:
    if not is_frame(source):
        if isinstance(source, list | dict):
            raise InputError(f"Give a path or a DataFrame, not a {type(source).__name__}: `pandas.DataFrame(rows)`.")
        return Path(source)
    scratch.write_text("".join(dump(row) + "\n" for row in frame_rows(source)), encoding="utf-8")
    return scratch


def as_sheet(frame: Any) -> Any:
    """A named index is a column, and whole numbers stay whole where a blank cell made floats of them."""
    named = [name for name in frame.index.names if name and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).convert_dtypes()


@contextmanager
def sheet_file(source: Source) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "DataFrame.jsonl")
        try:
            yield as_file(as_sheet(source) if is_frame(source) else source, file)
        except InputError as problem:  # the file is ours, and means nothing to the user
            problem.args = (
                str(problem).replace(f"{file}, line", "The DataFrame, row").replace(str(file), "DataFrame"),
            )
            raise
