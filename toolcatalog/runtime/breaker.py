"""Decides when one tool is disabled and restored. It does no I/O; the time is passed in.

- Only a call that was sent counts: `timeout` and `error` against the tool, `ok` and `refused` for.
- The tool trips at `min_failures` timeouts in the window that are over `timeout_percent` of its
  calls, as many failures that are over `failure_percent`, or as many failures in a row.
- While fewer than `min_users` users have met those failures, it trips for them alone.
- After its pause it takes one trial call at a time. Success restores it; failure doubles the pause.
- Each change of state clears the counts.
- With `manual` recovery there is no trial. With `alert_only` no call is ever turned away.
"""

from collections import deque
from collections.abc import Collection
from enum import Enum, auto

from msgspec import Struct

from toolcatalog.calls import Status, User
from toolcatalog.spec import Recovery, Thresholds

EVERYONE = 0
LONGEST_PAUSE_S = 600


class Pause(Struct, frozen=True):
    until: float
    length_s: float


class Ticket(Struct, frozen=True):
    """Leave for one call to run."""

    user: User
    issued: float
    #: The user id, or EVERYONE, whose pause this call is the trial for.
    trial: int | None = None


class Failure(Struct, frozen=True):
    at: float
    user: User
    timed_out: bool


class Move(Enum):
    TRIPPED = auto()
    PROLONGED = auto()
    RESTORED = auto()


class Change(Struct, frozen=True):
    move: Move
    #: Empty for everyone.
    users: tuple[User, ...]
    reason: str


class Breaker:
    def __init__(self) -> None:
        #: By user id, or under EVERYONE alone.
        self.pauses: dict[int, Pause] = {}
        self._trials: set[int] = set()
        self._restored_at = float("-inf")
        self._calls: deque[float] = deque()
        self._failures: deque[Failure] = deque()
        self._streak: list[Failure] = []

    def is_paused(self, user: User, rules: Thresholds, now: float) -> bool:
        pause = self.pauses.get(self._scope(user))
        if not pause or rules.recovery is Recovery.ALERT_ONLY:
            return False
        return rules.recovery is Recovery.MANUAL or now < pause.until

    def admit(self, user: User, rules: Thresholds, now: float) -> Ticket | None:
        if self.is_paused(user, rules, now):
            return None
        scope = self._scope(user)
        if scope not in self.pauses:
            return Ticket(user, now)
        if now >= self.pauses[scope].until and scope not in self._trials:
            self._trials.add(scope)
            return Ticket(user, now, scope)
        return Ticket(user, now) if rules.recovery is Recovery.ALERT_ONLY else None

    def report(
        self, ticket: Ticket, status: Status | None, rules: Thresholds, now: float
    ) -> Change | None:
        """Hands a ticket back. The status is None if the call says nothing about the tool."""
        if ticket.trial is not None:
            self._trials.discard(ticket.trial)
            if status and ticket.trial in self.pauses:
                return self._judge_trial(ticket, ticket.trial, status, rules, now)
            return None
        if (
            not status
            or ticket.issued < self._restored_at
            or self._scope(ticket.user) in self.pauses
        ):
            return None  # also a call that was already under way at the last change
        self._count(ticket.user, status, rules, now)
        return self._judge(rules, now) if _failed(status) else None

    def adopt(self, pauses: dict[int, Pause], now: float) -> None:
        """Takes over the stored state, which an operator may have changed."""
        if pauses.keys() != self.pauses.keys():
            self._restored_at = now
            self._clear()
        self.pauses = pauses

    def _scope(self, user: User) -> int:
        return EVERYONE if EVERYONE in self.pauses else user.id

    def _count(self, user: User, status: Status, rules: Thresholds, now: float) -> None:
        self._calls.append(now)
        if _failed(status):
            failure = Failure(now, user, status is Status.TIMEOUT)
            self._failures.append(failure)
            self._streak.append(failure)
        else:
            self._streak.clear()
        while self._calls[0] <= now - rules.window_s:
            self._calls.popleft()
        while self._failures and self._failures[0].at <= now - rules.window_s:
            self._failures.popleft()

    def _judge(self, rules: Thresholds, now: float) -> Change | None:
        calls = len(self._calls)
        timeouts = [failure for failure in self._failures if failure.timed_out]
        for noun, failures, percent in (
            ("timed out", timeouts, rules.timeout_percent),
            ("failed", self._failures, rules.failure_percent),
        ):
            if len(failures) >= rules.min_failures and len(failures) * 100 > percent * calls:
                reason = f"{len(failures)} of {calls} calls {noun} in {rules.window_s} s"
                return self._trip(failures, reason, rules, now)
        if len(self._streak) >= rules.min_failures:
            return self._trip(
                self._streak, f"{len(self._streak)} calls failed in a row", rules, now
            )
        return None

    def _trip(
        self, failures: Collection[Failure], reason: str, rules: Thresholds, now: float
    ) -> Change:
        users = {failure.user.id: failure.user for failure in failures}
        already = {user_id for user_id, pause in self.pauses.items() if now < pause.until}
        pause = Pause(now + rules.pause_s, rules.pause_s)
        self._clear()
        if len(users.keys() | already) >= rules.min_users:
            self.pauses = {EVERYONE: pause}
            return Change(Move.TRIPPED, (), reason)
        self.pauses |= dict.fromkeys(users, pause)
        return Change(Move.TRIPPED, tuple(users.values()), reason)

    def _judge_trial(
        self, ticket: Ticket, scope: int, status: Status, rules: Thresholds, now: float
    ) -> Change:
        users = () if scope == EVERYONE else (ticket.user,)
        reason = f"the trial call ended as {status}"
        if _failed(status):
            length = min(self.pauses[scope].length_s * 2, max(LONGEST_PAUSE_S, rules.pause_s))
            self.pauses[scope] = Pause(now + length, length)
            return Change(Move.PROLONGED, users, reason)
        del self.pauses[scope]
        self._restored_at = now
        self._clear()
        return Change(Move.RESTORED, users, reason)

    def _clear(self) -> None:
        self._calls.clear()
        self._failures.clear()
        self._streak = []


def _failed(status: Status) -> bool:
    return status in (Status.TIMEOUT, Status.ERROR)
