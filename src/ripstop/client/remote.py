"""A link to a server."""

import json
import select
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec

from ripstop.errors import BadInput, RipstopError, Unreachable, error_for_status

CONNECT_TIMEOUT_S = 10
PATHS = {"logs": "/v1/logs", "metrics": "/v1/metrics", "spans": "/v1/traces"}


class RemoteLink:
    def __init__(self, url: str, token: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise BadInput("a server's address is written like http://127.0.0.1:4318, with the token given apart")
        self._url, self._prefix = url, parts.path.rstrip("/")
        connection_type = HTTPSConnection if parts.scheme == "https" else HTTPConnection
        self._connection = connection_type(parts.netloc, timeout=CONNECT_TIMEOUT_S)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}

    def call(self, name: str, request: dict[str, Any], method: str = "POST") -> bytes:
        if method == "GET":
            return self._exchange(method, f"/api/{name}?{urlencode(request)}", None, {})
        return self._exchange(
            method, f"/api/{name}", msgspec.json.encode(request), {"Content-Type": "application/json"}
        )

    def send(self, signal: str, payload: bytes, origin: dict[str, str]) -> None:
        headers = {"Content-Type": "application/x-protobuf"} | (
            {"Ripstop-Origin": json.dumps(origin)} if origin else {}
        )
        self._exchange("POST", PATHS[signal], payload, headers)

    def _exchange(self, method: str, path: str, body: bytes | None, headers: dict[str, str]) -> bytes:
        connection = self._connection
        try:
            if not connection.sock or select.select([connection.sock], [], [], 0)[0]:  # the server closes idle ones
                connection.close()
                connection.connect()
                connection.sock.settimeout(None)  # a question may take as long as it takes
            connection.request(method, self._prefix + path, body, self._headers | headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, HTTPException) as error:
            connection.close()
            raise Unreachable(f"no answer from {self._url}: {error}") from None
        if response.status != 200:
            raise _error_in(response.status, response.getheader("Content-Type", ""), content)
        return content

    def close(self) -> None:
        self._connection.close()


def _error_in(status: int, content_type: str, content: bytes) -> RipstopError:
    if content_type == "application/x-protobuf":
        from google.rpc.status_pb2 import Status

        return error_for_status(status, Status.FromString(content).message)
    try:
        return error_for_status(status, json.loads(content)["error"]["message"])
    except (ValueError, LookupError, TypeError):  # a proxy, or something else altogether
        return error_for_status(status, f"the server answered {status}: {content[:200].decode(errors='replace')}")
