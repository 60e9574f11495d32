"""Stores with an archive on moto's S3 server, which runs on loopback inside the test's own process."""

import pytest

from bench.s3 import S3
from support.server import eventually
from support.stores import ask


@pytest.fixture
def s3(monkeypatch, tmp_path):
    with S3() as s3:
        for name, value in (s3.environment | {"XDG_CACHE_HOME": str(tmp_path / "cache")}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "3")  # so that every listing has pages
        monkeypatch.setattr("ripstop.archive.bucket.REST_S", 0)
        monkeypatch.setattr("ripstop.store.archiver.RETRY_S", 0.05)
        yield s3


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
