"""A conversation while a worker has it open: its sockets, its running turn and its history."""

from collections.abc import Callable, Sequence
from itertools import groupby

from chat.events import Event, Ready, Text, TurnEnd, TurnStart
from chat.llm.history import Message, repair
from chat.llm.request import messages_json

Watcher = Callable[[Event], None]


class Room:
    def __init__(self, conversation: str) -> None:
        self.conversation = conversation
        #: The ended turns, each repaired and serialised, up to the exchange `seen`.
        self.history: list[bytes] = []
        self.seen = 0
        self._watchers: set[Watcher] = set()
        self._running: TurnStart | None = None
        self._so_far: list[Event] = []

    def join(self, watcher: Watcher) -> None:
        """The watcher is told all of a running turn so far, and then the rest as it happens."""
        watcher(Ready(self.conversation, self._running))
        for is_text, events in groupby(self._so_far, lambda event: isinstance(event, Text)):
            if is_text:
                watcher(Text("".join(event.delta for event in events if isinstance(event, Text))))
            else:
                for event in events:
                    watcher(event)
        self._watchers.add(watcher)

    def leave(self, watcher: Watcher) -> None:
        self._watchers.discard(watcher)

    def begin(self, start: TurnStart, sender: Watcher) -> None:
        self._running, self._so_far = start, []
        for watcher in self._watchers - {sender}:
            watcher(start)

    def emit(self, event: Event) -> None:
        if isinstance(event, TurnEnd):
            self._running, self._so_far = None, []
        else:
            self._so_far.append(event)
        for watcher in self._watchers:
            watcher(event)

    def remember(self, exchange: int, messages: Sequence[Message]) -> None:
        if exchange > self.seen:
            self.history.append(messages_json(repair(messages, closed=True)))
            self.seen = exchange
