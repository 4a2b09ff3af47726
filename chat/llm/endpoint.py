"""Where a model is, and how asking it can fail."""

from msgspec import Struct

from toolcatalog.origins import Secret

SILENCE_MS = 60_000


#: Statuses that may speak of one request alone, such as one that is too long.
DOUBTFUL = (400, 413, 422)


class ModelFailure(Exception):
    """The message is for operators, and may quote the provider. `gist` never does."""

    def __init__(self, message: str, gist: str = "", status: int = 0) -> None:
        super().__init__(message)
        self.gist = gist or "its answer could not be used"
        self.status = status
        #: Whether the request may be to blame, and not the endpoint.
        self.doubtful = not gist or status in DOUBTFUL


class ModelSilent(ModelFailure):
    pass


class Endpoint(Struct, frozen=True):
    base_url: str
    model: str
    secret: Secret | None
    silence_s: float = SILENCE_MS / 1000
