"""What a turn remembers of its calls from one message to the next.

- A prerequisite's run serves every call with the same tool and arguments, until the next write.
  Its failure serves only the message in which it happened.
- A call that repeats an earlier message's timeout, error or sent write is not run.
  A write that succeeds clears that, except for unknown outcomes and its own message's writes:
  otherwise a model that repeats two writes would get both run twice.
"""

from itertools import count

from toolcatalog.calls import UNKNOWN_OUTCOME, Result, Status
from toolcatalog.runtime.steps import Step, blocked

#: How much of the first result a repeated call is reminded of.
RECALLED_CHARACTERS = 1000


class Memory:
    def __init__(self, result_bytes: int) -> None:
        #: How much more of the tools' replies the model may be given in this turn.
        self.result_bytes_left = result_bytes
        #: The model's calls of each tool, from the last message that made any.
        self.called: dict[str, list[Step]] = {}
        self.message_began = 0
        self._moments = count(1)
        self._last_write = 0
        self._runs: dict[bytes, Step] = {}
        self._not_again: dict[bytes, tuple[Step, Result]] = {}

    def now(self) -> int:
        return next(self._moments)

    def begin_message(self) -> None:
        self.message_began = self.now()

    def start(self, step: Step) -> None:
        step.started, step.shared = self.now(), step.shared or step.ask is None
        if step.tool.read_only:
            self._runs[step.fingerprint] = step

    def end(self, step: Step, result: Result) -> None:
        if not result.sent:
            return
        wrote = not step.tool.read_only
        if wrote:
            self._last_write = self.now()
            self._runs.clear()
        if wrote and result.status is Status.OK:
            self._not_again = {k: v for k, v in self._not_again.items() if self._outlasts_write(*v)}
        if wrote or result.status in (Status.TIMEOUT, Status.ERROR):
            self._not_again[step.fingerprint] = step, result

    def is_stale(self, step: Step) -> bool:
        return step.tool.read_only and step.started < self._last_write

    def twin_of(self, step: Step) -> Step | None:
        """The run, finished or not, that serves this step too."""
        twin = self._runs.get(step.fingerprint)
        if not twin or twin.void or twin.started < step.fresh_from:
            return None
        failed = twin.result and twin.result.status is not Status.OK
        if (failed and twin.started < self.message_began) or (step.ask and not twin.shared):
            return None
        twin.shared = True
        return twin

    def refuse_repeat(self, step: Step) -> None:
        first, result = self._not_again.get(step.fingerprint, (None, None))
        if first and result and first.started < self.message_began:
            doubt = f" {UNKNOWN_OUTCOME}" if result.outcome_unknown else ""
            raise blocked(
                f"this exact call was already made in this turn, and ended as {result.status}: "
                f"{result.text[:RECALLED_CHARACTERS]}{doubt}"
            )

    def _outlasts_write(self, step: Step, result: Result) -> bool:
        sibling = not step.tool.read_only and step.started > self.message_began
        return result.outcome_unknown or sibling
