"""The JSON documents in a file, read once and within limits."""

import gzip
import io
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from everdict_dagster.importers import text
from everdict_dagster.importers.tables import format_of, json_lines
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, load

MAX_DOCUMENT_BYTES = 256 << 20
MAX_EXPANSION = 512
"""How many times its own size an archive may expand to, once that is more than one document's limit."""

_LINE_FORMATS = (".jsonl", ".ndjson")
JSON_FORMATS = (".json", *_LINE_FORMATS)
CONSOLE_FORMATS = (".log", ".txt")
_BETWEEN_OBJECTS = re.compile(r"(?<=^\})\s*(?=\{)", re.MULTILINE)
_NODE_CONSOLE = re.compile(r"\{\s+(resource|traceId): ")
_ZSTANDARD = 93


def documents(path: Path) -> Iterator[tuple[str, Json]]:
    """Collectors write a document a line, and console exporters one after another, also to a `.json` file."""
    if format_of(path) in _LINE_FORMATS and next(text.lines(path), "").strip() not in ("{", "["):
        yield from json_lines(path)
        return
    with text.opened(path) as file:
        lines = iter(lambda: _within_limit(path, file.readline(MAX_DOCUMENT_BYTES + 1)), "")
        try:
            first = load(start := next(lines, ""))
        except ValueError:
            parts = _BETWEEN_OBJECTS.split(_within_limit(path, start + file.read(MAX_DOCUMENT_BYTES + 1 - len(start))))
            if _NODE_CONSOLE.match(parts[0]):
                problem = "is what Node's ConsoleSpanExporter prints, which is not JSON and cuts long values"
                raise InputError(f"{path} {problem}. Export the spans as OTLP JSON.") from None
            for number, part in enumerate(parts, 1):
                place = f"{path}, document {number}" if len(parts) > 1 else str(path)
                yield place, text.parse_json(part, place)
            return
        others = ((f"{path}, line {number}", line) for number, line in enumerate(lines, 2) if not line.isspace())
        if (second := next(others, None)) is None:
            yield str(path), first
            return
        yield f"{path}, line 1", first
        for place, line in chain([second], others):
            yield place, text.parse_json(line.rstrip(), place, one_line=True)


def _within_limit(path: Path, content: str) -> str:
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path}: one JSON document may hold at most {MAX_DOCUMENT_BYTES >> 20} MiB. Use JSONL.")
    return content


def _expands_too_far(path: Path) -> InputError:
    return InputError(
        f"{path} expands to over {MAX_DOCUMENT_BYTES >> 20} MiB and {MAX_EXPANSION} times its size, which is the "
        "limit. If it is sound, unpack it first."
    )


def check_gzip(path: Path) -> None:
    """Judged on its start, so that a large file is not read twice. Its reader reports any damage."""
    if path.suffix.lower() != ".gz":
        return
    with suppress(OSError, EOFError, zlib.error), path.open("rb") as file:
        start = gzip.GzipFile(fileobj=io.BytesIO(file.read(MAX_DOCUMENT_BYTES // MAX_EXPANSION)))
        if start.seek(MAX_DOCUMENT_BYTES + 1) > MAX_DOCUMENT_BYTES:
            raise _expands_too_far(path)


def zipped_documents(path: Path, wanted: re.Pattern[str]) -> Iterator[tuple[str, Json]]:
    """The members whose names match, with numbers in their order. Of two with one name, the later counts."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {info.filename: info for info in archive.infolist() if wanted.fullmatch(info.filename)}
            sizes = [info.file_size for info in members.values()]
            if max(sizes, default=0) > MAX_DOCUMENT_BYTES:
                raise InputError(f"{path}: a member expands past the limit of {MAX_DOCUMENT_BYTES >> 20} MiB.")
            if sum(sizes) > max(MAX_DOCUMENT_BYTES, MAX_EXPANSION * path.stat().st_size):
                raise _expands_too_far(path)
            for name in sorted(members, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)):
                place = f"{path}, {name}"
                yield place, text.parse_json(_unpacked(path, archive, members[name]).decode(), place)
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, RuntimeError) as cause:
        raise InputError(f"{path} is cut off, damaged or not a zip archive: {cause}.") from cause
    except OSError as cause:
        raise InputError(f"Cannot read {path}: {cause.strerror or cause}.") from cause


def _unpacked(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """No more than its declared size is ever unpacked."""
    if member.compress_type != _ZSTANDARD:
        with archive.open(member) as content:
            return content.read(member.file_size)
    import pyarrow as pa  # zipfile stops after one Zstandard frame, and Inspect writes a large member as several

    with path.open("rb") as file:
        file.seek(member.header_offset)
        file.seek(sum(struct.unpack("<26x2H", file.read(30))), io.SEEK_CUR)  # past the name and the extra field
        packed = pa.BufferReader(file.read(min(member.compress_size, MAX_DOCUMENT_BYTES)))
    return bytes(pa.CompressedInputStream(packed, "zstd").read(member.file_size))
