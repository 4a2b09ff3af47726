"""A tool that is one HTTP request."""

import codecs
import re

import aiohttp
import msgspec
from aiohttp import ClientResponse

from toolcatalog.calls import Json, Result, Status
from toolcatalog.faults import blaming
from toolcatalog.functions import Invocation
from toolcatalog.kinds.base import QUOTED_CHARACTERS, Clients, Kind, describe
from toolcatalog.kinds.resending import Guard, NotResent
from toolcatalog.kinds.urls import UrlTemplate
from toolcatalog.origins import Secret

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")
WITHOUT_BODY = ("GET", "DELETE")
#: Statuses under 500 that speak of the service or of our credential, not of this request.
SERVICE_FAULTS = (401, 408, 429)
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
SECRET_NAME = re.compile(
    r"key|sig|(.*[-_])?(auth|authorization|cookie|token|secret|password|signature)"
    r"|.*(api|access|app|auth|functions|secret|subscription)[-_]?key",
    re.IGNORECASE,
)
OUR_HEADERS = ("content-length", "transfer-encoding", "traceparent", "idempotency-key")


class Http(Kind):
    keys = ("method", "url", "headers")

    def __init__(self, config: Json, schema: Json, secret: Secret | None) -> None:
        self.schema = schema
        self._secret = secret
        with blaming("config", "method: "):
            self._method = str(config.get("method", "GET")).strip().upper()
            if self._method not in METHODS:
                raise ValueError(f"must be one of {', '.join(METHODS)}.")
        with blaming("config", "url: "):
            self._url = UrlTemplate(str(config.get("url", "")).strip(), schema["properties"])
            for name in self._url.query_names - self._url.names:
                _refuse_secret(name)
        with blaming("config", "headers: "):
            self._headers = _checked_headers(config.get("headers") or {})
        with blaming("credential"):
            if secret:
                secret.check_origin(self._url.origin)
        self._headers |= {secret.header: secret.value} if secret and secret.header else {}
        self._query = {secret.parameter: secret.value} if secret and secret.parameter else {}

    async def run(self, invocation: Invocation, clients: Clients) -> Result:
        arguments = invocation.call.arguments
        rest = {name: value for name, value in arguments.items() if name not in self._url.names}
        has_body = self._method not in WITHOUT_BODY
        try:
            url = self._url.fill(arguments, self._query if has_body else rest | self._query)
        except ValueError as error:
            return Result(Status.INVALID, str(error))
        guard = Guard(invocation.is_write)
        try:
            async with clients.http.request(
                self._method,
                url,
                headers=self._headers_for(invocation, has_body),
                data=msgspec.json.encode(rest) if has_body else None,
                middlewares=(guard,),
            ) as response:
                result = self._judge(response, await _read(response, clients.reply_bytes), clients)
        except aiohttp.ClientConnectorError as error:
            result = Result(Status.ERROR, error=describe(error))
        except (aiohttp.ClientError, NotResent) as error:
            result = Result(Status.ERROR, error=self._mask(describe(error)), outcome_unknown=True)
        if guard.carried_out and result.status is not Status.OK:
            return Result(Status.ERROR, error=result.error or result.text, outcome_unknown=True)
        return result

    def _headers_for(self, invocation: Invocation, has_body: bool) -> dict[str, str]:
        span = invocation.call.id[-16:]
        headers = {"traceparent": f"00-{invocation.context.trace_id}-{span}-01"}
        if has_body:
            headers["content-type"] = "application/json"
        if invocation.is_write:
            headers["Idempotency-Key"] = invocation.idempotency_key
        return headers | self._headers

    def _judge(self, response: ClientResponse, body: bytearray, clients: Clients) -> Result:
        cut = len(body) > clients.reply_bytes
        text = body[: clients.reply_bytes].decode(_charset(response), "replace")
        text, status = self._mask(text.removeprefix("\ufeff")), response.status
        if status < 300:
            return Result(Status.OK, text, cut=cut)
        said = f"The service answered {status}: {text[:QUOTED_CHARACTERS] or response.reason}"
        if 400 <= status < 500 and status not in SERVICE_FAULTS:
            return Result(Status.REFUSED, said)
        return Result(Status.ERROR, error=said, outcome_unknown=status not in SERVICE_FAULTS)

    def _mask(self, text: str) -> str:
        return self._secret.mask(text) if self._secret else text


async def _read(response: ClientResponse, most: int) -> bytearray:
    body = bytearray()
    while len(body) <= most and (chunk := await response.content.readany()):
        body += chunk
    return body


def _charset(response: ClientResponse) -> str:
    try:
        return codecs.lookup(response.charset or "utf-8").name
    except LookupError:  # a write that went through must not be reported as failed over a label
        return "utf-8"


def _checked_headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, dict):
        raise ValueError("must map each header's name to its value.")
    checked = {str(name).strip().lower(): str(value).strip() for name, value in headers.items()}
    for name, value in checked.items():
        if not HEADER_NAME.fullmatch(name) or not value.isprintable():
            raise ValueError(f"{name!r} must be a plain name with a value of one line.")
        if re.search(r"\{\w+\}", value):
            raise ValueError(f"{name} is sent as it stands: a {{name}} in it is not filled in.")
        if name in OUR_HEADERS:
            raise ValueError(f"{name} is set by the server.")
        _refuse_secret(name)
    return checked


def _refuse_secret(name: str) -> None:
    if SECRET_NAME.fullmatch(name):
        raise ValueError(f"{name} would keep a secret in plain text. Put it in a credential.")
