"""Keeps this worker's turns alive, and closes the records of those whose worker died."""

import logging
import time
from collections.abc import Collection
from functools import partial

from django.db.models import Exists, F, OuterRef

from toolcatalog.alerts.raising import ALERTED, alert_unknown_outcome
from toolcatalog.audit.writer import Writer
from toolcatalog.calls import Json, Status
from toolcatalog.models import RUNNING, Failure, ToolCall, Turn
from toolcatalog.monitoring.metrics import CALLS, UNKNOWN_OUTCOMES

log = logging.getLogger(__name__)

CAUSE = "The worker stopped before the end was recorded."


async def renew_leases(writer: Writer, alive: Collection[str], lease_s: float) -> None:
    turns, calls = await writer.commit(partial(_renew, alive, lease_s))
    ending = {"status": Status.INTERRUPTED, "error": CAUSE}
    for facts in calls:
        if facts.pop("started_by") != "try":
            CALLS.labels(facts["tool"], Status.INTERRUPTED.value).inc()
            UNKNOWN_OUTCOMES.inc()
        log.warning("call ended", extra={"facts": facts | ending | {"outcome_unknown": True}})
    for facts in turns:
        log.warning("turn ended", extra={"facts": facts | ending})


def _renew(alive: Collection[str], lease_s: float, _: object) -> tuple[list[Json], list[Json]]:
    now = time.time()
    running = Turn.objects.filter(status=RUNNING)
    running.filter(id__in=alive).update(lease_until=now + lease_s)
    expired = running.filter(lease_until__lt=now)
    turns = [dict(row) for row in expired.values(trace_id=F("id"))]
    expired.update(status=Status.INTERRUPTED, error=CAUSE)

    in_a_turn = Exists(running.filter(id=OuterRef("trace_id")))
    orphans = ToolCall.objects.filter(~in_a_turn, status=RUNNING).order_by()
    calls = [
        dict(row)
        for row in orphans.values("trace_id", "tool", "username", "started_by", call=F("id"))
    ]
    ending = {"status": Status.INTERRUPTED, "outcome_unknown": True, "error": CAUSE}
    for call in orphans.values(*ALERTED, "started_at"):
        alert_unknown_outcome(call | ending)
        own = {"tool_id": call["tool_id"], "trace_id": call["trace_id"], "at": call["started_at"]}
        Failure.objects.create(**own, **ending)
    orphans.update(**ending)
    return turns, calls
