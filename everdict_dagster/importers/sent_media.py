"""What a user sent besides text. A trace keeps only a mark of it, so a run's evidence has the images for its judges."""

from collections import Counter
from collections.abc import Iterable

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data import chat, images
from everdict_dagster.records.data.runs import SENT_IMAGES, Run
from everdict_dagster.records.data.traces import Event

MEDIA = "sentMedia"
"""On a message's event, only while a trace is being read: what `media_in` gave for it."""
_MOST_IMAGES = 20


def media_in(message: Json) -> list[str | None]:
    """For each such part of a user's message, the image's URL, or None if it is anything else."""
    fields = chat.unwrapped(message) or {}
    parts = fields.get("parts") or fields.get("content")
    if not isinstance(parts, list) or chat.role_of(fields) != "user":
        return []
    return [images.url_in(part) for part in parts if chat.is_media(part)]


def without_media(events: Iterable[Event]) -> list[Event]:
    return [{key: event[key] for key in event if key != MEDIA} if MEDIA in event else event for event in events]


def keep_images(run: Run, media: list[str | None], notes: Counter[str]) -> None:
    urls = list(dict.fromkeys(filter(None, media)))
    if urls:
        run.evidence = (run.evidence or {}) | {SENT_IMAGES: urls[:_MOST_IMAGES]}
    if urls[_MOST_IMAGES:]:
        notes[f"Runs whose user sent over {_MOST_IMAGES} images, of which judges see the first {_MOST_IMAGES}"] += 1
    if None in media:
        notes["Runs whose user sent audio, a document or an image with no URL, which judges cannot see"] += 1
