"""Counts ended calls for Prometheus, in the registry that django-prometheus serves."""

from prometheus_client import Counter, Histogram

from toolcatalog.audit.records import Report
from toolcatalog.calls import Status

#: Stands for every name that the model invented. No tool can be called this.
UNKNOWN_TOOL = "(unknown)"

CALLS = Counter("ai_tool_invocation_count", "Tool calls that have ended.", ["tool", "status"])
TIMEOUTS = Counter("ai_tool_timeout_count", "Tool calls that timed out.", ["tool"])
DURATIONS = Histogram(
    "ai_tool_execution_duration_seconds",
    "How long the calls that were sent took, without their time in the queue.",
    ["tool"],
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30),
)


def count_call(report: Report) -> None:
    tool = report.tool.name if report.tool else UNKNOWN_TOOL
    result = report.result
    CALLS.labels(tool, result.status.value).inc()
    if result.status is Status.TIMEOUT:
        TIMEOUTS.labels(tool).inc()
    if result.sent:
        DURATIONS.labels(tool).observe(result.duration_ms / 1000)
