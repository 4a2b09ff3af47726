"""Logs each ended call, without its arguments or its result."""

import logging

from toolcatalog.audit.records import LONGEST_NAME, Report

log = logging.getLogger(__name__)


def log_call(report: Report) -> None:
    result = report.result
    facts = {
        "call": report.call.id,
        "tool": report.call.tool[:LONGEST_NAME],
        "status": result.status,
        "username": report.context.user.username,
        "duration_ms": result.duration_ms,
        "outcome_unknown": result.outcome_unknown,
        "error": result.error,
    }
    log.log(
        logging.WARNING if result.outcome_unknown else logging.INFO,
        "call ended",
        extra={"facts": facts},
    )
