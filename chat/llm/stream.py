"""Assembles one message from the bytes of a Chat Completions stream, however they are split."""

from typing import Any

import msgspec
from msgspec import Struct

from chat.llm.drafts import Drafts, Fragment
from chat.llm.endpoint import ModelFailure
from toolcatalog.limits import Limits

CUT_SHORT = ("length", "content_filter")
#: Calls past a message's limit are answered as invalid; past this multiple the model has run away.
RUNAWAY = 4
#: The most bytes that one character can take in JSON.
WIDEST_CHARACTER = 12
MOST_TOKENS = 1 << 32


class Part(Struct):
    text: str = ""


class Delta(Struct):
    content: str | list[Part] | None = None
    refusal: str | None = None
    tool_calls: list[Fragment] | None = None


class Choice(Struct):
    delta: Delta | None = None
    finish_reason: str | None = None


class Usage(Struct):
    prompt_tokens: Any = 0
    completion_tokens: Any = 0


def tokens(reported: object) -> int:
    """A count that is missing or absurd is 0: it must not cost the turn its answer."""
    return reported if isinstance(reported, int) and 0 <= reported < MOST_TOKENS else 0


class Chunk(Struct):
    choices: list[Choice] | None = None
    usage: Usage | None = None
    error: Any = None


CHUNK = msgspec.json.Decoder(Chunk)


class Reply:
    def __init__(self, limits: Limits) -> None:
        self.calls = Drafts()
        self.usage = Usage()
        self.finish_reason = ""
        #: Whether the stream's own end marker has come.
        self.done = False
        self._limits = limits
        self.words: list[str] = []
        self._taken = 0
        self._characters = 0
        self._unfinished = bytearray()

    @property
    def text(self) -> str:
        return "".join(self.words)

    @property
    def whole(self) -> bool:
        return self.finish_reason not in CUT_SHORT

    def take_text(self) -> str:
        """The text that has come since this was last called."""
        new, self._taken = self.words[self._taken :], len(self.words)
        return "".join(new)

    def feed(self, data: bytes) -> bool:
        """Says whether the data held an event, rather than a keep-alive. Raises ModelFailure."""
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0] = bytes(self._unfinished) + lines[0]
            self._unfinished.clear()
        self._unfinished += rest
        events = [line[5:] for line in lines if line.startswith(b"data:")]
        for event in events:
            self._read(event)
        self._check_size()
        return bool(events)

    def end(self) -> None:
        """The connection has ended. Raises ModelFailure if the message had not."""
        self.feed(b"\n")
        if not (self.done or self.finish_reason):
            raise ModelFailure("The stream ended in mid-message.")

    def _read(self, event: bytes) -> None:
        try:
            chunk = CHUNK.decode(event)
        except (ValueError, RecursionError) as error:
            if event.strip() not in (b"[DONE]", b""):
                raise ModelFailure(
                    f"The stream held an event that cannot be read: {error}"
                ) from None
            self.done |= bool(event.strip())
            return
        self.usage = chunk.usage or self.usage
        for choice in chunk.choices or ():
            self.finish_reason = choice.finish_reason or self.finish_reason
            if choice.delta:
                self._add(choice.delta)
        if chunk.error or self.finish_reason == "error":
            raise ModelFailure(f"The stream reported an error: {chunk.error}")

    def _add(self, delta: Delta) -> None:
        if content := delta.content or delta.refusal:
            text = content if isinstance(content, str) else "".join(p.text for p in content)
            self.words.append(text)
            self._characters += len(text)
        for fragment in delta.tool_calls or ():
            self._characters += self.calls.add(fragment)

    def _check_size(self) -> None:
        most = self._limits.model_characters
        if self._characters > most or len(self._unfinished) > most * WIDEST_CHARACTER:
            raise ModelFailure(f"The message is longer than {most} characters.")
        if len(self.calls.drafts) > self._limits.calls_per_message * RUNAWAY:
            raise ModelFailure(f"The message holds {len(self.calls.drafts)} calls.")
