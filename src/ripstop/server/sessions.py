"""The console's sessions, which may only read, and the single-use codes that start one. A restart ends them all."""

import re
import secrets
import time
from collections.abc import Mapping

from ripstop.limits import SESSION_S, SESSIONS_MAX, SIGN_IN_CODE_S
from ripstop.store.tokens import digest_of

# A page on another port of this host is the same site, and so gets the cookie sent. It cannot add a header.
PROOF_OF_ORIGIN = "ripstop-console"


class Passes:
    """Secrets that expire, each standing for the digest of a token. An unknown one stands for none, which is empty."""

    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._issued: dict[str, tuple[str, float]] = {}

    def issue(self, token_digest: str) -> str:
        if len(self._issued) == SESSIONS_MAX:
            del self._issued[next(iter(self._issued))]
        secret = secrets.token_urlsafe(24)
        self._issued[digest_of(secret.encode())] = token_digest, time.time() + self._lifetime_s
        return secret

    def find(self, secret: str) -> str:
        token_digest, expiry = self._issued.get(digest_of(secret.encode()), ("", 0))
        return token_digest if time.time() < expiry else ""

    def spend(self, secret: str) -> str:
        token_digest = self.find(secret)
        self._issued.pop(digest_of(secret.encode()), None)
        return token_digest


class Sessions(Passes):
    def __init__(self, store_name: str) -> None:
        super().__init__(SESSION_S)
        self.codes = Passes(SIGN_IN_CODE_S)
        self.cookie = f"ripstop-{store_name}"  # the ports of a host share their cookies

    def secret_in(self, headers: Mapping[str, str]) -> str:
        found = PROOF_OF_ORIGIN in headers and re.search(rf"{self.cookie}=([\w-]+)", headers.get("cookie", ""))
        return found[1] if found else ""
