"""Gets stored alerts to their receivers, in order, on threads that no chat waits for.

Each receiver has a thread of its own while it has alerts due, so a dead one holds up no other.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from django.db import connection, transaction
from django.utils import timezone

from toolcatalog.alerts.sending import note_attempt, send
from toolcatalog.database import Reader, select
from toolcatalog.models import Delivery
from toolcatalog.runtime.tasks import Tasks

THREADS = 32
LONGEST_WAIT_S = 60
GIVE_UP_AFTER = timedelta(days=1)

DUE = """
    SELECT DISTINCT receiver_id FROM toolcatalog_delivery
    JOIN toolcatalog_receiver receiver ON receiver.id = receiver_id WHERE due <= %s AND enabled
"""


class Courier:
    def __init__(self, reader: Reader, tasks: Tasks, origin: str) -> None:
        self._reader = reader
        self._tasks = tasks
        #: Where the links in an alert lead.
        self._origin = origin
        self._threads = ThreadPoolExecutor(THREADS, "alerts")
        self._busy: set[int] = set()
        #: Deliveries that arrived, while the database would not take the news.
        self._arrived: set[int] = set()
        self._closing = False

    async def tick(self) -> None:
        for (receiver,) in await self._reader.run(select, DUE, time.time()):
            if receiver not in self._busy:
                self._busy.add(receiver)
                self._tasks.spawn(self._serve(receiver))

    async def close(self) -> None:
        """Lets what is being sent end, so that it is not sent again after a restart."""
        self._closing = True
        await asyncio.to_thread(self._threads.shutdown)

    async def _serve(self, receiver: int) -> None:
        try:
            await asyncio.wrap_future(self._threads.submit(self._send_all, receiver))
        finally:
            self._busy.discard(receiver)

    def _send_all(self, receiver: int) -> None:
        waiting = Delivery.objects.filter(receiver=receiver, due__isnull=False)
        oldest = waiting.filter(receiver__enabled=True).select_related("alert", "receiver").first
        try:
            while not self._closing and (delivery := oldest()):
                if self._attempt(delivery):
                    waiting.update(due=time.time() + min(2**delivery.attempts, LONGEST_WAIT_S))
                    break
        finally:
            connection.close()

    def _attempt(self, delivery: Delivery) -> str:
        alert, receiver = delivery.alert, delivery.receiver
        problem = "" if delivery.pk in self._arrived else send(alert, receiver, self._origin)
        self._arrived.update([] if problem else [delivery.pk])
        delivery.attempts, delivery.problem = delivery.attempts + 1, problem
        if not problem or timezone.now() - alert.at > GIVE_UP_AFTER:
            delivery.due = None
        with transaction.atomic():
            delivery.save(update_fields=["attempts", "problem", "due"])
            note_attempt(receiver, problem)
        self._arrived.discard(delivery.pk)
        return problem
