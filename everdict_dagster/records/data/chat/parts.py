"""The parts of a message's content. Each becomes text, events, or nothing if it only steers an API or a page."""

from collections.abc import Callable

from everdict_dagster.records.base.json import Json, as_text, first_of
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.chat.calls import call_event, decoded, id_of, name_of, reports_error
from everdict_dagster.records.data.traces import Event

Part = dict[str, Json]
type Piece = str | Event | None
"""Text, an event, or None where one step of a reply ends and the next begins."""
type Reader = Callable[[Part], list[Piece]]


class UnknownFormError(ValueError):
    """A role or a part that no supported format has."""


def pieces_of(part: Json) -> list[Piece]:
    if isinstance(part, str):
        return [part]
    if not isinstance(part, dict):
        raise UnknownFormError(f"a part that is neither text nor an object ({as_text(part)[:40]})")
    if reader := _reader_of(part):
        return reader(part)
    if kind := _kind_of(part):
        raise UnknownFormError(f"a part of the unknown type {kind[:60]!r}")
    raise UnknownFormError(f"an unknown part with the keys {', '.join(map(repr, _keys_of(part)[:5]))}")


def is_part(value: Json) -> bool:
    return isinstance(value, dict) and _reader_of(value) is not None


def is_media(value: Json) -> bool:
    return isinstance(value, dict) and _reader_of(value) is _media


def text_of(content: Json) -> str:
    """What a message's content says, without reasoning or tool calls. Media leave a mark such as `[image_url]`.

    Raises UnknownFormError for a part of no known kind.
    """
    if not isinstance(content, list):
        return "" if content is None else as_text(content)
    return "\n".join(piece for part in content for piece in pieces_of(part) if isinstance(piece, str))


def result_text(output: Json) -> str:
    """A tool may return any data, so what is not text or media is kept as JSON."""
    return "\n".join(map(_result_part, output)) if isinstance(output, list) else text_of(output)


def result_event(result: Part, output: Json, *, failed: bool = False) -> Event:
    flagged = reports_error(result) or reports_error(output) or result.get("error")
    failed = failed or bool(flagged) or first_of(result, "status", "outcome") in ("error", "failed", "denied")
    if output in (None, "") and (error := result.get("error")):
        output = error.get("message", error) if isinstance(error, dict) else error
    name = name_of(result)
    event = traces.tool_result(id_of(result) or name, result_text(output), ok=not failed)
    return event | {"name": name} if name else event


def reasoning_event(text: str) -> Event:
    return {"t": 0, "kind": "span", "name": "reasoning", "attributes": {"text": text}}


def _result_part(part: Json) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    if isinstance(part.get("text"), str):
        return str(part["text"])
    if list(part) == ["json"]:
        return as_text(part["json"])
    is_bedrock_media = len(part) == 1 and any(isinstance(held, dict) and "source" in held for held in part.values())
    if _reader_of(part) is _media and (_kind_of(part) or is_bedrock_media):
        return text_of([part])
    return as_text(part)


def _kind_of(part: Part) -> str:
    return str(first_of(part, "part_kind", "type", "kind") or "")


def _keys_of(part: Part) -> list[str]:
    return [key for key, value in part.items() if value is not None and key not in _BESIDE_A_PART]


def _reader_of(part: Part) -> Reader | None:
    kind = _kind_of(part)
    if not kind:
        keys = _keys_of(part)
        if not keys:
            return _nothing
        return _BY_KEY.get(keys[0]) if len(keys) == 1 else None
    if kind in _BY_TYPE:
        return _BY_TYPE[kind]
    if kind.endswith("_tool_use"):
        return _call
    if kind.endswith("_tool_result"):
        return _result
    if kind.startswith("tool-") and "toolCallId" in part:
        return _ui_tool
    return _nothing if kind.startswith("data-") else None


def _nothing(part: Part) -> list[Piece]:
    return []


def _text(part: Part) -> list[Piece]:
    if part.get("thought") is True:
        return _reasoning(part)
    text = first_of(part, "text", "refusal", "content")
    if isinstance(text, dict):  # OpenAI's Assistants
        text = text["value"]
    if text is None and (keys := [key for key in _keys_of(part) if key not in ("type", "part_kind", "id", "index")]):
        raise UnknownFormError(f"a text part without text, with the keys {', '.join(map(repr, keys[:5]))}")
    return [] if text is None else [as_text(text)]


def _media(part: Part) -> list[Piece]:
    kind = _kind_of(part) or _keys_of(part)[0]
    return [f"[{'file' if kind in _FILES else kind}]"]


def _reasoning(part: Part) -> list[Piece]:
    thought = first_of(part, "reasoningContent", "reasoning_content") or part
    thought = thought.get("reasoningText") or thought
    said = next(filter(None, map(thought.get, ("thinking", "reasoning", "text", "content", "summary"))), "")
    return [reasoning_event(result_text(said))]


def _call(part: Part) -> list[Piece]:
    return [call_event(part)]


def _result(part: Part) -> list[Piece]:
    output = first_of(part, "content", "response", "result", "output", "tool_result")
    error_block = isinstance(output, dict) and str(output.get("type")).endswith("_tool_result_error")
    return [result_event(part, output, failed=error_block)]


def _held(reader: Reader) -> Reader:
    """Gemini and Bedrock name a part by its one key."""
    return lambda part: reader(part[_keys_of(part)[0]])


