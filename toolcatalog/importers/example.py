"""Drafts an HTTP tool from one example of its request.

- An id in the path, each value in the query and each key of the body becomes a parameter.
- A secret never reaches the draft. One becomes its credential, and a note names any other.
"""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from msgspec import Struct

from toolcatalog.calls import Json, as_text, as_value
from toolcatalog.importers.curl import Request
from toolcatalog.kinds.http import METHODS, OUR_HEADERS, SECRET_NAME, WITHOUT_BODY
from toolcatalog.origins import origin_of

#: What a browser or curl adds by itself.
NOISE = re.compile(
    r"sec-.*|accept-encoding|cache-control|connection|content-type|dnt|host|if-.*|origin|pragma"
    r"|priority|referer|te|tracestate|upgrade-insecure-requests|user-agent"
)
#: In a header's name, these are taken for a secret too.
SECRET_WORD = re.compile("key|token|secret|auth|session|pass|credential|jwt|sign")
#: Named like a secret, but only a place in a list.
CURSOR = re.compile(r"(page|next|continuation|sync).*token", re.IGNORECASE)
#: {id}, {{id}}, <id>, :id, $ID and ${ID}.
PLACEHOLDER = re.compile(r"\$?\{\{?([\w-]+)\}?\}|<([\w -]+)>|:(\w+)|\$([A-Z][A-Z0-9_]*)")
#: A number, or letters and then a number, such as 1042 or ORD-1042; but not v2.
ID = re.compile(r"\d+|[A-Za-z]*[-_]?\d{3,}|[0-9a-fA-F]{8}-[0-9a-fA-F-]{27}")
#: Long, unbroken and with a digit: it may be a key, so it is never repeated.
OPAQUE = re.compile(r"(?=.*\d)[\w.:=+/~%-]{20,}")
LONGEST_EXAMPLE = 40
DEEPEST = 16
VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "update", "DELETE": "delete"}
JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


class Found(Struct, frozen=True):
    """A secret, and the fields of a credential that would send it."""

    place: str
    secret: str
    fields: dict[str, str]


