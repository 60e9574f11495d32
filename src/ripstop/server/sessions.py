"""The console's sessions, which may only read, and the single-use codes that start one. A restart ends them all."""

import hashlib
import re
import secrets
import time
from collections.abc import Mapping

from ripstop.limits import SESSION_S, SESSIONS_MAX, SIGN_IN_CODE_S

# A page on another port of this host is the same site, and so gets the cookie sent. It cannot add a header.
PROOF_OF_ORIGIN = "ripstop-console"


class Passes:
    """Secrets that expire. They are kept hashed, so the time that a lookup takes says nothing of them."""

    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._expiries: dict[bytes, float] = {}

    def issue(self) -> str:
        if len(self._expiries) == SESSIONS_MAX:
            del self._expiries[next(iter(self._expiries))]
        secret = secrets.token_urlsafe(24)
        self._expiries[_digest(secret)] = time.time() + self._lifetime_s
        return secret

    def holds(self, secret: str) -> bool:
        return time.time() < self._expiries.get(_digest(secret), 0)

    def spend(self, secret: str) -> bool:
        return time.time() < self._expiries.pop(_digest(secret), 0)


class Sessions(Passes):
    def __init__(self, store_name: str) -> None:
        super().__init__(SESSION_S)
        self.codes = Passes(SIGN_IN_CODE_S)
        self.cookie = f"ripstop-{store_name}"  # the ports of a host share their cookies

    def secret_in(self, headers: Mapping[str, str]) -> str:
        found = PROOF_OF_ORIGIN in headers and re.search(rf"{self.cookie}=([\w-]+)", headers.get("cookie", ""))
        return found[1] if found else ""

    def is_open(self, headers: Mapping[str, str]) -> bool:
        return self.holds(self.secret_in(headers))


def _digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode()).digest()
