"""Who may make which calls. A call is refused to every role that its route does not list."""

from typing import Literal

Role = Literal["admin", "read", "local", "anyone"]  # `local` is a plainly local sender without a token

ANYONE = frozenset[Role]({"anyone"})
ADMINS = frozenset[Role]({"admin"})
READERS = ADMINS | frozenset[Role]({"read"})
SENDERS = ADMINS | frozenset[Role]({"local"})
