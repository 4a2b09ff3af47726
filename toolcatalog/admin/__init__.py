"""The admin's screens, one module each."""

from toolcatalog.admin import credentials, records, tools

__all__ = ["credentials", "records", "tools"]
