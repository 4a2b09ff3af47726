"""Serves the chat, the admin and the metrics."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from project.management.ports import address_of, listen
from toolcatalog.management.base import DatabaseCommand


class Command(DatabaseCommand):
    help = "Serves the chat, the admin and the metrics."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--workers", type=int, default=1)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["workers"] != 1:
            raise CommandError("On SQLite there is one worker, so --workers must be 1.")
        from project import server

        listener = listen(options["host"], options["port"])
        address = address_of(listener)
        server.run(listener, lambda: print(f"Serving on {address}/", flush=True))
