"""The loop: ask the model, run its calls, ask again. It knows no socket; it emits events."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from django.db.backends.utils import CursorWrapper

from chat import store
from chat.catalog import AssistantSpec, Catalog
from chat.events import Text, ToolEnd, ToolStart, TurnEnd, TurnStatus
from chat.llm.client import Models
from chat.llm.endpoint import ModelFailure, ModelSilent
from chat.llm.history import Message, answering, repair
from chat.llm.request import messages_json, request_json
from chat.llm.stream import Reply, tokens
from chat.offer import offer
from chat.room import Room
from toolcatalog.audit import records
from toolcatalog.audit.writer import NotRecorded
from toolcatalog.calls import Call, Context, Result, Status, moment_of, ms_since, trace_id
from toolcatalog.kinds.base import describe
from toolcatalog.monitoring.listener import TurnReport
from toolcatalog.runtime.batch import Batch
from toolcatalog.runtime.memory import Memory
from toolcatalog.runtime.services import Runtime

log = logging.getLogger(__name__)

LONGEST_FINISH_REASON = 32
APOLOGIES = {
    "timeout": "Sorry, that is taking too long. Please try again.",
    "failed": "Sorry, something went wrong and I could not finish. Please try again.",
}


@dataclass(frozen=True)
class Means:
    """What every turn of a worker works with."""

    runtime: Runtime
    models: Models
    catalog: Callable[[], Catalog]


class Turn:
    def __init__(
        self,
        means: Means,
        room: Room,
        assistant: AssistantSpec,
        context: Context,
        exchange: int,
        question: str,
    ) -> None:
        self.context = context
        self._means = means
        self._limits = means.runtime.limits
        self._room = room
        self._assistant = assistant
        self._exchange = exchange
        self._messages = [Message("user", question)]
        self._memory = Memory(self._limits.result_bytes_per_turn)
        #: The one that was asked last.
        self._model = assistant.model
        self._rounds: list[records.Round] = []
        self._began = moment_of(context.trace_id)
        self._first_word_ms: float | None = None
        self._said: list[str] = []
        #: The reply that is not among the messages yet, and the calls that have no results yet.
        self._streaming: Reply | None = None
        self._batch: Batch | None = None
        self._speaker: Reply | None = None
        self._clock: asyncio.Timeout | None = None
        self._stopped = False

    def stop(self) -> None:
        self._stopped = True
        if self._batch:
            self._batch.abort(Status.CANCELLED, "The turn was stopped.")
        if self._clock and not self._clock.expired():
            self._clock.reschedule(0)

    async def run(self) -> None:
        trace_id.set(self.context.trace_id)
        status, error = await self._attempt()
        await self._wind_up(status)
        writer, ending = self._means.runtime.writer, self._ending(status, error)
        try:
            await writer.commit(partial(self._save, ending))
            self._room.remember(self._exchange, self._messages)
        except NotRecorded as failure:
            if status not in APOLOGIES:
                self._say(APOLOGIES["failed"], None)
            status, error = "failed", error or describe(failure)
            writer.post(partial(self._save, ending := self._ending(status, error)))
        self._room.emit(TurnEnd(self.context.trace_id, status))
        report = TurnReport(self.context, self._began, ending, self._first_word_ms, self._model)
        for listener in self._means.runtime.listeners(self.context):
            listener.turn_ended(report)

    def call_started(self, call: Call) -> None:
        self._room.emit(ToolStart(call.id, call.tool))

    def call_ended(self, call: Call, result: Result) -> None:
        name = call.tool[: records.LONGEST_NAME]
        self._room.emit(ToolEnd(call.id, name, result.status, result.duration_ms))

    async def _attempt(self) -> tuple[TurnStatus, str]:
        """Runs the rounds, and says how that ended and why."""
        try:
            async with asyncio.timeout(self._limits.turn_s) as self._clock:
                rounds_left = self._limits.rounds
                while not self._stopped and await self._round(may_call=rounds_left > 1):
                    rounds_left -= 1
            return "stopped" if self._stopped else "completed", ""
        except TimeoutError:
            if self._stopped:
                return "stopped", ""
            return "timeout", f"The turn took more than {self._limits.turn_s:g} s."
        except ModelFailure as failure:
            self._rounds[-1].failure, self._rounds[-1].doubtful = failure.gist, failure.doubtful
            return "timeout" if isinstance(failure, ModelSilent) else "failed", str(failure)
        except Exception as error:
            log.exception("a turn failed")
            return "failed", describe(error)
        finally:
            self._clock = None

    async def _round(self, may_call: bool) -> bool:
        """Asks the model once, and runs its calls. Says whether it must be asked again."""
        reply = await self._ask(may_call)
        asks, requests = reply.calls.final()
        if not asks:
            if not (reply.whole and (reply.text.strip() or self._said)):
                raise ModelFailure(f"The answer was empty or cut short ({reply.finish_reason}).")
            return False
        if not may_call:
            raise ModelFailure("The model called tools in the last round, when told not to.")
        batch = self._open_batch()
        if batch.failure:
            raise batch.failure
        if self._stopped:
            return False
        self._messages.append(Message("assistant", reply.text, requests))
        self._streaming = None
        remember = partial(self._save_so_far, tuple(self._messages))
        batch.close(asks, reply.whole, self._latest().batch_timeout_s, remember)
        await self._take_answers(batch)
        if batch.failure:
            raise batch.failure
        return True

    async def _ask(self, may_call: bool) -> Reply:
        assistant = self._latest()
        self._model = assistant.model
        self._rounds.append(timing := records.Round(time.time()))
        if isinstance(assistant.endpoint, str):
            raise ModelFailure(assistant.endpoint, "it is not set up")
        offered = offer(assistant, self.context.user, self._means.runtime.executor)
        system = [Message("system", offered.system_prompt)] if offered.system_prompt else []
        this_turn = messages_json(repair(self._messages, closed=False))
        messages = [messages_json(system), *self._room.history, this_turn]
        request = request_json(assistant.endpoint.model, messages, offered.tools, may_call)
        reply = self._streaming = Reply(self._limits)

        def on_news() -> None:
            if timing.first_output_ms is None and (reply.words or reply.calls.drafts):
                timing.first_output_ms = ms_since(timing.started_at)
            self._say(reply.take_text(), reply)
            if may_call and reply.calls.changed and not self._stopped:
                self._open_batch().hear(reply.calls.so_far())

        try:
            await self._means.models.ask(assistant.endpoint, request, reply, on_news)
        finally:
            timing.duration_ms = ms_since(timing.started_at)
            timing.finish_reason = reply.finish_reason[:LONGEST_FINISH_REASON]
            timing.prompt_tokens = tokens(reply.usage.prompt_tokens)
            timing.completion_tokens = tokens(reply.usage.completion_tokens)
        return reply

    def _latest(self) -> AssistantSpec:
        """The assistant as operators have it now, so that an edit reaches a running turn."""
        return self._means.catalog().assistants.get(self._assistant.id, self._assistant)

    def _open_batch(self) -> Batch:
        if not self._batch:
            runtime, tools = self._means.runtime, self._latest().tools
            self._batch = Batch(runtime, tools, self.context, self._memory, self)
        return self._batch

    async def _take_answers(self, batch: Batch) -> None:
        answers = await batch.answers()
        self._batch = None
        if not self._streaming:  # the calls of a message that never ended are not remembered
            self._messages += answering(self._messages[-1], answers)

    async def _wind_up(self, status: TurnStatus) -> None:
        """Gives every open call its result, and the history its last message."""
        reply, apology = self._streaming, APOLOGIES.get(status, "")
        if reply:
            self._say(reply.take_text(), reply)
        if self._batch or (reply and reply.calls.drafts):
            ended_as = Status.TIMEOUT if status == "timeout" and not reply else Status.CANCELLED
            asks = reply.calls.final()[0] if reply else None
            self._open_batch().abort(ended_as, f"The turn ended as {status}.", asks)
            await self._take_answers(self._open_batch())
        self._say(apology, None)
        last_words = "\n\n".join(filter(None, [reply.text if reply else "", apology]))
        self._messages.append(Message("assistant", last_words))

    def _say(self, text: str, speaker: Reply | None) -> None:
        if not text:
            return
        if self._said and speaker is not self._speaker:
            text = f"\n\n{text}"
        if speaker and self._first_word_ms is None:
            self._first_word_ms = ms_since(self._began)
        self._speaker = speaker
        self._said.append(text)
        self._room.emit(Text(text))

    def _ending(self, status: TurnStatus, error: str) -> records.Ending:
        return records.Ending(
            status=status,
            answer="".join(self._said),
            error=error,
            prompt_tokens=sum(each.prompt_tokens for each in self._rounds),
            completion_tokens=sum(each.completion_tokens for each in self._rounds),
            duration_ms=ms_since(self._began),
            rounds=tuple(self._rounds),
        )

    def _save(self, ending: records.Ending, cursor: CursorWrapper) -> None:
        store.save_messages(self._exchange, self._messages, cursor)
        records.end_turn(self.context, ending, cursor)

    def _save_so_far(
        self, messages: Sequence[Message], answers: Sequence[str], cursor: CursorWrapper
    ) -> None:
        store.save_messages(self._exchange, [*messages, *answering(messages[-1], answers)], cursor)
