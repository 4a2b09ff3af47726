"""Which of the file's keys is which model's field."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from msgspec import Struct

from chat.models import Assistant, ModelEndpoint
from toolcatalog.models import Credential, Tool
from toolcatalog.spec import Thresholds

VERSION = 1
BREAKER_KEYS = Thresholds.__struct_fields__


class Section(Struct, frozen=True):
    noun: str
    model: Any
    #: The key that identifies an entry.
    key: str
    #: The keys that are not simply a field of the same name.
    special: tuple[str, ...]

    @property
    def title(self) -> str:
        return f"{self.noun}s"

    @property
    def fields(self) -> "dict[str, models.Field[Any, Any]]":
        """The plain fields, by name: every field of the admin that is no relation."""
        every = self.model._meta.fields
        return {f.name: f for f in every if f.editable and not (f.primary_key or f.is_relation)}


CREDENTIALS = Section("credential", Credential, "name", ("secret",))
ENDPOINTS = Section("endpoint", ModelEndpoint, "name", ("credential",))
TOOLS = Section("tool", Tool, "name", ("depends_on", "breaker"))
ASSISTANTS = Section("assistant", Assistant, "slug", ("tools", "endpoint"))
SECTIONS = (CREDENTIALS, ENDPOINTS, TOOLS, ASSISTANTS)


def refuse_unknown(given: Iterable[str], known: Iterable[str], prefix: str = "") -> None:
    known = list(known)
    if unknown := [key for key in given if key not in known]:
        raise ValidationError({f"{prefix}{key}": _unknown(key, known) for key in unknown})


def _unknown(key: str, known: list[str]) -> str:
    close = get_close_matches(key.strip().lower(), known, 1, 0.7)
    return f"unknown key. Did you mean {close[0]}?" if close else "unknown key."
