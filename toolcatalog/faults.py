"""A mistake in the catalog, tied to the field that holds it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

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


@contextmanager
def gathering() -> Iterator[Callable[..., AbstractContextManager[None]]]:
    """Gives a `blaming` that goes on after a mistake. They are raised together at the end."""
    mistakes: dict[str, list[ValidationError]] = {}

    @contextmanager
    def blame(field: str, prefix: str = "") -> Iterator[None]:
        try:
            with blaming(field, prefix):
                yield
        except ValidationError as error:
            error.update_error_dict(mistakes)

    yield blame
    if mistakes:
        raise ValidationError(mistakes)
