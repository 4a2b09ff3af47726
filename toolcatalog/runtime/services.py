"""What a worker builds once, at start-up, for all of its calls to share."""

from collections.abc import Callable

from toolcatalog.audit.writer import Writer
from toolcatalog.database import Reader
from toolcatalog.kinds.base import Clients, http_session
from toolcatalog.limits import Limits
from toolcatalog.runtime.executor import Executor
from toolcatalog.runtime.locks import Locks
from toolcatalog.runtime.outages import Outages
from toolcatalog.runtime.slots import Slots
from toolcatalog.runtime.snapshot import Snapshot
from toolcatalog.runtime.tasks import Tasks


class Runtime:
    """Must be built on the event loop that will use it."""

    def __init__(self, limits: Limits, reader: Reader, catalog: Callable[[], Snapshot]) -> None:
        self.limits = limits
        self.tasks = Tasks()
        self.writer = Writer()
        self.locks = Locks(self.writer)
        self.outages = Outages(reader, self.writer)
        self.http = http_session()
        clients = Clients(self.http, limits.reply_bytes)
        self.executor = Executor(catalog, self.outages, Slots(limits), self.writer, clients, limits)

    async def close(self) -> None:
        await self.tasks.cancel()
        await self.writer.drain()
        await self.http.close()
