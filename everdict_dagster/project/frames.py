"""A DataFrame in the place of a file."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import dump, frame_rows, is_frame

if TYPE_CHECKING:
    import pandas as pd

type Source = str | os.PathLike[str] | pd.DataFrame


def as_sheet(frame: Any) -> Any:
    """A named index is a column, and whole numbers stay whole where a blank cell made floats of them."""
    named = [name for name in frame.index.names if name and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).convert_dtypes()


@contextmanager
def files_of(sources: Sequence[Source]) -> Iterator[list[Path]]:
    """An error in the block names a DataFrame, and not the file that stands for it, which means nothing to the user."""
    with tempfile.TemporaryDirectory() as scratch:
        files, names = [], {}
        for number, source in enumerate(sources, 1):
            if isinstance(source, list | dict):
                kind = type(source).__name__
                raise InputError(f"Give a path or a DataFrame, not a {kind}: `pandas.DataFrame(rows)`.")
            files.append(file := Path(scratch, f"DataFrame-{number}.jsonl") if is_frame(source) else Path(source))
            if is_frame(source):
                file.write_text("".join(dump(row) + "\n" for row in frame_rows(source)), encoding="utf-8")
                names[file] = f"DataFrame {number}" if sources[1:] else "The DataFrame"
        try:
            yield files
        except InputError as problem:
            text = str(problem)
            for file, name in names.items():
                text = text.replace(f"{file}, line", f"{name}, row").replace(str(file), name)
            problem.args = (text,)
            raise


@contextmanager
def sheet_file(source: Source) -> Iterator[Path]:
    with files_of([as_sheet(source) if is_frame(source) else source]) as [file]:
        yield file
