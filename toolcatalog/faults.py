"""A mistake in the catalog, tied to the field that holds it."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from msgspec import Struct


class Fault(Struct, frozen=True):
    #: "tool", "assistant", "endpoint" or "credential".
    noun: str
    name: str
    field: str
    message: str

    def __str__(self) -> str:
        return f"{self.noun} {self.name}: {self.field}: {self.message}"

    @classmethod
    def each(cls, noun: str, name: str, error: ValidationError) -> list["Fault"]:
        fields = error.message_dict.items()
        return [cls(noun, name, field, text) for field, texts in fields for text in texts]


@contextmanager
def blaming(field: str, prefix: str = "") -> Iterator[None]:
    """Reports a ValueError raised in the block as a mistake in one field."""
    try:
        yield
    except ValueError as error:
        raise ValidationError({field: f"{prefix}{error}"}) from error
