"""Where a model is, and how asking it can fail."""

from msgspec import Struct

from toolcatalog.origins import Secret

SILENCE_MS = 60_000


class ModelFailure(Exception):
    """The message is for operators."""


class ModelSilent(ModelFailure):
    pass


class Endpoint(Struct, frozen=True):
    base_url: str
    model: str
    secret: Secret | None
    silence_s: float = SILENCE_MS / 1000
