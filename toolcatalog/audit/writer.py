"""The one writer, which commits whatever is pending in one transaction on its own connection."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from django.db import Error, OperationalError, connection, transaction
from django.db.backends.utils import CursorWrapper

T = TypeVar("T")
#: Runs inside the writer's transaction, perhaps more than once, and may use the cursor or the ORM.
Job = Callable[[CursorWrapper], T]

log = logging.getLogger(__name__)


class NotRecorded(Exception):
    """The database did not take a write."""


class Pending(NamedTuple):
    job: Job[Any]
    done: asyncio.Future[Any] | None
    keep: bool


class Failed(NamedTuple):
    error: Exception


class Writer:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "writer")
        self._pending: list[Pending] = []
        self._kept: list[Pending] = []
        self._flushing: asyncio.Task[None] | None = None

    def commit(self, job: Job[T], keep: bool = False) -> asyncio.Future[T]:
        """Resolves once the job is durable, or raises NotRecorded.

        With `keep`, a job that meets a locked or full database is still written when it is back.
        """
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._add(Pending(job, done, keep))
        return done

    def post(self, job: Job[object]) -> None:
        """Commits and keeps a job that nobody waits for."""
        self._add(Pending(job, None, keep=True))

    @property
    def behind(self) -> bool:
        """Whether some job is waiting for the database to come back."""
        return bool(self._kept)

    async def drain(self) -> None:
        with suppress(NotRecorded):
            await self.commit(lambda _: None)

    def _add(self, pending: Pending) -> None:
        self._pending.append(pending)
        self._flushing = self._flushing or asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        loop = asyncio.get_running_loop()
        while self._pending:
            batch, self._pending = self._kept + self._pending, []
            outcomes = await loop.run_in_executor(self._thread, _commit, [p.job for p in batch])
            self._kept = []
            for pending, outcome in zip(batch, outcomes, strict=True):
                self._report(pending, outcome)
        self._flushing = None

    def _report(self, pending: Pending, outcome: object) -> None:
        waited_for = pending.done if pending.done and not pending.done.done() else None
        if not isinstance(outcome, Failed):
            if waited_for:
                waited_for.set_result(outcome)
            return
        if pending.keep and isinstance(outcome.error, OperationalError):
            self._kept.append(pending)
        if waited_for:
            waited_for.set_exception(NotRecorded(repr(outcome.error)))


def _commit(jobs: list[Job[Any]]) -> list[Any]:
    """Each job's value, or Failed. After a failure each is tried alone, to spare the others."""
    begun = False
    try:
        with transaction.atomic(), connection.cursor() as cursor:
            begun = True
            return [job(cursor) for job in jobs]
    except Exception as error:
        if begun and len(jobs) > 1:
            return [_commit([job])[0] for job in jobs]
        log.error("the database did not take a write", exc_info=error)
        with suppress(Error):
            connection.close()
        return [Failed(error)] * len(jobs)
