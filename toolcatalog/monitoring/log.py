"""Logs each ended call and turn, without anyone's words or data."""

import logging

from toolcatalog.audit.records import LONGEST_NAME, Report
from toolcatalog.monitoring.listener import Listener, TurnReport

log = logging.getLogger(__name__)


class Log(Listener):
    hears_tries = True

    def call_ended(self, report: Report) -> None:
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
        level = logging.WARNING if result.outcome_unknown else logging.INFO
        log.log(level, "call ended", extra={"facts": facts})

    def turn_ended(self, report: TurnReport) -> None:
        ending = report.ending
        facts = {"status": ending.status, "duration_ms": ending.duration_ms, "error": ending.error}
        level = logging.WARNING if ending.error else logging.INFO
        log.log(level, "turn ended", extra={"facts": facts})
