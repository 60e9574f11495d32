"""Serves the console's files, and signs people in and out of it."""

import base64
import hashlib
import re
from functools import partial
from pathlib import Path

from aiohttp import web
from msgspec import Struct

from ripstop.errors import Forbidden, Unauthorized
from ripstop.limits import SESSION_S, KiB
from ripstop.protocol.roles import ADMINS, ANYONE, READERS
from ripstop.server.access import Access
from ripstop.server.body import read_body
from ripstop.server.http import Route, Routes, json_response
from ripstop.server.ingest import Ingest
from ripstop.server.sessions import PROOF_OF_ORIGIN
from ripstop.store.operations import parse_request
from ripstop.store.tokens import digest_of

FILES = Path(__file__).with_name("console")
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
POLICY = (
    "default-src 'none'; script-src 'self' 'sha256-{import_map}'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)


class SignIn(Struct, forbid_unknown_fields=True):
    token: str = ""
    code: str = ""


class Console:
    def __init__(self, ingest: Ingest, access: Access) -> None:
        self._ingest, self._access, self._sessions = ingest, access, access.sessions
        (import_map,) = re.findall(rb'(?s)<script type="importmap">(.*?)</script>', (FILES / "index.html").read_bytes())
        self._policy = POLICY.format(import_map=base64.b64encode(hashlib.sha256(import_map).digest()).decode())

    def routes(self) -> Routes:
        files = {f"/console/{path.relative_to(FILES)}": path for path in FILES.rglob("*") if path.suffix in TYPES}
        files["/"] = files.pop("/console/index.html")
        return {address: Route("GET", ANYONE, partial(self._file, path)) for address, path in files.items()} | {
            "/api/console/code": Route("POST", ADMINS, self._code),
            "/api/console/sign-in": Route("POST", ANYONE, self._sign_in),
            "/api/console/sign-out": Route("POST", ANYONE, self._sign_out),
        }

    async def _file(self, path: Path, _: web.BaseRequest) -> web.StreamResponse:
        headers = {
            "Content-Type": f"{TYPES[path.suffix]}; charset=utf-8",
            "Content-Security-Policy": self._policy,
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-cache",
        }
        return web.FileResponse(path, headers=headers)

    async def _code(self, request: web.BaseRequest) -> web.Response:
        return json_response({"code": self._sessions.codes.issue(self._access.admit(ADMINS, request.headers).digest)})

    async def _sign_in(self, request: web.BaseRequest) -> web.Response:
        _require_console(request)
        with self._ingest.lease() as lease:
            offered = parse_request(await read_body(request, 4 * KiB, self._ingest, lease), SignIn)
        digest = self._sessions.codes.spend(offered.code) if offered.code else digest_of(offered.token.strip().encode())
        if not digest:
            raise Unauthorized("that address has been used, or has expired; `ripstop console` prints another")
        if self._access.grant_of(digest).role not in READERS:
            raise Forbidden("that token may not read")
        response = json_response({})
        secure = request.secure or request.headers.get("origin", "").startswith("https:")
        cookie = self._sessions.cookie, self._sessions.issue(digest)
        response.set_cookie(*cookie, max_age=SESSION_S, httponly=True, samesite="Strict", secure=secure)
        return response

    async def _sign_out(self, request: web.BaseRequest) -> web.Response:
        _require_console(request)
        self._sessions.spend(self._sessions.secret_in(request.headers))
        response = json_response({})
        response.del_cookie(self._sessions.cookie)
        return response


def _require_console(request: web.BaseRequest) -> None:
    if PROOF_OF_ORIGIN not in request.headers:
        raise Forbidden("only the console makes this call")
