"""The admin's screens that span both apps, one module each."""

from project.admin import changes, users

__all__ = ["changes", "users"]
