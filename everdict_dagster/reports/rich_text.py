"""An agent's text as HTML. Nothing in it can run, and nothing is loaded from elsewhere."""

import json
import re
from functools import cache
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markupsafe import Markup, escape

from everdict_dagster.records.base.json import Json
from everdict_dagster.records.data.chat import decoded

_LONGEST_STYLED = 50_000
_IMAGE = re.compile(r"data:image/(?:png|jpeg|gif|webp);base64,[A-Za-z0-9+/]+=*")
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*")(:)?|-?\d[\d.eE+-]*|true|false|null')
_BOLD = re.compile(r"(?<![\w*)])\*\*(?=[^\s*])([^\n]{1,500}?)(?<=[^\s*])\*\*(?![\w*(])")
_SURELY_MARKDOWN = re.compile(
    r"(?m)^ *```|^#{1,6} \w.*\n|^\|? *:?-+:? *\||\]\((?:http|data:)|^(?:[-*]|\d+\.) .*\n+(?:[-*]|\d+\.) "
)
_FENCED = re.compile(r"(?s)```.*?(?:```|$)")
_INDENTED = re.compile(r"(?m)^[ \t]{2,}(?![-*] |\d+\. )\S|^\t")
_UNSEEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def legible(value: object) -> object:
    """Control characters become their pictures, such as ␛."""

    def picture(found: re.Match[str]) -> str:
        return chr(0x2400 + ord(found[0])) if found[0] < " " else f"\\x{ord(found[0]):02x}"

    return type(value)(_UNSEEN.sub(picture, value)) if isinstance(value, str) and _UNSEEN.search(value) else value


def is_image(value: Json) -> bool:
    return isinstance(value, str) and _IMAGE.fullmatch(value) is not None


def _bold(state: StateInline, silent: bool) -> bool:
    if not (found := _BOLD.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("strong_open", "strong", 1)
        state.push("text", "", 0).content = found[1]
        state.push("strong_close", "strong", -1)
    state.pos = found.end()
    return True


def _is_markdown(text: str) -> bool:
    """Code outside a fence would lose its indentation."""
    has_signs = _SURELY_MARKDOWN.search(text) or _BOLD.search(text)
    return bool(has_signs) and not _INDENTED.search(_FENCED.sub("", text))


@cache
def _markdown() -> MarkdownIt:
    def image(_: Any, tokens: Any, place: int, *__: Any) -> str:
        source, title = tokens[place].attrs["src"], tokens[place].content
        if is_image(source):
            return Markup('<img src="{}" alt="{}">').format(source, title)
        return Markup('<span class="soft">[image: {} {}]</span>').format(title, source)

    def item(_: Any, tokens: Any, place: int, *__: Any) -> str:
        return Markup('<li value="{}">').format(tokens[place].info) if tokens[place].info else "<li>"

    # What could swallow a character that means something stays off: 2*3*4, __init__, > 5, \(x\).
    lossy = ["emphasis", "strikethrough", "blockquote", "hr", "code", "reference", "lheading", "escape", "entity"]
    parser = MarkdownIt("js-default", {"breaks": True}).disable(lossy)
    parser.inline.ruler.push("bold", _bold)
    parser.add_render_rule("list_item_open", item)
    parser.add_render_rule("image", image)
    parser.add_render_rule("th_open", lambda *_: "<th>")  # an alignment would be an inline style
    parser.add_render_rule("td_open", lambda *_: "<td>")
    return parser


def rich(value: Json, prose: bool = True, as_typed: bool = False) -> Markup:
    """JSON is indented and coloured, also inside text. `prose` that is plainly Markdown is rendered as that."""
    if is_image(value) and not as_typed:
        return Markup('<img src="{}" alt="An image">').format(value)
    data = value if as_typed else decoded(value)
    if not isinstance(data, str):
        return _json(data)
    if prose and not as_typed and len(data) <= _LONGEST_STYLED and _is_markdown(data):
        return Markup('<div class="prose">{}</div>').format(Markup(_markdown().render(str(legible(data)))))
    return Markup('<pre class="{}">{}</pre>').format("" if prose else "code", data)


def _json(data: Json) -> Markup:
    def coloured(token: re.Match[str]) -> str:
        if token[1] and is_image(token[1][1:-1]):
            return Markup('<img src="{}" alt="An image">').format(token[1][1:-1])
        style = "key" if token[2] else "text" if token[1] else "figure"
        return f'<span class="json-{style}">{escape(token[0])}</span>'

    line = json.dumps(data, ensure_ascii=False)
    text = line if len(line) <= 80 else json.dumps(data, indent=2, ensure_ascii=False)
    # Between tokens there is only punctuation that means nothing in HTML.
    body = _JSON_TOKEN.sub(coloured, text) if len(text) <= _LONGEST_STYLED else escape(text)
    return Markup('<pre class="code json">{}</pre>').format(Markup(body))
