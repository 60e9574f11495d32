"""A crash at any moment of the upgrade from format 1 loses nothing."""

import hashlib
import json
from pathlib import Path

import pytest

from lab.crash.migration import Migration

STORED = Path(__file__).parents[2] / "tests" / "stored"
SITE = STORED / "format-1-site"
EXPECTED = json.loads((SITE / "expected.json").read_text())


@pytest.mark.parametrize(
    ("folder", "archive", "expected"),
    [
        (STORED / "format-1", None, json.loads((STORED / "format-1.json").read_text())),
        (SITE / "east", SITE / "archive", EXPECTED["east"]),
        (SITE / "stuck-histogram", None, EXPECTED["stuck-histogram"]),
        (SITE / "lone-counter", None, EXPECTED["lone-counter"]),
    ],
    ids=["plain", "with an archive", "stuck histogram", "lone counter"],
)
def test_the_batches_are_those_that_the_last_release_gave(folder, archive, expected):
    migration = Migration(folder, archive, checked_share=0.08).run()
    assert migration.crashes > 5
    digests = [(number, hashlib.sha256(payload).hexdigest()) for number, payload in migration.batches]
    assert digests == [(number, digest) for number, _, digest in expected["batches"]]
