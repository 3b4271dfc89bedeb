"""The one reader of chat messages, for datasets, agents' results, tables and traces.

It takes OpenAI's Chat and Responses, Anthropic's, Gemini's, Bedrock's Converse, Vercel's model and UI messages,
LangChain's, PydanticAI's and OpenTelemetry's. A role or a part of any other kind is refused by name.
"""

from everdict_dagster.records.data.chat.calls import decoded, name_results, reports_error, separate_reused_ids
from everdict_dagster.records.data.chat.messages import (
    is_conversation,
    is_message,
    messages_in,
    role_of,
    said_in,
    to_events,
    unwrapped,
)
from everdict_dagster.records.data.chat.parts import UnknownFormError, is_media, is_part, result_text, text_of

__all__ = [
    "UnknownFormError",
    "decoded",
    "is_conversation",
    "is_media",
    "is_message",
    "is_part",
    "messages_in",
    "name_results",
    "reports_error",
    "result_text",
    "role_of",
    "said_in",
    "separate_reused_ids",
    "text_of",
    "to_events",
    "unwrapped",
]
