"""Serves the console's static files, from memory, under a policy that lets the page run nothing else."""

import base64
import hashlib
import re
from functools import partial
from pathlib import Path

from aiohttp import web

from ripstop.protocol.roles import ANYONE
from ripstop.server.http.door import Route, Routes

STATIC = Path(__file__).with_name("static")
INDEX = STATIC / "index.html"
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{import_map}'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


def file_routes() -> Routes:
    policy = _security_policy()
    routes = {}
    for path in STATIC.rglob("*"):
        if path.suffix not in TYPES:
            continue
        content = path.read_bytes()
        headers = {
            "Content-Type": f"{TYPES[path.suffix]}; charset=utf-8",
            "Content-Security-Policy": policy,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-cache",
            "ETag": f'"{hashlib.sha256(content).hexdigest()[:16]}"',
        }
        address = "/" if path == INDEX else f"/console/{path.relative_to(STATIC)}"
        routes[address] = Route("GET", ANYONE, partial(_serve_file, content, headers))
    return routes


async def _serve_file(content: bytes, headers: dict[str, str], request: web.BaseRequest) -> web.Response:
    if headers["ETag"] in request.headers.get("if-none-match", ""):
        return web.Response(status=304, headers=headers)
    return web.Response(body=content, headers=headers)


def _security_policy() -> str:
    """Return the Content-Security-Policy, which allows the page's one inline script by its hash."""
    (import_map,) = re.findall(rb'(?s)<script type="importmap">(.*?)</script>', INDEX.read_bytes())
    return POLICY.format(import_map=base64.b64encode(hashlib.sha256(import_map).digest()).decode())
