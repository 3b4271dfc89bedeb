"""The images of a row: in its last message, or in its columns."""

import re
from collections.abc import Sequence
from pathlib import Path

from everdict_dagster.importers.columns import is_blank
from everdict_dagster.records.base.errors import InputError
from everdict_dagster.records.base.json import Json, as_text
from everdict_dagster.records.base.literals import structure_in
from everdict_dagster.records.base.templates import column_key
from everdict_dagster.records.data import chat, images

_IMAGE_COLUMN = re.compile(r"(image|img)(s|url|urls|path|paths|file)?\d*")
_IMAGE_FILE = re.compile(r".+\.(png|jpe?g|gif|webp)(\?.*)?", re.IGNORECASE)


def split_message(place: str, message: Json) -> tuple[str, list[str]]:
    """The text and the images of the message that is the task."""
    fields = chat.unwrapped(message) or {}
    content = fields.get("parts") or fields.get("content")
    if not isinstance(content, list):
        return chat.text_of(content), []
    texts = [part for part in content if not images.url_in(part)]
    for part in texts:
        if isinstance(part, dict) and not isinstance(part.get("text"), str):
            kind = part.get("type") or ", ".join(part)
            raise InputError(f"{place}: the task has a part {kind!r}. Only text and whole images can reach an agent.")
    return chat.text_of(texts), images.urls_in([{"content": content}])


def take_images(place: str, columns: dict[str, Json], folders: Sequence[Path]) -> list[str]:
    """A column that holds images themselves is taken out of `columns`. One that says where they are stays."""
    found: list[str] = []
    for name, value in list(columns.items()):
        is_named = _IMAGE_COLUMN.fullmatch(column_key(name))
        value = structure_in(value) if is_named else value
        items = [_unwrapped(item) for item in (value if isinstance(value, list) else [value])]
        if items and all(isinstance(item, str) and images.DATA_URI.match(item) for item in items):
            found += items
            del columns[name]
        elif is_named:
            found += (located(place, item, folders) for item in items if _names_an_image(item))
    return found


def may_hold_images(column: str) -> bool:
    return _IMAGE_COLUMN.fullmatch(column_key(column)) is not None


def recorded_images(columns: dict[str, Json]) -> tuple[list[str], int]:
    """A recorded run's images, and how many more it names as files. A file of runs never makes us read another."""
    urls: list[str] = []
    files = 0
    for name, value in columns.items():
        if may_hold_images(name):
            items = value if isinstance(value := structure_in(value), list) else [value]
            for item in map(_unwrapped, items):
                if isinstance(item, str) and item.startswith(images.URL_STARTS):
                    urls.append(item)
                else:
                    files += _names_an_image(item)
    return urls, files


def mapped_images(place: str, value: Json, folders: Sequence[Path]) -> list[str]:
    items = value if isinstance(value := structure_in(value), list) else [value]
    return [located(place, _unwrapped(item), folders) for item in items if not is_blank(item)]


def _unwrapped(item: Json) -> Json:
    """Hugging Face keeps an image as its bytes and its path."""
    if isinstance(item, dict) and item.keys() == {"bytes", "path"}:
        return item["bytes"] or item["path"]
    return item


def _names_an_image(item: Json) -> bool:
    return isinstance(item, str) and bool(_IMAGE_FILE.fullmatch(item) or item.startswith(("http://", "https://")))


def located(place: str, source: Json, folders: Sequence[Path]) -> str:
    """A file is read in, so that the dataset's digest covers it. A URL is left for the model to fetch."""
    if not isinstance(source, str):
        raise InputError(f"{place}: an image must be a file's name or a URL, not {as_text(source)[:60]!r}.")
    if source.startswith(images.URL_STARTS):
        return source
    try:
        file = next((folder / source for folder in folders if (folder / source).is_file()), folders[0] / source)
        uri = images.data_uri(file.read_bytes())
    except (OSError, ValueError) as cause:
        raise InputError(
            f"{place}: cannot read the image {source[:100]!r} from {folders[0]}. "
            "If the agent is not to be shown it, give the column another name."
        ) from cause
    if uri is None:
        raise InputError(f"{place}: {source!r} is not a PNG, JPEG, GIF or WebP image.")
    return uri
