"""The token screen. Tokens come from `create_token`, and deleting one here revokes it."""

from django.contrib import admin
from django.http import HttpRequest

from chat.models import Token
from toolcatalog.admin.base import ReadOnlyAdmin


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    list_display = ["user", "created_at"]
    fields = ["user", "created_at"]

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return request.user.has_perm("chat.delete_token")
