"""The admin's screens for assistants, model endpoints and tokens."""

from django.contrib import admin
from django.http import HttpRequest

from chat.catalog import assistant_faults
from chat.models import Assistant, ModelEndpoint, Token
from toolcatalog.admin.base import CatalogAdmin, ReadOnlyAdmin
from toolcatalog.admin.forms import GroupsForm
from toolcatalog.runtime import snapshot


class AssistantForm(GroupsForm):
    def clean(self) -> None:
        super().clean()
        if self.errors:
            return
        fields = self.cleaned_data
        row = Assistant(slug=fields["slug"], batch_timeout_ms=fields["batch_timeout_ms"])
        for fault in assistant_faults(row, [t.pk for t in fields["tools"]], snapshot.load()):
            self.add_error(fault.field, fault.message)


@admin.register(Assistant)
class AssistantAdmin(CatalogAdmin):
    form = AssistantForm
    list_display = ["name", "slug", "endpoint", "batch_timeout_ms"]
    list_select_related = ["endpoint"]
    search_fields = ["name", "slug"]
    autocomplete_fields = ["tools"]


@admin.register(ModelEndpoint)
class ModelEndpointAdmin(CatalogAdmin):
    list_display = ["name", "model", "base_url"]


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    """Tokens come from `create_token`. Deleting one here revokes it."""

    list_display = ["user", "created_at"]
    fields = ["user", "created_at"]

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return request.user.has_perm("chat.delete_token")
