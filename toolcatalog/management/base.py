"""The base of every command that needs the tables."""

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor


class DatabaseCommand(BaseCommand):
    requires_migrations_checks = True

    def check_migrations(self) -> None:
        """Stops with advice where Django would only warn."""
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            raise CommandError(
                f"The database in {settings.DATA_DIR} is not ready. Run `toolcatalog migrate`."
            )
