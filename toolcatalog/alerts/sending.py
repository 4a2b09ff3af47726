"""Sends one alert to one receiver, as an email or to a webhook. It blocks while it does."""

import html
import re

import httpx2
from django.conf import settings
from django.core.mail import send_mail
from django.utils import timezone

from toolcatalog.kinds.base import describe
from toolcatalog.models import Alert, Receiver
from toolcatalog.origins import MASK, SHORTEST_MASKED, proxy_for

TIMEOUT_S = 10
QUOTED_CHARACTERS = 200


class NotSent(Exception):
    pass


def send(alert: Alert, receiver: Receiver, origin: str) -> str:
    """Says why the alert did not arrive, or nothing if it did."""
    body = f"{alert.text}\n{alert.at:%Y-%m-%d %H:%M:%S} UTC\n{origin}{alert.path}"
    try:
        if receiver.kind == Receiver.Kind.EMAIL:
            _mail(receiver.email, alert.title, body)
        else:
            _post(receiver.url(), f"{alert.title}\n{body}", alert.pk)
    except NotSent as refusal:
        return str(refusal)
    except (OSError, ValueError, httpx2.HTTPError, httpx2.InvalidURL) as error:
        server = "mail server" if receiver.kind == Receiver.Kind.EMAIL else "webhook"
        return f"The {server} did not take it: {describe(error)}"
    return ""


def note_attempt(receiver: Receiver, problem: str) -> None:
    Receiver.objects.filter(pk=receiver.pk).update(problem=problem, tried_at=timezone.now())


def _mail(address: str, title: str, body: str) -> None:
    if not settings.EMAIL_HOST:
        raise NotSent("No mail server is set. Name one in TOOLCATALOG_EMAIL_URL.")
    send_mail(f"[toolcatalog] {title}", body, None, [address])


def _post(url: str, text: str, alert_id: int) -> None:
    with httpx2.stream(
        "POST",
        url,
        # Slack reads &, < and > as markup, and some hooks refuse any key beside "text".
        json={"text": html.escape(text, quote=False)},
        headers={"Idempotency-Key": f"alert-{alert_id}"},
        timeout=TIMEOUT_S,
        proxy=proxy_for(url),
        trust_env=False,
    ) as response:
        if not response.is_success:
            said = next(response.iter_bytes(), b"").decode(errors="replace")
            for part in re.findall(
                rf"[^/?&=]{{{SHORTEST_MASKED},}}", response.url.raw_path.decode()
            ):
                said = said.replace(part, MASK)
            raise NotSent(
                f"The webhook answered {response.status_code}: {said[:QUOTED_CHARACTERS]}"
            )
