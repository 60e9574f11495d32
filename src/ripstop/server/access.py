"""Decides who a request comes from, and whether they may go on."""

import base64
import hashlib
import hmac
import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from ripstop.errors import Forbidden, Unauthorized
from ripstop.roles import Role
from ripstop.server.sessions import Sessions

# With any of these, the sender is a web page, or is behind a proxy.
NOT_PLAINLY_LOCAL = (
    "origin",
    "forwarded",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
    "via",
)


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


@lru_cache(64)
def names_loopback(host_header: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host_header))


class Access:
    def __init__(self, admin_token: str | None, store_secret: bytes = b"") -> None:
        """Without a token, only plainly local senders are let in."""
        self._admin_token = admin_token and admin_token.encode()
        self.sessions = Sessions(hashlib.sha256(store_secret).hexdigest()[:8])

    def admit(self, allowed: frozenset[Role], headers: Mapping[str, str], local: bool = False) -> None:
        """`local` says that the listener is on loopback and that the request was addressed to it as such."""
        if "anyone" in allowed:
            return
        if "local" in allowed and local and not any(name in headers for name in NOT_PLAINLY_LOCAL):
            return
        signed_in = "authorization" not in headers and self.sessions.is_open(headers)
        role = "read" if signed_in else self.role_of(_token_in(headers.get("authorization", "")))
        if role not in allowed:
            raise Forbidden(f"a {role} token or session may not do this")

    def role_of(self, token: bytes) -> Role:
        if not self._admin_token or not hmac.compare_digest(token, self._admin_token):
            raise Unauthorized("this needs a valid token, as `Authorization: Bearer TOKEN`")
        return "admin"


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.encode(errors="replace").strip().partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
