"""What the screens that edit the catalog share, and what those that show records share."""

from typing import TYPE_CHECKING, Any

from django.contrib import messages
from django.db import transaction
from django.db.models import TextField
from django.http import HttpRequest
from unfold.widgets import UnfoldAdminTextareaWidget

from toolcatalog.admin.forms import LinesField
from toolcatalog.runtime import snapshot

if TYPE_CHECKING:  # Unfold has no type annotations
    from django.contrib.admin import ModelAdmin as DjangoAdmin
    from django.contrib.admin import TabularInline as DjangoInline

    ModelAdmin = DjangoAdmin[Any]
    TabularInline = DjangoInline[Any, Any]
else:
    from unfold.admin import ModelAdmin, TabularInline

__all__ = ["CatalogAdmin", "ModelAdmin", "ReadOnlyAdmin", "TabularInline"]

MOST_WARNINGS = 10


class CatalogAdmin(ModelAdmin):
    warn_unsaved_form = True
    formfield_overrides = {
        TextField: {"form_class": LinesField, "widget": UnfoldAdminTextareaWidget({"rows": 4})}
    }

    def save_related(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().save_related(request, *args, **kwargs)
        transaction.on_commit(lambda: _advise(request))


def _advise(request: HttpRequest) -> None:
    """Points out what the saved catalog allows, but an operator should know of."""
    saved = snapshot.load()
    for line in [*saved.all_faults(), *saved.advice()][:MOST_WARNINGS]:
        messages.warning(request, str(line))


class ReadOnlyAdmin(ModelAdmin):
    show_full_result_count = False

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: object = None) -> bool:
        return False
