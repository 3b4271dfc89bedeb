"""What a span's attributes mean, by the GenAI conventions, OpenInference, MLflow and their relatives."""

from functools import cached_property
from typing import Literal

from everdict_dagster.importers.traces import messages, usage
from everdict_dagster.importers.traces.spans import Span, SpanEvent, shape_of, unquoted
from everdict_dagster.records.base.json import Json, as_text, first_of
from everdict_dagster.records.data import traces
from everdict_dagster.records.data.chat import decoded, reports_error
from everdict_dagster.records.data.traces import Event
from everdict_dagster.records.specs.trace_mapping import TraceMapping

Kind = Literal["llm", "tool", "retriever", "other"]

_KIND_KEYS = (
    "gen_ai.operation.name",
    "openinference.span.kind",
    "mlflow.spanType",
    "traceloop.span.kind",
    "langsmith.span.kind",
    "langfuse.observation.type",
    "span.kind",
)
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "generate_content", "llm", "chat_model", "generation"), "llm"),
    **dict.fromkeys(("execute_tool", "tool", "function"), "tool"),
    **dict.fromkeys(("invoke_agent", "create_agent", "invoke_workflow", "agent", "chain", "workflow"), "other"),
    **dict.fromkeys(("embeddings", "embedding", "reranker", "prompt", "parser"), "other"),
    **dict.fromkeys(("retrieval", "retriever"), "retriever"),
}
_MODEL = (
    "gen_ai.request.model",
    "gen_ai.response.model",
    "mlflow.llm.model",
    "llm.model_name",
    "embedding.model_name",
    "ai.model.id",
)
_RESPONSE_ID = ("gen_ai.response.id", "ai.response.id", "llm.response.id")
_INPUT_TOKENS = (
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.prompt_tokens",
    "llm.token_count.prompt",
    "ai.usage.inputTokens",
    "ai.usage.promptTokens",
)
_OUTPUT_TOKENS = (
    "gen_ai.usage.output_tokens",
    "gen_ai.usage.completion_tokens",
    "llm.token_count.completion",
    "ai.usage.outputTokens",
    "ai.usage.completionTokens",
)
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "gen_ai.usage.cache_read_tokens",
    "gen_ai.usage.cached_tokens",
    "gen_ai.usage.input_tokens.cached",
    "gen_ai.usage.details.cache_read_tokens",
    "gen_ai.usage.details.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.inputTokenDetails.cacheReadTokens",
    "ai.usage.cachedInputTokens",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "gen_ai.usage.cache_creation_tokens",
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_write_input_tokens",
    "gen_ai.usage.cache_write_tokens",
    "gen_ai.usage.input_tokens.cache_write",
    "gen_ai.usage.details.cache_write_tokens",
    "gen_ai.usage.details.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
    "ai.usage.inputTokenDetails.cacheWriteTokens",
)
_COST = ("everdict.cost.usd", "gen_ai.usage.cost", "llm.cost.total", "operation.cost")
_TOOL_NAME = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name")
_TOOL_CALL_ID = ("gen_ai.tool.call.id", "tool.call_id", "tool_call.id", "tool.id", "ai.toolCall.id")
_TOOL_ARGS = (
    "gen_ai.tool.call.arguments",
    "tool.arguments",
    "tool_arguments",
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "tool.result",
    "tool_response",
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
)
_INPUT = (
    "gen_ai.input.messages",
    "llm.input_messages",
    "gen_ai.prompt",
    "everdict.input",
    "mlflow.spanInputs",
    "gcp.vertex.agent.llm_request",
    "ai.prompt.messages",
    "ai.prompt",
    "traceloop.entity.input",
    "langfuse.observation.input",
    "input.value",
    "input",
)
_OUTPUT = (
    "gen_ai.output.messages",
    "llm.output_messages",
    "gen_ai.completion",
    "everdict.output",
    "mlflow.spanOutputs",
    "gcp.vertex.agent.llm_response",
    "ai.response.object",
    "ai.response.text",
    "traceloop.entity.output",
    "langfuse.observation.output",
    "final_result",
    "output.value",
    "output",
)
_FLATTENED = (
    "llm.input_messages.",
    "llm.output_messages.",
    "gen_ai.prompt.",
    "gen_ai.completion.",
    "retrieval.documents.",
)
_WHOLE_REPLY = ("mlflow.spanOutputs", "langfuse.observation.output", "output.value", "output")
_ENVELOPE_KEYS = ("usage", "usage_metadata", "finish_reason", "stop_reason", "choices", "generations")
_DETAILS_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}


