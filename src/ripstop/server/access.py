"""Decides who a request comes from, and whether they may go on."""

import base64
import hmac
import re
from collections.abc import Mapping
from functools import lru_cache

from ripstop.errors import Forbidden, Unauthorized
from ripstop.protocol.roles import Grant, Role
from ripstop.server.sessions import Sessions
from ripstop.store.tokens import Tokens, digest_of
from ripstop.system.hosts import is_loopback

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


@lru_cache(64)
def names_loopback(host_header: str) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host_header))


class Access:
    def __init__(self, admin_token: str | None, tokens: Tokens | None = None, store_secret: bytes = b"") -> None:
        """With no tokens at all, only plainly local senders are let in."""
        self._admin_digest, self._tokens = digest_of(admin_token.encode()) if admin_token else "none", tokens
        self.sessions = Sessions(digest_of(store_secret)[:8])

    def admit(self, allowed: frozenset[Role], headers: Mapping[str, str], local: bool = False) -> Grant:
        """`local` says that the listener is on loopback and that the request was addressed to it as such."""
        if "anyone" in allowed:
            return Grant("anyone")
        trusting = local and "local" in allowed and not (self._tokens and self._tokens.keyring.senders_need_one)
        if trusting and not any(name in headers for name in NOT_PLAINLY_LOCAL):
            return Grant("local")
        if "authorization" in headers:
            grant = self.grant_of(digest_of(_token_in(headers["authorization"])))
        else:
            grant = self.grant_of(self.sessions.find(self.sessions.secret_in(headers)))._replace(role="read")
        if grant.role not in allowed:
            raise Forbidden(f"this call is not for the role {grant.role!r}")
        return grant

    def grant_of(self, digest: str) -> Grant:
        """Only digests are compared, so the time that it takes says nothing of a token."""
        if hmac.compare_digest(digest, self._admin_digest):
            return Grant("admin", None, digest)
        if token := self._tokens and self._tokens.keyring.tokens.get(digest):
            return Grant(token.role, token.node, digest)
        raise Unauthorized("this needs a valid token, as `Authorization: Bearer TOKEN`")


def _token_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.encode(errors="replace").strip().partition(b" ")
    if scheme.lower() == b"bearer":
        return credentials.strip()
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == b"basic" else b""
    except ValueError:
        return b""
