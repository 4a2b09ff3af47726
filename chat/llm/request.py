"""Builds a request's bytes from pieces that are each serialised once."""

from collections.abc import Sequence

from msgspec.json import encode

from chat.llm.history import Message
from toolcatalog.spec import Spec


def tool_json(tool: Spec) -> bytes:
    description = tool.description
    if tool.gates:
        description += f" Call {' and '.join(tool.gates)} before this, in the same turn."
    function = {
        "name": tool.name,
        "description": description,
        "parameters": tool.parameters.offered,
    }
    return encode({"type": "function", "function": function})


def messages_json(messages: Sequence[Message]) -> bytes:
    """The items of a JSON list, without its brackets."""
    return encode(messages)[1:-1]


def request_json(
    model: str, messages: Sequence[bytes], tools: Sequence[bytes], may_call: bool
) -> bytes:
    parts = [b'{"model":', encode(model), b',"stream":true,"stream_options":{"include_usage":true}']
    if tools:
        parts += [b',"tools":[', b",".join(tools), b"]" if may_call else b'],"tool_choice":"none"']
    return b"".join([*parts, b',"messages":[', b",".join(filter(None, messages)), b"]}"])
