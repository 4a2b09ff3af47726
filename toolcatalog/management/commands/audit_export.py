"""Prints every recorded call."""

import sys
from argparse import ArgumentParser
from typing import Any

from toolcatalog.audit.export import FORMATS
from toolcatalog.management.base import DatabaseCommand


class Command(DatabaseCommand):
    help = "Prints every recorded tool call, oldest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--format", type=str.lower, choices=FORMATS, default="jsonl")

    def handle(self, *args: Any, **options: Any) -> None:
        FORMATS[options["format"]](options.get("stdout") or sys.stdout)