class Draft:
    def __init__(self, request: Request) -> None:
        """Raises ValueError, in words for an operator."""
        if request.method not in METHODS:
            raise ValueError(f"The method must be one of {', '.join(METHODS)}.")
        self.notes: list[str] = []
        self._found: list[Found] = []
        self._properties: Json = {}
        parts = urlsplit(request.url)
        user, _, host = parts.netloc.rpartition("@")
        try:
            if not parts.scheme or {"$", "{", "<"} & set(host):
                raise ValueError("must have the real host name, not a variable.")
            self.origin = origin_of(f"{parts.scheme}://{host}")
        except ValueError as error:
            raise ValueError(f"The URL {error}") from None
        self._basic("The user name and password", request.user or unquote(user))
        headers = self._headers(request.headers)
        path, noun = self._path(parts.path)
        query = self._query(parts.query, in_url=request.method not in WITHOUT_BODY)
        self._body(request)
        self.secret = self._choose_secret()
        if request.insecure:
            self.notes.append("-k was left out: a tool always checks the certificate.")
        url = f"{self.origin}{path}{query}"
        self.definition = {
            "name": f"{VERBS[request.method]}_{noun}".strip("_")[:64],
            "config": {"method": request.method, "url": url, "headers": headers},
            "parameters": {"properties": self._properties, "required": list(self._properties)},
            "read_only": request.method == "GET",
        }

    def _headers(self, given: list[tuple[str, str]]) -> dict[str, str]:
        kept = {}
        for name, value in given:
            lower, (scheme, _, rest) = name.lower(), value.partition(" ")
            place = f"The header {name}"
            if NOISE.fullmatch(lower) or lower in OUR_HEADERS or value == "*/*":
                continue
            if lower == "authorization" and scheme.lower() == "bearer":
                self._found.insert(0, Found(place, rest.strip(), {"kind": "bearer"}))
            elif (
                lower == "authorization" and scheme.lower() == "basic" and (pair := _decoded(rest))
            ):
                self._basic(place, pair)
            elif SECRET_NAME.fullmatch(name) or SECRET_WORD.search(lower) or _is_opaque(value):
                self._found.append(Found(place, value, {"kind": "header", "header": name}))
            else:
                kept[name] = value
        return kept

    def _basic(self, place: str, pair: str) -> None:
        username, _, password = pair.partition(":")
        if username and password and not _is_opaque(username):
            self._found.insert(0, Found(place, password, {"kind": "basic", "username": username}))
        elif pair:  # the key stands where the name would, and a name is not kept secret
            value = f"Basic {b64encode(f'{username}:{password}'.encode()).decode()}"
            value = username if PLACEHOLDER.fullmatch(username) else value
            self._found.insert(
                0, Found(place, value, {"kind": "header", "header": "Authorization"})
            )

    def _path(self, path: str) -> tuple[str, str]:
        """The path with its ids as parameters, and a word for what it leads to."""
        segments, noun = [], ""
        for segment in path.split("/"):
            named = PLACEHOLDER.fullmatch(segment)
            if named or ID.fullmatch(segment) or _is_opaque(segment):
                noun = _singular(noun)
                name = _word(named[named.lastindex or 0]) if named else f"{noun}_id".lstrip("_")
                while not named and name in self._properties:
                    name += "2"
                self._properties[name] = _described("" if named else segment)
                segment = f"{{{name}}}"
            else:
                noun = _word(segment.removesuffix(".json")) or noun
            segments.append(segment)
        return "/".join(segments), noun

    def _query(self, query: str, in_url: bool) -> str:
        """Where a body is sent, a query's parameters must be written into the URL."""
        values: dict[str, list[str]] = {}
        for name, value in parse_qsl(query, keep_blank_values=True):
            if _is_secret(name):
                fields = {"kind": "query", "parameter": name}
                self._found.append(Found(f"{name} in the query", value, fields))
            else:
                values.setdefault(name, []).append(value)
        for name, listed in values.items():
            self._properties[name] = _described(listed[0] if in_url or not listed[1:] else listed)
        pairs = "&".join(f"{quote(name)}={{{name}}}" for name in values if in_url)
        return f"?{pairs}" if pairs else ""

    def _body(self, request: Request) -> None:
        if not request.body:
            return
        if not isinstance(body := as_value(request.body), dict):
            if not re.match(r"[\w.%\[\]-]+=", request.body):
                raise ValueError('The body must be one JSON object, such as {"order_id": "1042"}.')
            body = dict(parse_qsl(request.body, keep_blank_values=True))
            self.notes.append("The command sends a form, but a tool sends JSON. Try it first.")
        if request.method in WITHOUT_BODY:
            self.notes.append(f"A {request.method} tool has no body, so these go in the query.")
        self._properties |= self._schemas(body, 0)

    def _schemas(self, body: Json, depth: int) -> Json:
        if depth > DEEPEST:
            raise ValueError(f"The body nests more than {DEEPEST} deep.")
        for name in filter(_is_secret, body):
            self.notes.append(f"{name} was left out: a tool cannot send a secret in its body.")
        return {k: self._schema(v, depth) for k, v in body.items() if not _is_secret(k)}

    def _schema(self, value: Any, depth: int) -> Json:
        if isinstance(value, dict):
            return {"type": "object", "properties": self._schemas(value, depth + 1)}
        if isinstance(value, list):
            item = self._schemas({"item": value[0] if value else ""}, depth + 1)["item"]
            return {"type": "array", "items": item}
        return _described(value)

    def _choose_secret(self) -> Found | None:
        # A browser sends its cookies along with whatever really signs the request in.
        found = sorted(
            self._found, key=lambda each: each.fields.get("header", "").lower() == "cookie"
        )
        for other in found[1:]:
            self.notes.append(f"{other.place} was left out. It looks secret, and a tool has one.")
        if found and (not found[0].secret or PLACEHOLDER.fullmatch(found[0].secret.split()[-1])):
            self.notes.append(f"{found[0].place} only stands for a secret. Add it as a credential.")
            return None
        return found[0] if found else None


def _described(value: Any) -> Json:
    if isinstance(value, list):
        return {"type": "array", "items": {"type": "string"}}
    about = {"type": JSON_TYPES.get(type(value), "string")}
    text = "" if value is None or isinstance(value, bool) else as_text(value)
    if 0 < len(text) <= LONGEST_EXAMPLE and not (_is_opaque(text) or PLACEHOLDER.fullmatch(text)):
        about["description"] = f"Such as {text}."
    return about


def _is_secret(name: str) -> bool:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)  # accessToken
    return bool(SECRET_NAME.fullmatch(spaced)) and not CURSOR.fullmatch(name)


def _is_opaque(text: str) -> bool:
    """Words joined by dashes or slashes are not, even with a digit among them."""
    pieces = re.split(r"[-_/.]", text)
    mixed = any(len(p) > 7 and not p.isalpha() for p in pieces)
    return bool(OPAQUE.fullmatch(text)) and mixed


def _decoded(pair: str) -> str:
    with suppress(ValueError):
        return text if ":" in (text := b64decode(pair, validate=True).decode()) else ""
    return ""


def _word(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def _singular(noun: str) -> str:
    return re.sub(r"(?<![su])s$", "", re.sub("ies$", "y", noun))
