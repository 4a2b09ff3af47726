"""Routes pages to Django and sockets to the chat consumer."""

from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from channels.security.websocket import WebsocketDenier
from django.core.handlers.asgi import ASGIHandler
from django.urls import re_path

from chat.consumer import ChatConsumer
from chat.worker import Worker


def application(worker: Worker) -> ProtocolTypeRouter:
    chat: Any = ChatConsumer.as_asgi(worker=worker)
    deny: Any = WebsocketDenier.as_asgi()
    sockets: Any = [re_path(r"^ws/chat/(?P<slug>[\w-]+)/?$", chat), re_path("", deny)]
    return ProtocolTypeRouter({"http": ASGIHandler(), "websocket": URLRouter(sockets)})
