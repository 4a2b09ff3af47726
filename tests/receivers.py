"""A webhook and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from benchmarks.harness import free_port


class Listening(BaseHTTPRequestHandler):
    def do_POST(self):
        hook, body = self.server, self.rfile.read(int(self.headers.get("Content-Length") or 0))
        hook.attempts += 1
        hook.open.wait()
        if (status := hook.status) == 200:
            hook.bodies.append(json.loads(body))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(f"nothing at {self.path}".encode())

    def log_message(self, *_):
        pass


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Listening)
        self.url = f"http://127.0.0.1:{self.server_port}/services/T0/secret-of-the-hook"
        self.status, self.attempts, self.bodies = 200, 0, []
        #: Cleared, it accepts requests and answers none.
        self.open = threading.Event()
        self.open.set()

    @property
    def titles(self):
        return [body["text"].split("\n")[0] for body in self.bodies]


@contextmanager
def webhook():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hook
        finally:
            hook.open.set()
            hook.shutdown()


class Mailbox(list):
    async def handle_DATA(self, server, session, envelope):
        self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"


@contextmanager
def mail_server(port=None):
    controller = Controller(box := Mailbox(), "127.0.0.1", port or free_port(), ready_timeout=30)
    controller.start()
    box.url = f"smtp://127.0.0.1:{controller.port}"
    try:
        yield box
    finally:
        controller.stop()
