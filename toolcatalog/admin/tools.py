"""The tool list, with each tool's state and counts, and the tool's own page."""

from typing import Any

from django.contrib import admin, messages
from django.contrib.admin.views.main import ChangeList
from django.db.models import Count, IntegerField, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest, HttpResponse
from unfold.decorators import display

from toolcatalog.admin.base import CatalogAdmin, TabularInline
from toolcatalog.admin.tool_form import DependencyForm, DependencyFormSet, ToolForm
from toolcatalog.admin.tool_state import COLOURS, state_of
from toolcatalog.calls import Status
from toolcatalog.kinds import KINDS
from toolcatalog.models import Dependency, Tool, ToolCall
from toolcatalog.runtime import snapshot
from toolcatalog.runtime.outages import restore, stored_pauses


class DependencyInline(TabularInline):
    model = Dependency
    fk_name = "tool"
    form = DependencyForm
    formset = DependencyFormSet
    fields = ["prerequisite", "given"]
    extra = 0
    verbose_name = "prerequisite"
    verbose_name_plural = "Depends on"


@admin.register(Tool)
class ToolAdmin(CatalogAdmin):
    form = ToolForm
    inlines = [DependencyInline]
    actions = ["switch_off", "restore_tools"]
    list_display = [
        "name",
        "state",
        "kind",
        "read_only",
        "timeout_ms",
        "calls",
        "timeouts",
        "errors",
    ]
    list_filter = ["enabled", "read_only", "kind"]
    search_fields = ["name", "description"]
    conditional_fields = {
        f"config_{k}": f"kind == '{name}'" for name, kind in KINDS.items() for k in kind.keys
    }
    fieldsets = [
        (None, {"fields": ["name", "description", "enabled", "groups"]}),
        ("What it runs", {"fields": ["kind", *conditional_fields, "credential"]}),
        ("Arguments", {"fields": ["parameters", "bindings"]}),
        (
            "When it runs",
            {"fields": ["read_only", ("parallelizable", "max_concurrency"), "lock_key"]},
        ),
        ("When it fails", {"fields": [("timeout_ms", "max_result_bytes"), "fallback_prompt"]}),
        (
            "Automatic disabling",
            {
                "fields": [
                    ("min_failures", "min_users"),
                    ("timeout_percent", "failure_percent"),
                    ("window_s", "pause_s"),
                    "recovery",
                ]
            },
        ),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Tool]:
        tools: QuerySet[Tool] = super().get_queryset(request)
        return tools.annotate(
            call_count=_count(),
            timeout_count=_count(status=Status.TIMEOUT),
            error_count=_count(status=Status.ERROR),
        )

    def get_changelist_instance(self, request: HttpRequest) -> ChangeList:
        changelist = super().get_changelist_instance(request)
        catalog = snapshot.load()
        pauses = stored_pauses()
        for tool in changelist.result_list:
            tool.state = state_of(tool, catalog, pauses)
        return changelist

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        """Also shows at the top, or on its field, each fault that the dependencies' check found."""
        form = context["adminform"].form
        for fault in (
            f for inline in context["inline_admin_formsets"] for f in inline.formset.caused
        ):
            own = (fault.noun, fault.name) == (
                "tool",
                form.instance.name,
            ) and fault.field in form.fields
            form.add_error(*((fault.field, fault.message) if own else (None, str(fault))))
        return super().render_change_form(request, context, *args, **kwargs)

    @display(label=COLOURS)  # type: ignore[untyped-decorator]
    def state(self, tool: Any) -> object:
        return tool.state

    @admin.display(ordering="call_count")
    def calls(self, tool: Any) -> int:
        return int(tool.call_count)

    @admin.display(ordering="timeout_count")
    def timeouts(self, tool: Any) -> int:
        return int(tool.timeout_count)

    @admin.display(ordering="error_count")
    def errors(self, tool: Any) -> int:
        return int(tool.error_count)

    @admin.action(description="Switch off", permissions=["change"])
    def switch_off(self, request: HttpRequest, tools: QuerySet[Tool]) -> None:
        """Works on a broken tool too, whose own page cannot be saved until it is mended."""
        for tool in tools:
            tool.enabled = False
            tool.save(update_fields=["enabled"])
            self.log_change(request, tool, "Switched off.")

    @admin.action(description="Restore: end automatic disabling", permissions=["change"])
    def restore_tools(self, request: HttpRequest, tools: QuerySet[Tool]) -> None:
        restored = [tool.name for tool in tools if restore(tool, request.user.get_username())]
        if restored:
            messages.success(request, f"Restored {', '.join(restored)}.")
        else:
            messages.info(request, "None of those tools was disabled automatically.")


def _count(**only: str) -> Coalesce:
    calls = ToolCall.objects.filter(tool_id=OuterRef("pk"), **only).order_by().values("tool_id")
    return Coalesce(Subquery(calls.annotate(n=Count("*")).values("n"), IntegerField()), 0)
