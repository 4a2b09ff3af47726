"""Prints the catalog as a file that `catalog_import` reads."""

from typing import Any

from project.catalog_file import export_catalog, to_yaml
from toolcatalog.management.base import DatabaseCommand


class Command(DatabaseCommand):
    help = "Prints the catalog as YAML, with a ${CATALOG_…} variable in place of each secret."

    def handle(self, *args: Any, **options: Any) -> None:
        self.stdout.write(to_yaml(export_catalog()))