class Reading:
    """One span, understood."""

    def __init__(self, span: Span, mapping: TraceMapping) -> None:
        self.span, self._mapping = span, mapping
        self.logs: list[SpanEvent] = []
        self.notes: list[str] = []
        self._values = _unflattened(span.attributes) | self._in_events() | span.attributes
        self.call = self._model_call({})
        self.kind = self._kind()
        if self.kind == "llm":
            self.call = self._model_call(usage.in_reply(decoded(self.value(*_WHOLE_REPLY))))

    def _in_events(self) -> dict[str, Json]:
        """The messages that span events carry, under the names of the attributes that replaced those events."""
        found: dict[str, Json] = {}
        for event in self.span.events:
            body = decoded(event.attributes.get("gen_ai.event.content"))
            body = body if isinstance(body, dict) else event.attributes
            if event.name in _DETAILS_EVENTS:
                found |= event.attributes
            elif role := _MESSAGE_EVENTS.get(event.name):
                found.setdefault("gen_ai.input.messages", []).append(body | {"role": role})
            elif event.name == "gen_ai.choice":
                said = decoded(body.get("message"))
                if not (isinstance(said, dict) and said.keys() & {"role", "content", "tool_calls"}):
                    said = body | {"content": first_of(body, "message", "content")}
                found.setdefault("gen_ai.output.messages", [{"role": "assistant"} | said])
            else:
                self.logs.append(event)
        return found

    def value(self, *keys: str) -> Json:
        for key in keys:
            if (found := self._values.get(key, self.span.resource.get(key))) is not None:
                return found
        return None

    def _inside(self, key: str, name: str) -> Json:
        holder = decoded(self.value(key))
        return holder.get(name) if isinstance(holder, dict) else None

    def _model_call(self, in_reply: dict[str, Json]) -> Event:
        """Attributes count over what the reply says of itself."""
        mapping, counted = self._mapping, decoded(self.value("mlflow.chat.tokenUsage"))
        others = in_reply | {usage.COST: self._inside("mlflow.llm.cost", "total_cost") or in_reply.get(usage.COST)}
        if isinstance(counted, dict):
            others |= usage.attributes_of(counted)

        def told(*keys: str) -> Json:
            return first_of(others, *keys) if (found := self.value(*keys)) is None else found

        call = usage.model_call(
            told(*mapping.model, *_MODEL),
            (told(*mapping.input_tokens, *_INPUT_TOKENS), told(*mapping.output_tokens, *_OUTPUT_TOKENS)),
            told(*mapping.cost_usd, *_COST),
            (told(*_CACHE_READ), told(*_CACHE_WRITE)),
        )
        return call | {"responseId": str(response_id)} if (response_id := told(*_RESPONSE_ID)) else call

    def _kind(self) -> Kind:
        """What the span says it is counts first: tools and agents carry model attributes too."""
        for key in _KIND_KEYS:
            if key in self._values and (kind := _KINDS.get(str(self._values[key]).lower())):
                return kind
        if first_of(self._values, *self._mapping.tool_name, *_TOOL_NAME) or self._monocle_tool:
            return "tool"
        if operation := self._values.get("ai.operationId"):  # Vercel's AI SDK
            return "llm" if str(operation).endswith((".doGenerate", ".doStream")) else "other"
        return "llm" if "cost" in self.call or first_of(self._values, *self._mapping.model, *_MODEL) else "other"

    @property
    def _monocle_tool(self) -> Json:
        return self._values.get("entity.1.name") if self._values.get("span.type") == "agentic.tool.invocation" else None

    @property
    def input(self) -> Json:
        return self.value(*_INPUT)

    @property
    def output(self) -> Json:
        return self.value(*self._mapping.message_text, *_OUTPUT)

    @cached_property
    def request(self) -> list[Event]:
        system = messages.system_events(self.value("gen_ai.system_instructions"))
        said = self._said(self.input, "user")
        return [event for event in system if event not in said] + said

    @cached_property
    def reply(self) -> list[Event]:
        text, calls = self.value("ai.response.text", "ai.response.object"), self.value("ai.response.toolCalls")
        if self.kind == "llm" and (text or calls) and self.value(*self._mapping.message_text, _OUTPUT[0]) is None:
            asked = messages.events_in({"tool_calls": calls}, "assistant") if calls else []
            said = [traces.message("assistant", as_text(text))] if text else []
            return said + asked
        if self.value("ai.response.object") is not None:
            return []  # the object is the result, whatever its keys are named
        return self._said(self.output, "assistant")

    @property
    def continues(self) -> bool:
        """Whether the server keeps the history, so that the request holds only what is new."""
        request = decoded(self.value("input.value", "mlflow.spanInputs", "input"))
        stored = first_of(request, "previous_response_id", "conversation") if isinstance(request, dict) else None
        return bool(stored or self.value("previous_response_id"))

    def _said(self, value: Json, role: str) -> list[Event]:
        if self.kind != "llm":
            return messages.events_in(value, role, loosely=True)
        if (parsed := decoded(value)) in (None, "", [], {}):
            return []
        if (said := messages.events_in(value, role)) or messages.holds_messages(value, role):
            return said
        if role == "assistant" and not (isinstance(parsed, dict) and parsed.keys() & set(_ENVELOPE_KEYS)):
            self.notes.append(f"Model replies that are no message, and count as a JSON answer ({shape_of(parsed)})")
            return [traces.message(role, as_text(value))]
        side = "requests" if role == "user" else "replies"
        what = f"Model {side} of no known form ({shape_of(parsed)}), whose messages are not read"
        return [messages.unread(what, parsed)]

    @property
    def own_message(self) -> Event | None:
        """Of a span that stands for one message."""
        keys = [*self._mapping.message_text, "message.content"]
        role = self.value("everdict.message.role")
        if (text := self.value(*keys, *(_OUTPUT if role else ()))) is None:
            return None
        return traces.message(role if role in ("user", "system") else "assistant", as_text(text))

    @property
    def tool_name(self) -> str:
        named = self.value(*self._mapping.tool_name, *_TOOL_NAME) or self._monocle_tool
        return str(named or self.span.name.removeprefix("execute_tool "))

    @property
    def tool_call_id(self) -> str:
        return str(self.value(*self._mapping.tool_call_id, *_TOOL_CALL_ID) or self._tool_message.get("id") or "")

    @cached_property
    def _tool_message(self) -> Event:
        """LangChain's tools return their result inside a message."""
        output = decoded(self.output)
        is_message = isinstance(output, dict) and any(
            isinstance(part, dict) and part.keys() >= {"tool_call_id", "content"}
            for part in (output, output.get("data"), output.get("kwargs"))
        )
        said = messages.events_in(output, "assistant") if is_message else []
        return next(iter(traces.of_kind(said, "tool_result")), {})

    @property
    def tool_args(self) -> Json:
        return decoded(self._payload(*self._mapping.tool_args, *_TOOL_ARGS, *_INPUT))

    @property
    def tool_result(self) -> tuple[str, bool]:
        """Its text, and whether it succeeded."""
        if self._tool_message and self.value(*self._mapping.tool_result) is None:
            return self._tool_message["output"], self.error is None and self._tool_message["ok"]
        output = self._payload(*self._mapping.tool_result, *_TOOL_RESULT, *_OUTPUT)
        flagged = reports_error(decoded(output)) or self.value("gen_ai.tool.status") == "error"
        return as_text(self.error or "" if output is None else output), self.error is None and not flagged

    def _payload(self, *keys: str) -> Json:
        """A tool's arguments or result, which some producers dress as a message."""
        key = next((key for key in keys if self.value(key) is not None), "")
        value = self.value(key)
        if key in ("gen_ai.input.messages", "gen_ai.output.messages") and not isinstance(decoded(value), str):
            for event in messages.events_in(value, "assistant"):
                return first_of(event, "args", "output", "text")
        return unquoted(value) if key == "ai.toolCall.result" else value

    @cached_property
    def error(self) -> str | None:
        declared = self.value("error.type")
        if self.span.error is None and declared is None:
            return None
        raised = (event.attributes.get("exception.message") for event in self.logs)
        return as_text(self.span.error or next(filter(None, raised), declared) or f"{self.span.name} failed")


def _unflattened(attributes: dict[str, Json]) -> dict[str, Json]:
    """Lists of messages, from keys such as `llm.input_messages.0.message.role`."""
    trees: dict[str, Json] = {}
    for key, value in attributes.items():
        if key.startswith(_FLATTENED) and (steps := key.split("."))[2].isdecimal():
            node = trees.setdefault(".".join(steps[:2]), {})
            for step in steps[2:-1]:
                if not isinstance(node.get(step), dict):
                    node[step] = {}
                node = node[step]
            node.setdefault(steps[-1], value)
    return {key: _with_lists(tree) for key, tree in trees.items()}


def _with_lists(node: Json) -> Json:
    if not isinstance(node, dict):
        return node
    if node and all(map(str.isdecimal, node)):
        return [_with_lists(node[index]) for index in sorted(node, key=int)]
    if list(node) == ["message"]:
        return _with_lists(node["message"])
    return {key: _with_lists(value) for key, value in node.items()}
