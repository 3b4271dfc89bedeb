"""Images, each kept as a URL: a `data:` one holds its bytes."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence

from everdict_dagster.records.base.json import Json

DATA_URI = re.compile(r"data:(image/[\w.+-]+);base64,")
URL_STARTS = ("data:image/", "http://", "https://")
_SIGNATURES = {
    "image/png": rb"\x89PNG",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def data_uri(content: bytes) -> str | None:
    """None unless it is of a kind that models take."""
    for media_type, signature in _SIGNATURES.items():
        if re.match(signature, content):
            return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return None


def url_in(part: Json) -> str | None:
    """The image that a part of a message holds, as OpenAI, Anthropic, Gemini, LangChain, Vercel or OTel write it."""
    if not isinstance(part, dict):
        return None
    inline = part.get("inline_data") or part.get("inlineData")
    if part.get("type") in ("blob", "uri") and part.get("modality") == "image":
        inline = {"data": part.get("content"), "mime_type": part.get("mime_type"), "url": part.get("uri")}
    if not inline and part.get("type") not in ("image", "image_url", "input_image"):
        return None
    source = inline or part.get("image_url") or part.get("source") or part.get("image") or part
    source = source if isinstance(source, dict) else {"url": source}
    data = source.get("data") or source.get("base64")
    media_type = source.get("media_type") or source.get("mime_type") or source.get("mimeType")
    url = f"data:{media_type};base64,{data}" if data else source.get("url")
    return url if isinstance(url, str) and url.startswith(URL_STARTS) else None


def urls_in(messages: Iterable[dict[str, Json]]) -> list[str]:
    parts = (part for turn in messages if isinstance(turn.get("content"), list) for part in turn["content"])
    return [url for part in parts if (url := url_in(part))]


def openai_part(url: str) -> dict[str, Json]:
    return {"type": "image_url", "image_url": {"url": url}}


def anthropic_part(url: str) -> dict[str, Json]:
    if uri := DATA_URI.match(url):
        return {"type": "image", "source": {"type": "base64", "media_type": uri[1], "data": url[uri.end() :]}}
    return {"type": "image", "source": {"type": "url", "url": url}}


def user_turn(text: str, urls: Sequence[str]) -> dict[str, Json]:
    return {"role": "user", "content": [{"type": "text", "text": text}, *map(openai_part, urls)] if urls else text}


def rewritten(turn: dict[str, Json], as_part: Callable[[str], dict[str, Json]]) -> dict[str, Json]:
    """The message with its images in one API's form. A part in that form already keeps its options."""

    def convert(part: Json) -> Json:
        if not (url := url_in(part)):
            return part
        wanted = as_part(url)
        is_native = all(type(part.get(key)) is type(value) for key, value in wanted.items())
        return part if is_native and part["type"] == wanted["type"] else wanted

    return turn | {"content": list(map(convert, turn["content"]))} if isinstance(turn.get("content"), list) else turn
