"""The admin's screens, one module each."""

from toolcatalog.admin import alerts, credentials, records, tools

__all__ = ["alerts", "credentials", "records", "tools"]
