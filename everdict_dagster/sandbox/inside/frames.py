"""What the host and a worker say to each other. A frame is two lengths, a JSON header and a body."""

from __future__ import annotations

import json
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LENGTHS = struct.Struct("!II")
PORT_MARK = "<port>"


def pack(header: dict[str, Any], body: bytes = b"") -> bytes:
    head = json.dumps(header).encode()
    return LENGTHS.pack(len(head), len(body)) + head + body


def unpack(buffer: bytearray) -> list[tuple[dict[str, Any], bytes]]:
    """Take the whole frames off the front of `buffer`."""
    frames = []
    while len(buffer) >= LENGTHS.size:
        head, body = LENGTHS.unpack_from(buffer)
        split, end = LENGTHS.size + head, LENGTHS.size + head + body
        if len(buffer) < end:
            break
        frames.append((json.loads(buffer[LENGTHS.size : split].decode()), bytes(buffer[split:end])))
        del buffer[:end]
    return frames


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
