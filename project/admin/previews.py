"""Applying an import or a revert only as it was previewed."""

from collections.abc import Callable, Sequence
from hashlib import sha256

import msgspec
from django.http import HttpRequest

from toolcatalog.models import Change


def digest_of(changes: Sequence[Change]) -> str:
    seen = [(c.noun, c.name, c.verb, c.differences()) for c in changes]
    return sha256(msgspec.json.encode(sorted(seen))).hexdigest()


def as_previewed(request: HttpRequest) -> Callable[[Sequence[Change]], bool]:
    """Whether these are the changes that the operator saw, and said yes to."""
    previewed = request.POST.get("previewed")
    return lambda changes: bool(previewed) and previewed == digest_of(changes)
