"""Web origins, and the secret that may be sent to exactly one of them."""

import urllib.request

from msgspec import Struct
from yarl import URL

#: A shorter secret is too likely to be an ordinary word of the reply.
SHORTEST_MASKED = 8
MASK = "[secret]"
LOOPBACK = ("localhost", "127.0.0.1", "::1")


def origin_of(url: str) -> str:
    """The scheme, host and port of a URL, in one spelling. Raises ValueError."""
    parsed = URL(url.strip())
    if parsed.scheme not in ("http", "https") or not parsed.host or " " in parsed.host:
        raise ValueError("must start with http:// or https:// and a host name.")
    if parsed.user is not None or parsed.password is not None:
        raise ValueError("must not hold a user name or password. Put them in a credential.")
    return str(parsed.origin())


def proxy_for(address: str) -> str | None:
    """The proxy that the environment names for a URL."""
    url = URL(address)
    direct = url.host in LOOPBACK or urllib.request.proxy_bypass(url.host or "")
    return None if direct else urllib.request.getproxies().get(url.scheme)


class Secret(Struct, frozen=True):
    """A decrypted credential, ready to send."""

    name: str
    origin: str
    header: str
    value: str
    #: The spellings in which a service might echo it.
    plain: tuple[str, ...]
    #: The query parameter that carries it, if no header does.
    parameter: str = ""

    @classmethod
    def bearer(cls, name: str, origin: str, token: str) -> "Secret":
        return cls(name, origin, "authorization", f"Bearer {token}", (token,))

    def __repr__(self) -> str:
        return f"<Secret {self.name}>"

    def check_origin(self, url: str) -> None:
        if (origin := origin_of(url)) != self.origin:
            raise ValueError(f"{self.name} was entered for {self.origin}, not for {origin}.")

    def mask(self, text: str) -> str:
        for spelling in self.plain:
            if len(spelling) >= SHORTEST_MASKED:
                text = text.replace(spelling, MASK)
        return text
