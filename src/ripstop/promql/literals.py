"""PromQL's numbers, durations and strings."""

import math
import re
from contextlib import suppress

from ripstop import kernels
from ripstop.errors import BadInput

UNITS_MS = {
    "y": 365 * 86_400_000,
    "w": 7 * 86_400_000,
    "d": 86_400_000,
    "h": 3_600_000,
    "m": 60_000,
    "s": 1000,
    "ms": 1,
}
DURATION = re.compile("".join(rf"(?:([0-9]{{1,18}}){unit})?" for unit in UNITS_MS))
DURATION_S_MAX = 2**63 / 1e9  # as in Go: 292 years
MOMENT_S_MAX = 1e13  # so that no sum of times and durations overflows in milliseconds


def seconds_in(text: str) -> float:
    """Read a number, or a duration such as `1h30m`."""
    if text and (found := DURATION.fullmatch(text)):
        amounts = zip(found.groups(), UNITS_MS.values(), strict=True)
        return sum(int(amount) * unit for amount, unit in amounts if amount) / 1000
    with suppress(ValueError, OverflowError):
        if text[:2].lower() == "0x":
            return float(int(text, 16))
        number = float(int(text, 8)) if re.fullmatch("0[0-7]+", text) else float(text)
        if math.isfinite(number) and text.isascii():
            return number
    raise BadInput(f"parse error: bad number or duration syntax: {text!r}")


def duration_ms(seconds: float) -> int:
    if not abs(seconds) < DURATION_S_MAX:
        raise BadInput("a duration must be a number of at most 292 years")
    return round(seconds * 1000)


def moment_ms(seconds: float) -> int:
    if not abs(seconds) < MOMENT_S_MAX:
        raise BadInput(f"the time {seconds:g} is out of range")
    return round(seconds * 1000)


def unquoted(string: str) -> str:
    """Return what a string spells. Only one in backticks has no escapes."""
    text = string[1:-1]
    with suppress(UnicodeError):
        if string.startswith("'"):
            text = re.sub(r"\\(.)", lambda escape: "'" if escape[1] == "'" else escape[0], text)
        spelt = text.encode() if string.startswith("`") or "\\" not in text else kernels.go_unescaped(text.encode())
        if spelt is not None:
            return spelt.decode()
    raise BadInput(f"parse error: the string {string!r} has an unknown escape sequence, or is not UTF-8")
