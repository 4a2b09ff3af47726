"""Creates or updates the catalog from a file."""

import os
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from project.catalog_file import CatalogError, import_catalog, read_file
from toolcatalog.management.base import DatabaseCommand


class Command(DatabaseCommand):
    help = "Creates or updates what a YAML or JSON file lists: all of it, or on a fault nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            imported = import_catalog(read_file(options["file"]), os.environ)
        except CatalogError as error:
            raise CommandError(f"Nothing was imported from {options['file']}.\n{error}") from None
        for line in imported.advice:
            self.stderr.write(f"Note: {line}", self.style.WARNING)
        counts = (f"{n} {noun}{'s' * (n != 1)}" for noun, n in imported.counts.items())
        self.stdout.write(f"Imported {', '.join(counts)}.")
