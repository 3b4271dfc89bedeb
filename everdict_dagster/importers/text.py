"""Opening users' text files, and saying where in them something is wrong."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, load

MAX_RECORD_CHARS = 64 << 20


@contextmanager
def opened(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", newline=newline) as file:
            yield file
    except UnicodeDecodeError as cause:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel, 'CSV UTF-8').") from cause
    except (EOFError, zlib.error) as cause:
        raise InputError(f"{path} is cut off or damaged: {cause}.") from cause
    except OSError as cause:
        raise InputError(f"Cannot read {path}: {cause.strerror or cause}.") from cause


def read_text(path: Path) -> str:
    with opened(path) as file:
        return file.read()


def lines(path: Path, newline: str | None = None) -> Iterator[str]:
    with opened(path, newline) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_RECORD_CHARS + 1), ""), 1):
            if len(line) > MAX_RECORD_CHARS:
                raise InputError(f"{path}, line {number}: a record may hold at most {MAX_RECORD_CHARS >> 20} MiB.")
            yield line


def parse_json(text: str, place: str, *, one_line: bool = False) -> Json:
    try:
        return load(text)
    except ValueError as cause:
        problem = str(cause).replace("recursion limit exceeded", "nested deeper than the limit of 200 levels")
        problem = problem.replace("EOF while parsing", "cut off inside")
        problem = problem.replace("line 1 column", "column") if one_line else problem
        if problem.startswith("trailing characters") and problem.endswith(" column 1") and not one_line:
            problem += ". If each line is a record, name the file .jsonl"
        raise InputError(f"{place}: cannot read this JSON: {problem}.") from cause
