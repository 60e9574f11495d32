"""Where alerts are sent."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

from ripstop.common.deferred import yarl
from ripstop.common.units import SECOND, parse_duration
from ripstop.errors import BadInput


@dataclass(frozen=True)
class DeliverySettings:
    alertmanagers: tuple["yarl.URL", ...] = field(default=(), repr=False)
    webhooks: tuple["yarl.URL", ...] = field(default=(), repr=False)
    repeat_after: int = 4 * 3600 * SECOND  # for webhooks
    external_url: str = ""  # of the console, with no slash at its end

    @classmethod
    def parse(cls, alertmanagers: Iterable[str], webhooks: Iterable[str], repeat: str, external: str | None) -> Self:
        repeat_after = parse_duration(repeat)
        if repeat_after < SECOND:
            raise BadInput("--webhook-repeat must be at least 1s")
        return cls(
            tuple(dict.fromkeys(_parse_url(url, "--alertmanager") for url in alertmanagers)),
            tuple(dict.fromkeys(_parse_url(url, "--webhook") for url in webhooks)),
            repeat_after,
            _parse_external_url(external) if external else "",
        )

    @property
    def has_receivers(self) -> bool:
        return bool(self.alertmanagers or self.webhooks)


def _parse_url(text: str, flag: str) -> "yarl.URL":
    """The error does not quote it, since it may be a secret."""
    try:
        url = yarl.URL(text.strip())
        if url.scheme in ("http", "https") and url.host and url.port and len(text.split()) == 1:
            return url
    except ValueError:
        pass
    raise BadInput(f"{flag} takes one address, which starts with http:// or https://")


def _parse_external_url(text: str) -> str:
    url = _parse_url(text, "--external-url")
    if url.user or url.password or url.query or url.fragment:
        raise BadInput("--external-url is sent with every alert, so it may have no user, password, ? or #")
    return str(url).rstrip("/")
