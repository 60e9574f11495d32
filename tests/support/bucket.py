"""Stores with an archive on moto's S3 server, which runs on loopback inside the test's own process."""

import pytest
from werkzeug.wrappers import Response

from support.server import eventually
from support.stores import ask, put
from testkit.messages import log_request
from testkit.s3 import S3

FORBIDDEN = Response("<Error><Code>AccessDenied</Code></Error>", 403)


@pytest.fixture
def eager_archiver(monkeypatch):
    """It tries again at once, and is patient with a busy machine."""
    for name, seconds in {
        "archive.bucket.READ_S": 60,
        "archive.bucket.SUSPENSION_S": 0,
        "store.archiver.LOOK_EVERY_S": 0.03,
        "store.archiver.CHECK_EVERY_S": 0.1,
        "store.archiver.RETRY_S_MAX": 0.2,
        "store.archiver.AUDIT_AGAIN_S": 0.2,
    }.items():
        monkeypatch.setattr(f"ripstop.{name}", seconds)


@pytest.fixture
def s3(monkeypatch, tmp_path, eager_archiver):
    with S3() as s3:
        for name, value in (s3.environment | {"XDG_CACHE_HOME": str(tmp_path / "cache")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "3")  # so that every listing has pages
        yield s3


def seal_each(store, *texts):
    """Make a Segment of each line."""
    for text in texts:
        put(store, log_request(text))
        store.seal()


def archiving(store):
    return ask(store, "status")["archive"]


def archive_all(store):
    store.seal()
    local_max = store.settings.local_bytes
    eventually(
        lambda: (
            not (it := archiving(store))["segments_waiting"]
            and it["local_bytes"] <= (2**60 if local_max is None else local_max)
        )
    )
