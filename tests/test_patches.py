"""A patch gives back the exact request, whatever its size and whichever release made it."""

import random

import pytest

from ripstop.errors import Damaged
from ripstop.otlp.patch import STEP_BYTES, apply_patch, make_patch

MAGIC = b"\x37\xa4\x30\xec"  # with which a Zstandard dictionary that is not raw begins
LONG = bytes(range(256)) * 1200
# Each has a payload, a request, and the patch that release 0.1.0 made, with one zero before its dictionary.
STORED = {
    "empty": (b"", b"\x9a\x06\x03new", "28b52ffd20063100009a06036e6577"),
    "short": (b"ab", b"\0" + b"ab" * 10, "28b52ffd20154d0000180061620100796e08"),
    "seven": (b"abcdefg", b"\0abcdefg" * 4, "28b52ffd20207500004000616263646566670100030b17"),
    "magic": (MAGIC + LONG[:40], b"x" + MAGIC + LONG[:40], "28b52ffd202d4500000878010041530901"),
    "long": (
        LONG,
        LONG + b"!",
        "28b52ffda001b004004c0000000100fdff03f902024c000008000100fcff3910025500001000210100fc2f1d0801",
    ),
}


@pytest.mark.parametrize("name", STORED)
def test_stored_patches_still_apply(name):
    payload, request, patch = STORED[name]
    assert apply_patch(memoryview(payload), bytes.fromhex(patch)) == request


@pytest.mark.parametrize("size", [*range(10), 1000, STEP_BYTES - 2, STEP_BYTES - 1, STEP_BYTES, 3 * STEP_BYTES])
def test_a_patch_holds_little_but_the_difference(size):
    payload = random.Random(size).randbytes(size)
    request = payload[: size // 2] + b"\xff" + payload[size // 2 :]
    patch = make_patch(payload, request)
    assert apply_patch(payload, patch) == request
    assert len(patch) < 40 + size // 500


def test_a_patch_that_is_cut_short_is_damage():
    patch = make_patch(LONG, LONG + b"!")
    for size in range(len(patch)):
        with pytest.raises(Damaged):
            apply_patch(LONG, patch[:size])
