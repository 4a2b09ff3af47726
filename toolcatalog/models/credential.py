"""A secret, stored encrypted and tied to the origin that it was entered for."""

from base64 import b64encode
from urllib.parse import quote

from django.db import models

from toolcatalog.faults import blaming
from toolcatalog.models.fields import plain_name
from toolcatalog.models.rows import SecretRow
from toolcatalog.origins import Secret, origin_of


class Credential(SecretRow):
    class Kind(models.TextChoices):
        BEARER = "bearer", "Bearer token"
        HEADER = "header", "Named header"
        BASIC = "basic", "User name and password"
        QUERY = "query", "Query parameter"

    noun = "credential"
    #: The fields that only one kind has.
    PARTICULARS = {"header": Kind.HEADER, "username": Kind.BASIC, "parameter": Kind.QUERY}

    name = models.CharField(
        max_length=64, unique=True, validators=[plain_name], help_text="Such as shop."
    )
    kind = models.CharField(max_length=16, choices=Kind, default=Kind.BEARER)
    origin = models.CharField(
        max_length=255, help_text="The only place it is ever sent, such as https://shop.example."
    )
    header = models.CharField(
        max_length=64, blank=True, validators=[plain_name], help_text="Such as X-Api-Key."
    )
    username = models.CharField(max_length=255, blank=True)
    parameter = models.CharField(
        max_length=64, blank=True, validators=[plain_name], help_text="Such as api_key."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def enter(self, secret: str) -> None:
        """Stores the secret for the origin that the row has now."""
        with blaming("origin"):
            origin = origin_of(self.origin)
        with blaming("secret"):
            self._check_one_line(secret)
        self._seal(origin, secret)

    def clean(self) -> None:
        with blaming("origin"):
            self.origin = origin_of(self.origin)
        for field, kind in self.PARTICULARS.items():
            with blaming(field):
                if bool(getattr(self, field)) != (self.kind == kind):
                    raise ValueError(f"is needed for the kind {kind.value}, and only for that.")
        with blaming("secret"):
            self.reveal()

    def reveal(self) -> Secret:
        """Raises ValueError if there is no secret for this origin."""
        origin, secret = self._unseal()
        if origin != self.origin:
            raise ValueError(f"enter {self.name}'s secret again: it was entered for {origin}.")
        if self.kind == self.Kind.HEADER:
            return Secret(self.name, origin, self.header.lower(), secret, (secret,))
        if self.kind == self.Kind.QUERY:
            spellings = (secret, quote(secret, safe=""))
            return Secret(self.name, origin, "", secret, spellings, self.parameter)
        if self.kind == self.Kind.BEARER:
            return Secret.bearer(self.name, origin, secret)
        pair = b64encode(f"{self.username}:{secret}".encode()).decode()
        return Secret(self.name, origin, "authorization", f"Basic {pair}", (pair, secret))
