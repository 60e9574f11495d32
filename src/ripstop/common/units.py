"""Sizes, durations and times, as people write them."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from ripstop.errors import BadInput

SECOND = 10**9
MILLISECOND = 10**6
TIME_END = 2**63  # past every row
EPOCH = datetime.fromtimestamp(0, UTC)
SIZES = {"": 1, "b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("ib", 1024), ("b", 1000), ("", 1024))
}
DURATIONS = {"ns": 1, "us": 10**3, "ms": 10**6} | {
    unit: seconds * SECOND for unit, seconds in {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}.items()
}
AMOUNT = r"(\d{1,20}(?:\.\d{1,20})?)"
DURATION_PART = AMOUNT + f"({'|'.join(DURATIONS)})"


def parse_size(text: str) -> int:
    """Return the bytes in a size such as `256MiB` or `20GB`."""
    found = re.fullmatch(AMOUNT + r" ?([a-z]*)", text.strip().lower())
    if not found or found[2] not in SIZES:
        raise BadInput(f"{text!r} is not a size; write one like 256MiB or 20GB")
    amount, unit = found.groups()
    return int(Decimal(amount) * SIZES[unit])


def format_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(size) < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"


def parse_duration(text: str) -> int:
    """Return the nanoseconds in a duration such as `90s` or `1h30m`."""
    if not re.fullmatch(f"(?:{DURATION_PART})+", text):
        raise BadInput(f"{text!r} is not a duration; write one like 90s, 1h30m or 7d")
    return sum(int(Decimal(amount) * DURATIONS[unit]) for amount, unit in re.findall(DURATION_PART, text))


def parse_time(value: int | str, now: int) -> int:
    """Read integer nanoseconds, RFC 3339, `now`, or an offset from now."""
    if isinstance(value, int) or re.fullmatch(r"\d{1,20}", value):
        return int(value)
    if value == "now":
        return now
    if offset := re.fullmatch(r"(?:now)?([-+])(.+)", value):
        sign, duration = offset.groups()
        return now - parse_duration(duration) if sign == "-" else now + parse_duration(duration)
    return _parse_rfc3339(value)


def _parse_rfc3339(value: str) -> int:
    try:
        moment = datetime.fromisoformat(value.upper())
    except ValueError:
        raise BadInput(f"{value!r} is not a time; write one like 2027-01-02T10:00:00Z, -15m or now") from None
    if moment.tzinfo is None:
        raise BadInput(
            f"{value!r} needs a time of day and a zone, as in 2027-01-02T10:00:00Z or 2027-01-02T10:00+01:00"
        )
    fraction = re.search(r"[.,](\d+)", value)
    nanoseconds = int(fraction[1][:9].ljust(9, "0")) if fraction else 0
    return (moment - EPOCH) // timedelta(seconds=1) * SECOND + nanoseconds


def format_time(ns: int) -> str:
    """Write RFC 3339 in UTC, with all nine digits of the fraction."""
    seconds, fraction = divmod(ns, SECOND)
    moment = (EPOCH + timedelta(seconds=seconds)).isoformat().removesuffix("+00:00")
    return f"{moment}.{fraction:09d}Z"
