"""A checksum of a whole Parquet file, kept in four unused bytes before its footer.

Parquet's own checksums leave out the footer and the page headers, and DuckDB does not look at them.
"""

import os
import zlib
from typing import IO

from everdict_dagster.records.base.errors import StoreError
from everdict_dagster.store.files import Files

_SIZE = 4
_CHUNK_BYTES = 1 << 20


def stamp(content: IO[bytes]) -> IO[bytes]:
    start, footer = _footer(content)
    checksum = _checksum(content, start, footer)
    content.seek(start)
    content.write(checksum + footer)
    return content


def verify(files: Files, path: str) -> None:
    """Once for each file, since files never change."""
    if path in files.verified:
        return
    with files.open(path) as file:
        start, footer = _footer(file)
        if start < _SIZE or _checksum(file, start - _SIZE, footer) != file.read(_SIZE):
            raise StoreError(f"{files.locate(path)} is damaged: its checksum does not match. Restore it from a copy.")
    files.verified.add(path)


def _footer(file: IO[bytes]) -> tuple[int, bytes]:
    """Where it starts, and all from there on. A file's last eight bytes are the footer's length and a mark."""
    end = file.seek(max(0, file.seek(0, os.SEEK_END) - 8))
    start = end - int.from_bytes(file.read(4), "little")
    file.seek(start if start > 0 else end)
    return start, file.read()


def _checksum(file: IO[bytes], length: int, footer: bytes) -> bytes:
    file.seek(0)
    value = 0
    for offset in range(0, length, _CHUNK_BYTES):
        value = zlib.crc32(file.read(min(_CHUNK_BYTES, length - offset)), value)
    return zlib.crc32(footer, value).to_bytes(_SIZE, "little")
