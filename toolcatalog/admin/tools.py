"""The tool list, with each tool's state and counts, and the tool's own page."""

import time
from typing import Any

from django.contrib import admin, messages
from django.db.models import Count, IntegerField, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from unfold.decorators import display

from toolcatalog.admin.base import CatalogAdmin, TabularInline
from toolcatalog.admin.tool_form import DependencyForm, DependencyFormSet, ToolForm
from toolcatalog.calls import Status
from toolcatalog.kinds import KINDS
from toolcatalog.models import Dependency, Tool, ToolCall
from toolcatalog.runtime.breaker import EVERYONE
from toolcatalog.runtime.outages import restore
from toolcatalog.spec import Recovery

STATE_COLOURS = {"on": "success", "trouble": "warning", "disabled": "danger"}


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
    actions = ["restore_tools"]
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
        tools: QuerySet[Tool] = super().get_queryset(request).prefetch_related("outages")
        return tools.annotate(
            call_count=_count(),
            timeout_count=_count(status=Status.TIMEOUT),
            error_count=_count(status=Status.ERROR),
        )

    @display(label=STATE_COLOURS)  # type: ignore[untyped-decorator]
    def state(self, tool: Tool) -> tuple[str, str]:
        outages = tool.outages.all()
        if not tool.enabled:
            return "off", "Switched off"
        if not outages:
            return "on", "On"
        if tool.recovery == Recovery.ALERT_ONLY:
            return "trouble", "Past its threshold"
        if tool.recovery == Recovery.AUTO and max(o.until for o in outages) <= time.time():
            return "trouble", "On trial"
        if outages[0].user_id != EVERYONE:
            return "trouble", f"Disabled for {len(outages)} user{'s' * (len(outages) > 1)}"
        return "disabled", "Disabled"

    @admin.display(ordering="call_count")
    def calls(self, tool: Any) -> int:
        return int(tool.call_count)

    @admin.display(ordering="timeout_count")
    def timeouts(self, tool: Any) -> int:
        return int(tool.timeout_count)

    @admin.display(ordering="error_count")
    def errors(self, tool: Any) -> int:
        return int(tool.error_count)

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
