"""The admin's screens for assistants, model endpoints and tokens."""

from chat.admin import assistants, endpoints, tokens

__all__ = ["assistants", "endpoints", "tokens"]
