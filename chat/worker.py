"""One worker's chats: who may open a conversation, and which message may start a turn."""

import asyncio
import time
from functools import partial
from weakref import WeakValueDictionary

from django.db import Error as DatabaseError
from msgspec import Struct

from chat import catalog, store
from chat.catalog import AssistantSpec
from chat.events import Refused, Say, TurnStart
from chat.llm.client import Models
from chat.rate import TurnRate
from chat.room import Room, Watcher
from chat.signin import Proof
from chat.turn import Means, Turn
from toolcatalog.audit import records
from toolcatalog.audit.leases import renew_leases
from toolcatalog.calls import Context, User, new_id
from toolcatalog.database import Reader
from toolcatalog.limits import Limits
from toolcatalog.models import Revision
from toolcatalog.runtime.live import Live
from toolcatalog.runtime.services import Runtime
from toolcatalog.runtime.tries import Tries

#: How often the worker looks for an operator's edits.
REFRESH_S = 0.25
RETRY_WHEN_FULL_S = 5


class Seat(Struct, frozen=True):
    """A socket's place in a conversation."""

    proof: Proof
    assistant_id: int
    room: Room


class Worker:
    """Everything that outlives a request. It must be built on the loop that will run it."""

    def __init__(self, limits: Limits, turns_per_minute: int, origin: str) -> None:
        """`origin` is the site's address, for the links in alerts."""
        self.limits = limits
        self._reader = Reader()
        self._catalog = Live(self._reader, catalog.load)
        self._runtime = Runtime(
            limits, self._reader, lambda: self._catalog.current.snapshot, origin
        )
        self.models = Models(self._runtime.http)
        self.slots = self._runtime.slots
        self.tries = Tries(self._runtime, self._catalog.refresh)
        self._means = Means(self._runtime, self.models, lambda: self._catalog.current)
        self._rate = TurnRate(turns_per_minute)
        self._rooms: WeakValueDictionary[str, Room] = WeakValueDictionary()
        self._turns: dict[Turn, asyncio.Task[None]] = {}
        self._beginning = 0
        self._closing = False

    async def start(self) -> None:
        await self._refresh()
        await self._renew_leases()
        await self._runtime.start()
        self._runtime.tasks.every(REFRESH_S, self._refresh)
        self._runtime.tasks.every(self.limits.lease_s / 3, self._renew_leases)

    async def close(self) -> None:
        """Stops every turn, lets started writes end, and commits."""
        self._closing = True
        self.tries.stop()
        while self._turns or self._beginning:
            for turn in self._turns:
                turn.stop()
            await asyncio.gather(*self._turns.values(), asyncio.sleep(0), return_exceptions=True)
        await self.tries.ended()
        await self._runtime.close()

    async def unready(self) -> str:
        """Why this worker should get no traffic, if it should not."""
        if self._closing:
            return "The server is stopping."
        try:
            await self._reader.run(Revision.current)
        except DatabaseError:
            return "The database cannot be read."
        return "The database cannot be written." if self._runtime.writer.failing else ""

    async def seat(self, proof: Proof, slug: str, conversation: str | None) -> Seat:
        """Opens the user's conversation, or a new one. Raises Refused."""
        await self._catalog.refresh()
        user, assistant = await self._authorise(proof, self._catalog.current.slugs.get(slug, 0))
        if conversation is None:
            create = partial(store.create_conversation, user.id, assistant.id)
            conversation = await self._runtime.writer.commit(create)
        elif not await self._reader.run(store.owns, user.id, assistant.id, conversation):
            raise Refused("forbidden", "There is no such conversation.")
        return Seat(proof, assistant.id, self._rooms.setdefault(conversation, Room(conversation)))

    async def begin(self, seat: Seat, message: Say, sender: Watcher) -> None:
        """Starts a turn, which then belongs to the worker and not to the socket. Raises Refused."""
        if self._closing or len(self._turns) + self._beginning >= self.limits.running_turns:
            raise Refused("overloaded", "The server is busy. Try again shortly.", RETRY_WHEN_FULL_S)
        self._beginning += 1
        try:
            user, assistant = await self._authorise(seat.proof, seat.assistant_id)
            if wait_s := self._rate.wait_s(user.id, time.monotonic()):
                raise Refused("too_fast", f"Too many messages. Try again in {wait_s} s.", wait_s)
            turn = await self._open_turn(seat.room, assistant, user, message)
        finally:
            self._beginning -= 1
        seat.room.begin(TurnStart(turn.context.trace_id, message.text), sender)
        self._turns[turn] = task = self._runtime.tasks.spawn(turn.run())
        task.add_done_callback(lambda _: self._turns.pop(turn))

    def stop(self, seat: Seat) -> None:
        for turn in self._turns:
            if turn.context.conversation == seat.room.conversation:
                turn.stop()

    async def _authorise(self, proof: Proof, assistant_id: int) -> tuple[User, AssistantSpec]:
        if not (user := await self._reader.run(proof.user)):
            raise Refused("signed_out", "You are signed out. Sign in again.")
        assistant = self._catalog.current.assistants.get(assistant_id)
        if not assistant or not user.may_use(assistant.groups):
            raise Refused("forbidden", "This assistant is not open to you.")
        return user, assistant

    async def _open_turn(
        self, room: Room, assistant: AssistantSpec, user: User, message: Say
    ) -> Turn:
        context = Context(new_id(), user, room.conversation, assistant.slug)
        opening = records.Opening(
            message_id=context.trace_id if message.id == "" else str(message.id),
            question=message.text,
            model="" if isinstance(assistant.endpoint, str) else assistant.endpoint.model,
            prompt_version=assistant.prompt_version,
            lease_until=time.time() + self.limits.lease_s,
        )
        begin = partial(store.begin_turn, context, opening, room.seen)
        if isinstance(begun := await self._runtime.writer.commit(begin), Refused):
            self._rate.refund(user.id)
            raise begun
        for exchange, messages in begun.unseen:
            room.remember(exchange, store.MESSAGES.decode(messages))
        return Turn(self._means, room, assistant, context, begun.exchange, message.text)

    async def _refresh(self) -> None:
        await self._catalog.refresh()
        await self._runtime.outages.refresh()
        self._runtime.troubles.follow(a.model for a in self._catalog.current.assistants.values())

    async def _renew_leases(self) -> None:
        self._rate.forget_idle(time.monotonic())
        alive = [turn.context.trace_id for turn in self._turns]
        alive += [attempt.context.trace_id for attempt in self.tries.running]
        await renew_leases(self._runtime.writer, alive, self.limits.lease_s)
