"""Decides whether a request may go on."""

import base64
import hmac
import re
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from ripstop.errors import Unauthorized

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
    def __init__(self, admin_token: str | None) -> None:
        """Without a token, only plainly local senders are let in."""
        self._admin_token = admin_token and admin_token.encode()

    def check(self, headers: Mapping[str, str]) -> None:
        if not self._admin_token or not hmac.compare_digest(
            _token_in(headers.get("authorization", "")), self._admin_token
        ):
            raise Unauthorized("this needs a valid token, as `Authorization: Bearer TOKEN`")

    def check_sender(self, headers: Mapping[str, str], local: bool) -> None:
        """`local` says that the listener is on loopback and that the request was addressed to it as such."""
        if not local or any(name in headers for name in NOT_PLAINLY_LOCAL):
            self.check(headers)


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.encode(errors="replace").strip().partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
