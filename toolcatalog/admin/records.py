"""The audit trail's screens, which no one can write through."""

from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.urls import URLPattern, reverse
from unfold.decorators import display

from toolcatalog.admin.base import ReadOnlyAdmin
from toolcatalog.admin.pages import link_to, route
from toolcatalog.admin.waterfall import waterfall
from toolcatalog.calls import EXPLAINED, Status
from toolcatalog.models import RUNNING, BreakerEvent, Change, Tool, ToolCall, Turn

STATUS_COLOURS = {
    **{status.value: "warning" if status in EXPLAINED else "danger" for status in Status},
    **{"ok": "success", "completed": "success", "failed": "danger", RUNNING: "info"},
    **{"cancelled": "", "stopped": ""},
}
#: Columns that can be megabytes long, which a list has no use for.
CONTENTS = {ToolCall: ("asked", "result", "told"), Turn: ("answer",)}


class RecordAdmin(ReadOnlyAdmin):
    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer(*CONTENTS[self.model])

    @display(label=STATUS_COLOURS, description="status", ordering="status")  # type: ignore[untyped-decorator]
    def outcome(self, record: ToolCall | Turn) -> str:
        return record.status


@admin.register(ToolCall)
class ToolCallAdmin(RecordAdmin):
    ordering = ["-started_at", "-id"]
    list_display = ["started_at", "tool", "outcome", "username", "duration_ms", "started_by"]
    list_filter = ["status", "read_only", "outcome_unknown"]
    search_fields = ["=trace_id", "=conversation", "=tool", "=username"]
    search_help_text = "A tool, user, trace id or conversation"
    fieldsets = [
        (
            None,
            {
                "fields": [
                    ("tool", "outcome"),
                    ("username", "started_at"),
                    ("queued_ms", "duration_ms"),
                ]
            },
        ),
        ("Contents", {"fields": ["asked", "arguments", "result", "told", "error"]}),
        (
            "Effect",
            {"fields": [("read_only", "outcome_unknown"), "sent", "served_by", "idempotency_key"]},
        ),
        (
            "Origin",
            {"fields": [("assistant", "started_by"), "version", "id", "turn", "conversation"]},
        ),
    ]

    def turn(self, call: ToolCall) -> str:
        url = reverse("admin:toolcatalog_turn_change", args=[call.trace_id])
        return link_to(url, call.trace_id)

    @admin.display(description="Tool version")
    def version(self, call: ToolCall) -> str:
        """Leads to the change that made the version."""
        number = call.tool_version.partition("-")[0]
        made = Change.objects.filter(noun=Tool.noun, row_id=call.tool_id or 0)
        if number.isdecimal() and (pk := made.filter(version=number).values_list("pk").first()):
            return link_to(reverse("admin:toolcatalog_change_change", args=pk), call.tool_version)
        return call.tool_version


@admin.register(Turn)
class TurnAdmin(RecordAdmin):
    list_display = ["started_at", "username", "assistant", "outcome", "duration_ms", "calls"]
    list_filter = ["status"]
    search_fields = ["=id", "=conversation", "=username"]
    search_help_text = "A user, trace id or conversation"
    fields = [
        ("username", "assistant"),
        ("outcome", "calls"),
        ("started_at", "duration_ms"),
        "timing",
        *("question", "answer", "error"),
        ("model", "prompt_version"),
        ("prompt_tokens", "completion_tokens"),
        *("id", "conversation"),
    ]

    def get_urls(self) -> list[URLPattern]:
        own = route("<slug:trace_id>/waterfall/", waterfall, "toolcatalog_turn_waterfall")
        return [own, *super().get_urls()]

    def timing(self, turn: Turn) -> str:
        return link_to(reverse("admin:toolcatalog_turn_waterfall", args=[turn.id]), "Its waterfall")

    def calls(self, turn: Turn) -> str:
        url = reverse("admin:toolcatalog_toolcall_changelist", query={"trace_id": turn.id})
        return link_to(url, "Its calls")


@admin.register(BreakerEvent)
class BreakerEventAdmin(ReadOnlyAdmin):
    list_display = ["at", "tool", "change", "affects", "operator", "reason"]
    fields = ["at", "tool", "change", "affects", "operator", "reason"]
    list_filter = ["change"]
    search_fields = ["tool"]
