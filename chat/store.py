"""The statements that keep a conversation."""

from collections.abc import Sequence

import msgspec
from django.db.backends.utils import CursorWrapper

from chat.events import Refused
from chat.llm.history import Message
from chat.models import Conversation, Exchange
from toolcatalog import database
from toolcatalog.audit import records
from toolcatalog.calls import Context, new_id
from toolcatalog.models import Turn

MESSAGES = msgspec.json.Decoder(list[Message])

INSERT_EXCHANGE = (
    "INSERT INTO chat_exchange (conversation_id, messages) VALUES (%s, %s) RETURNING id"
)
LATER_EXCHANGES = (
    "SELECT id, messages FROM chat_exchange WHERE conversation_id = %s AND id > %s ORDER BY id"
)


class Begun(msgspec.Struct, frozen=True):
    exchange: int
    #: The id and the messages of each earlier exchange that the worker did not have yet.
    unseen: list[tuple[int, str]]


def create_conversation(user_id: int, assistant_id: int, cursor: CursorWrapper) -> str:
    row = {"id": new_id(), "user_id": user_id, "assistant_id": assistant_id}
    database.insert(cursor, Conversation, row)
    return str(row["id"])


def owns(user_id: int, assistant_id: int, conversation: str) -> bool:
    return Conversation.objects.filter(
        pk=conversation, user=user_id, assistant=assistant_id
    ).exists()


def begin_turn(
    context: Context, opening: records.Opening, seen: int, cursor: CursorWrapper
) -> Begun | Refused:
    if not records.open_turn(context, opening, cursor):
        same = Turn.objects.filter(conversation=context.conversation, message_id=opening.message_id)
        if same.exists():
            return Refused("duplicate", "A message with this id has already had its turn.")
        return Refused("busy", "The last message is still being answered. Wait, or stop it.")
    cursor.execute(LATER_EXCHANGES, [context.conversation, seen])
    unseen = cursor.fetchall()
    question = _json([Message("user", opening.question)])
    cursor.execute(INSERT_EXCHANGE, [context.conversation, question])
    return Begun(cursor.fetchone()[0], unseen)


def save_messages(exchange: int, messages: Sequence[Message], cursor: CursorWrapper) -> None:
    database.update(cursor, Exchange, exchange, {"messages": _json(messages)})


def _json(messages: Sequence[Message]) -> str:
    return msgspec.json.encode(messages).decode()
