"""Assistants and their models, conversations and their memory, and sign-in tokens."""

import secrets
from hashlib import sha256

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.urls import reverse

from chat.llm.endpoint import SILENCE_MS, Endpoint
from toolcatalog.calls import Json, new_id
from toolcatalog.faults import blaming
from toolcatalog.models import Credential, Tool
from toolcatalog.models.fields import (
    LONGEST_TIMEOUT_MS,
    between,
    groups_field,
    plain_name,
)
from toolcatalog.models.rows import CatalogRow, SwitchedRow
from toolcatalog.origins import origin_of


class ModelEndpoint(CatalogRow):
    noun = "endpoint"
    related = ("credential",)

    name = models.CharField(max_length=64, unique=True, validators=[plain_name])
    base_url = models.CharField(
        "base URL",
        max_length=500,
        help_text="An OpenAI-compatible API, such as https://api.openai.com/v1.",
    )
    model = models.CharField(
        max_length=255, help_text="The model's name at that API, such as gpt-4.1-mini."
    )
    credential = models.ForeignKey(Credential, models.PROTECT, null=True, blank=True)
    silence_ms = models.PositiveIntegerField(
        "silence (ms)",
        default=SILENCE_MS,
        validators=between(1, LONGEST_TIMEOUT_MS),
        help_text="A model that says nothing for this long has failed.",
    )
    notice = models.TextField(blank=True, help_text="Shown above every chat with this model.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.base_url:
            self.compile()

    def compile(self) -> Endpoint:
        """Raises ValidationError."""
        with blaming("base_url"):
            origin_of(self.base_url)
            if "?" in self.base_url:
                raise ValueError("must not have a query.")
            if self.base_url.rstrip("/").endswith("/chat/completions"):
                raise ValueError("leave off /chat/completions, which is added to it.")
        with blaming("credential"):
            secret = self.credential.reveal() if self.credential else None
            if secret:
                secret.check_origin(self.base_url)
            if secret and not secret.header:
                raise ValueError("a model's credential must be one that is sent as a header.")
        return Endpoint(self.base_url, self.model, secret, self.silence_ms / 1000)


class Assistant(SwitchedRow):
    noun = "assistant"
    key = "slug"
    related = ("endpoint", "tools")

    slug = models.CharField(
        max_length=64,
        unique=True,
        validators=[plain_name],
        help_text="Its part of the address: shop gives /chat/shop/.",
    )
    name = models.CharField(max_length=100)
    description = models.TextField(blank=True, help_text="Shown to users beside the chat.")
    system_prompt = models.TextField(blank=True)
    tools = models.ManyToManyField(Tool, blank=True, related_name="assistants")
    groups = groups_field()
    endpoint = models.ForeignKey(
        ModelEndpoint,
        models.PROTECT,
        null=True,
        blank=True,
        help_text="Empty means the model that the OPENAI_* environment variables name.",
    )
    batch_timeout_ms = models.PositiveIntegerField(
        "batch timeout (ms)",
        default=30_000,
        validators=between(1, LONGEST_TIMEOUT_MS),
        help_text="For all the calls of one message together.",
    )

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        return self.name

    def definition(self) -> Json:
        return super().definition() | {"tools": [tool.name for tool in self.tools.all()]}

    def get_absolute_url(self) -> str:
        return reverse("chat", args=[self.slug])


class Conversation(models.Model):
    id = models.CharField(primary_key=True, max_length=32, default=new_id)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    assistant = models.ForeignKey(Assistant, models.SET_NULL, null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Conversation {self.id}"


class Exchange(models.Model):
    """What the model remembers of one turn."""

    conversation = models.ForeignKey(Conversation, models.CASCADE)
    #: The question and every message after it, as a JSON list.
    messages = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Exchange {self.pk}"


class Token(models.Model):
    """Signs a program in as a user. Only the token's digest is kept."""

    digest = models.CharField(primary_key=True, max_length=64)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ["view", "delete"]

    def __str__(self) -> str:
        return f"Token of {self.user}"

    @classmethod
    def issue(cls, user: User) -> str:
        token = f"tc_{secrets.token_urlsafe(32)}"
        cls.objects.create(digest=cls.digest_of(token), user=user)
        return token

    @staticmethod
    def digest_of(token: str) -> str:
        return sha256(token.encode()).hexdigest()
