"""The tokens that an admin has made. Only their hashes are kept."""

import hashlib
import secrets
import threading
import time
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, Struct, field

from ripstop.common.documents import Document, dump, load
from ripstop.common.units import format_time
from ripstop.errors import BadInput, Conflict, Damaged, NotFound
from ripstop.protocol.roles import TokenRole
from ripstop.system.disk import Disk

TOKENS = "tokens.json"
Name = Annotated[str, Meta(min_length=1, max_length=256)]


class TokenName(Struct, forbid_unknown_fields=True):
    name: Name


class NewToken(TokenName, forbid_unknown_fields=True):
    role: TokenRole
    node: Name | None = None  # of an agent, if not the token's name


class Token(Struct, frozen=True):
    name: str
    role: TokenRole
    node: str | None
    created: str


class Keyring(Document):
    FORMAT: ClassVar[int] = 1

    tokens: dict[str, Token] = field(default_factory=dict)  # by digest
    senders_need_one: bool = False  # it stays so when the last sender's token is revoked


class MadeToken(Struct):
    token: str
    closes_local_ingest: bool


def digest_of(token: bytes) -> str:
    """Return what is kept of a token. Tokens are long and random, so a slow hash would add nothing."""
    return hashlib.sha256(token).hexdigest()


class Tokens:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self._disk = disk
        self._path = folder / TOKENS
        self._lock = threading.Lock()
        try:
            self.keyring = load(disk.read(self._path), Keyring, TOKENS)
        except FileNotFoundError:
            self.keyring = Keyring()
        except Damaged as error:
            raise Damaged(f"{error}; put {self._path} back from a backup, or delete it and make new tokens") from None

    def create(self, request: NewToken) -> MadeToken:
        if request.node and request.role != "agent":
            raise BadInput("only an agent's token is bound to a node")
        node = (request.node or request.name) if request.role == "agent" else None
        secret = f"rs_{secrets.token_urlsafe(32)}"
        token = Token(request.name, request.role, node, format_time(time.time_ns()))
        with self._lock:
            before = self.keyring
            if any(other.name == token.name for other in before.tokens.values()):
                raise Conflict(f"there is already a token called {token.name!r}")
            closed = before.senders_need_one or token.role in ("write", "agent")
            self._store(Keyring(before.tokens | {digest_of(secret.encode()): token}, closed))
        return MadeToken(secret, closed and not before.senders_need_one)

    def revoke(self, request: TokenName) -> dict[str, str]:
        with self._lock:
            kept = {digest: token for digest, token in self.keyring.tokens.items() if token.name != request.name}
            if len(kept) == len(self.keyring.tokens):
                raise NotFound(f"there is no token called {request.name!r}")
            self._store(Keyring(kept, self.keyring.senders_need_one))
        return {}

    def _store(self, keyring: Keyring) -> None:
        self._disk.replace(self._path, dump(keyring))
        self.keyring = keyring
