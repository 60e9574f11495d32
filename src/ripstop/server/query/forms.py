"""Reads the parameters that Loki's and Prometheus's calls take in their address, or as a form."""

from urllib.parse import parse_qsl

from aiohttp import web

from ripstop.limits import API_REQUEST_BYTES_MAX
from ripstop.memory.ledger import Lease
from ripstop.server.http.body import read_body
from ripstop.server.request_memory import RequestMemory

Form = dict[str, object]


async def read_form(request: web.BaseRequest, memory: RequestMemory, lease: Lease) -> Form:
    body = await read_body(request, API_REQUEST_BYTES_MAX, memory, lease) if request.body_exists else b""
    return form_of(request, body)


def form_of(request: web.BaseRequest, body: bytes = b"") -> Form:
    """An empty parameter counts as not given. Only `match[]` may repeat."""
    pairs = list(request.query.items())
    if body:
        pairs += parse_qsl(body.decode(errors="replace"))
    form: Form = {key: value for key, value in pairs if value}
    form["match[]"] = [value for key, value in pairs if key in ("match", "match[]")]
    return form
