"""Watches for trouble that lasts: a queue that turns calls away, and a model that fails.

- A trouble raises one alert when it begins, and one when it ends.
- It ends once it has not been seen for a while, so that one that comes and goes stays one.
  A model must also have answered since.
- A model's first failure counts at once, unless the request may be to blame. Then three in a
  row do.
"""

import time
from collections import Counter
from dataclasses import dataclass

from django.urls import reverse

from toolcatalog.alerts.raising import end_alert, raise_alert
from toolcatalog.audit.records import Report
from toolcatalog.audit.writer import Writer
from toolcatalog.calls import Status
from toolcatalog.models import Alert
from toolcatalog.monitoring.listener import Listener, TurnReport
from toolcatalog.runtime.slots import Slots

QUEUE = "queue"
MODEL = "The model endpoint "
DOUBTFUL_IN_A_ROW = 3


@dataclass
class Trouble:
    last_seen: float
    may_end: bool


def ongoing() -> list[str]:
    return [alert.ongoing for alert in Alert.lasting()]


class Troubles(Listener):
    def __init__(self, writer: Writer, slots: Slots) -> None:
        self._writer = writer
        self._slots = slots
        self._ongoing: dict[str, Trouble] = {}
        self._failures: Counter[str] = Counter()

    def adopt(self, names: list[str]) -> None:
        """Takes over the troubles that were announced before this worker started."""
        self._ongoing = {name: Trouble(time.monotonic(), name == QUEUE) for name in names}

    def call_ended(self, report: Report) -> None:
        if report.result.status is Status.REJECTED:
            use, limits = self._slots.use, self._slots.limits
            text = (
                f"A call of {report.call.tool} was rejected. {report.result.error} "
                f"{use.running} of {limits.running_calls} calls are running, "
                f"and {use.queued} of {limits.queued_calls} are waiting."
            )
            title = "The queue is full, and calls are being rejected"
            self._see(QUEUE, Alert.Event.QUEUE, title, text, reverse("admin:index"))

    def turn_ended(self, report: TurnReport) -> None:
        model, rounds = report.model, report.ending.rounds
        name = MODEL + (model.endpoint or "in OPENAI_BASE_URL")
        if rounds and (last := rounds[-1]).failure:
            self._failures[name] += 1
            if not last.doubtful or self._failures[name] >= DOUBTFUL_IN_A_ROW:
                text = (
                    f"{self._failures[name]} turn(s) in a row could not be answered, the last by "
                    f"the assistant {report.context.assistant} after {last.duration_ms:,.0f} ms: "
                    f"{last.failure}."
                )
                path = reverse("admin:chat_modelendpoint_test", args=[model.endpoint_id])
                self._see(name, Alert.Event.MODEL, f"{name} is failing", text, path)
        elif report.ending.status == "completed":
            self._failures.pop(name, None)
            if trouble := self._ongoing.get(name):
                trouble.may_end = True

    async def tick(self) -> None:
        for name, trouble in list(self._ongoing.items()):
            quiet_s = time.monotonic() - trouble.last_seen
            if trouble.may_end and quiet_s >= self._slots.limits.trouble_quiet_s:
                self._end(name, quiet_s)

    def _see(self, name: str, event: Alert.Event, title: str, text: str, path: str) -> None:
        if name not in self._ongoing:
            self._writer.post(lambda _: raise_alert(event, title, text, path, name))
        self._ongoing[name] = Trouble(time.monotonic(), name == QUEUE)

    def _end(self, name: str, quiet_s: float) -> None:
        del self._ongoing[name]
        title, text = f"{name} answers again", f"It has not failed for {quiet_s:,.0f} s."
        if name == QUEUE:
            title, text = "The queue has room again", f"No call was rejected in {quiet_s:,.0f} s."
        self._writer.post(lambda _: end_alert(name, title, text))
