"""Limits how many turns one user starts in a minute."""

import math
from collections import deque

WINDOW_S = 60


class TurnRate:
    def __init__(self, per_minute: int) -> None:
        """0 means no limit."""
        self._per_minute = per_minute
        self._starts: dict[int, deque[float]] = {}

    def wait_s(self, user_id: int, now: float) -> int:
        """How long the user must wait. If not at all, this counts as a start."""
        if not self._per_minute:
            return 0
        starts = self._starts.setdefault(user_id, deque())
        while starts and starts[0] + WINDOW_S <= now:
            starts.popleft()
        if len(starts) >= self._per_minute:
            return math.ceil(starts[0] + WINDOW_S - now)
        starts.append(now)
        return 0

    def refund(self, user_id: int) -> None:
        """The last message started no turn after all."""
        if starts := self._starts.get(user_id):
            starts.pop()

    def forget_idle(self, now: float) -> None:
        self._starts = {user: s for user, s in self._starts.items() if s and s[-1] + WINDOW_S > now}