def _gemini_result(result: Part) -> list[Piece]:
    response = result.get("response")
    return [result_event(result, response, failed=isinstance(response, dict) and bool(response.get("error")))]


def _gemini_code(code: Part) -> list[Piece]:
    return [call_event({"name": "code_execution", "args": code})]


def _gemini_code_result(result: Part) -> list[Piece]:
    failed = result.get("outcome") != "OUTCOME_OK"
    return [result_event({"name": "code_execution"}, result.get("output"), failed=failed)]


def _vercel_result(part: Part) -> list[Piece]:
    output = first_of(part, "output", "result")
    kind = str(output.get("type")) if isinstance(output, dict) else ""
    if kind in ("text", "json", "content", "error-text", "error-json") and "value" in output:
        output = as_text(output["value"]) if kind.endswith("json") else output["value"]
    return [result_event(part, output, failed=kind in ("error-text", "error-json", "execution-denied"))]


def _ui_tool(part: Part) -> list[Piece]:
    """In Vercel's UI messages one part holds a call and its result."""
    call = part.get("toolInvocation") or {"toolName": _kind_of(part).removeprefix("tool-")} | part
    failed = call.get("state") in ("output-error", "output-denied")
    if not (failed or call.keys() & {"output", "result"}):
        return [call_event(call), None]
    return [call_event(call), result_event(call, first_of(call, "output", "result", "errorText"), failed=failed), None]


def _hosted_call(item: Part) -> list[Piece]:
    """A Responses item for one of OpenAI's own tools, which is named by its type."""
    name = name_of(item) or _kind_of(item).removesuffix("_call")
    arguments = first_of(item, "arguments", "action", "actions", "operation")
    if arguments is None:
        arguments = {key: item[key] for key in ("queries", "code", "revised_prompt") if item.get(key) is not None}
    call = traces.tool_call(id_of(item) or name, name, decoded(arguments))
    output = first_of(item, "output", "outputs", "results")
    if name == "image_generation" and item.get("result"):
        output = "[image]"
    if output is None and not item.get("error") and item.get("status") != "failed":
        return [call]
    return [call, result_event(item | {"name": name}, output)]


def _retry(part: Part) -> list[Piece]:
    """PydanticAI asks the model to try again, after a tool's failure or an output that was not valid."""
    if name_of(part):
        return [result_event(part, part.get("content"), failed=True)]
    return [result_text(part.get("content"))]


def _each(reader: Reader, names: str) -> dict[str, Reader]:
    return dict.fromkeys(names.split(), reader)


_FILES = ("blob", "uri", "binary", "inlineData", "inline_data", "fileData", "file_data")
_BESIDE_A_PART = frozenset(
    {"thought", "thoughtSignature", "thought_signature", "videoMetadata", "video_metadata", "mediaResolution"}
    | {"media_resolution", "partMetadata", "part_metadata", "cache_control", "annotations", "index"}
)
_BY_TYPE: dict[str, Reader] = {
    **_each(_text, "text input_text output_text refusal"),
    **_each(_media, "image image_url input_image audio input_audio output_audio audio_url video video_url media"),
    **_each(_media, "file input_file image_file document search_result container_upload text-plain blob uri binary"),
    **_each(_media, "image-url audio-url video-url document-url uploaded-file image-data file-data"),
    **_each(_reasoning, "thinking redacted_thinking reasoning redacted-reasoning reasoning_content reasoning_text"),
    **_each(_call, "tool_use tool_call tool-call function_call custom_tool_call server_tool_call builtin-tool-call"),
    **_each(_call, "invalid_tool_call server_tool_use"),
    **_each(_result, "tool_result tool_call_response server_tool_call_response tool-return builtin-tool-return"),
    **_each(_result, "function_call_output custom_tool_call_output computer_call_output local_shell_call_output"),
    **_each(_result, "shell_call_output apply_patch_call_output"),
    **_each(_hosted_call, "web_search_call file_search_call computer_call code_interpreter_call mcp_call"),
    **_each(_hosted_call, "image_generation_call local_shell_call shell_call apply_patch_call tool_search_call"),
    **_each(_vercel_result, "tool-result tool-error"),
    **_each(_ui_tool, "tool-invocation dynamic-tool"),
    **_each(_nothing, "mcp_list_tools mcp_approval_request mcp_approval_response compaction cache-point"),
    **_each(_nothing, "source source-url source-document tool-approval-request tool-approval-response"),
    "tool_search_output": lambda item: [result_event(item, item.get("tools"))],
    "step-start": lambda part: [None],
    "retry-prompt": _retry,
    "non_standard": lambda part: pieces_of(part["value"]),
}
_BY_KEY: dict[str, Reader] = {
    **_each(_text, "text refusal"),
    **_each(_media, "image document video audio searchResult inlineData inline_data fileData file_data"),
    **_each(_held(_call), "toolUse functionCall function_call"),
    **_each(_held(_gemini_result), "functionResponse function_response"),
    **_each(_held(_gemini_code), "executableCode executable_code"),
    **_each(_held(_gemini_code_result), "codeExecutionResult code_execution_result"),
    "toolResult": _held(_result),
    "reasoningContent": _reasoning,
    "cachePoint": _nothing,
    "json": lambda part: [as_text(part["json"])],
    "guardContent": _held(lambda guarded: [guarded["text"]["text"] if "text" in guarded else "[image]"]),
    "citationsContent": _held(lambda cited: [text_of(cited.get("content"))]),
}
