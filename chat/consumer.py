"""WebSocket frames in, events out."""

import asyncio
import logging
from typing import Any
from urllib.parse import parse_qs

import msgspec
from channels.consumer import get_handler_name
from channels.exceptions import StopConsumer
from channels.generic.websocket import AsyncWebsocketConsumer
from django.db import Error as DatabaseError

from chat.events import Error, Event, Refused, Say, Stop
from chat.signin import proof_in
from chat.worker import Seat, Worker
from toolcatalog.audit.writer import NotRecorded

log = logging.getLogger(__name__)

FRAME = msgspec.json.Decoder(Say | Stop)


class ChatConsumer(AsyncWebsocketConsumer):
    def __init__(self, worker: Worker) -> None:
        super().__init__()
        self._worker = worker
        self._seat: Seat | None = None
        self._outbox: asyncio.Queue[Event] = asyncio.Queue()
        self._sending: asyncio.Task[None] | None = None

    async def __call__(self, *asgi: Any) -> None:
        try:
            await super().__call__(*asgi)
        finally:
            if self._seat and self._sending:
                self._seat.room.leave(self._outbox.put_nowait)
                self._sending.cancel()

    async def dispatch(self, message: dict[str, Any]) -> None:
        # Channels' own would first wait for Django's shared thread, to close its connections.
        await getattr(self, get_handler_name(message))(message)

    async def connect(self) -> None:
        scope: Any = self.scope
        conversation = parse_qs(scope["query_string"].decode()).get("conversation", [None])[0]
        try:
            if not (proof := proof_in(scope["headers"])):
                raise Refused("signed_out", "There is no sign-in, or the Origin is not ours.")
            slug = scope["url_route"]["kwargs"]["slug"]
            self._seat = await self._worker.seat(proof, slug, conversation)
        except (Refused, NotRecorded, DatabaseError):
            await self.close()
            return
        await self.accept()
        self._sending = asyncio.create_task(self._send_events())
        self._seat.room.join(self._outbox.put_nowait)

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        assert self._seat is not None
        try:
            if isinstance(frame := self._read(text_data), Stop):
                self._worker.stop(self._seat)
            else:
                await self._worker.begin(self._seat, frame, self._outbox.put_nowait)
        except Refused as refusal:
            self._outbox.put_nowait(refusal.error)
        except (NotRecorded, DatabaseError):
            log.exception("a turn could not begin")
            sorry = "Your message could not be saved, so nothing was done. Please try again."
            self._outbox.put_nowait(Error("unavailable", sorry))

    async def websocket_disconnect(self, message: object) -> None:
        raise StopConsumer

    def _read(self, text: str | None) -> Say | Stop:
        if text is None:
            raise Refused("malformed", "Frames must be JSON text, not binary.")
        try:
            frame: Say | Stop = FRAME.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            raise Refused("malformed", f"The frame cannot be read: {error!s:.200}") from None
        if isinstance(frame, Say):
            if len(frame.text) > (most := self._worker.limits.message_characters):
                raise Refused("too_large", f"A message holds at most {most:,} characters.")
            if not frame.text.strip():
                raise Refused("malformed", "The message is blank.")
        return frame

    async def _send_events(self) -> None:
        while True:
            await self.send(msgspec.json.encode(await self._outbox.get()).decode())
