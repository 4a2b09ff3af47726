"""The frames of the WebSocket protocol: what a client asks, and what it is told."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

TurnStatus = Literal["completed", "stopped", "timeout", "failed"]


class Say(Struct, frozen=True, tag="message"):
    text: str
    id: Annotated[str, Meta(max_length=128)] | int = ""


class Stop(Struct, frozen=True, tag="stop"):
    pass


class TurnStart(Struct, frozen=True, tag="turn.start"):
    """Tells a conversation's other sockets of the message that one of them sent."""

    turn: str
    text: str


class Ready(Struct, frozen=True, tag="ready", omit_defaults=True):
    conversation: str
    running: TurnStart | None = None


class Text(Struct, frozen=True, tag="text"):
    delta: str


class ToolStart(Struct, frozen=True, tag="tool.start"):
    call: str
    tool: str


class ToolEnd(Struct, frozen=True, tag="tool.end"):
    call: str
    tool: str
    status: str
    duration_ms: float


class TurnEnd(Struct, frozen=True, tag="turn.end"):
    turn: str
    status: TurnStatus


class Error(Struct, frozen=True, tag="error", omit_defaults=True):
    code: str
    message: str
    retry_after_s: int | None = None


Event = Ready | TurnStart | Text | ToolStart | ToolEnd | TurnEnd | Error


class Refused(Exception):
    """A frame that starts nothing. The socket stays open."""

    def __init__(self, code: str, message: str, retry_after_s: int | None = None) -> None:
        self.error = Error(code, message, retry_after_s)
