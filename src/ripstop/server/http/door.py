"""The HTTP door: finds a request's route, checks its token, and turns a refusal into a response."""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import msgspec

from ripstop.errors import Forbidden, NotFound, RipstopError, Unauthorized, Unavailable, WrongMethod
from ripstop.limits import RETRY_AFTER_S
from ripstop.memory.ledger import Ledger
from ripstop.protocol.answer import Reason, Refusal
from ripstop.protocol.roles import ANYONE, PRINCIPAL, SENDERS, Principal, Role
from ripstop.server.access import Access, names_loopback
from ripstop.server.failures import refusal_for
from ripstop.server.http.connections import Connections
from ripstop.server.http.origins import answer_preflight, sharing_headers
from ripstop.server.http.request import Handler, Headers, Request
from ripstop.server.http.responses import JSON, TEXT, send


class ErrorBody(NamedTuple):
    content: bytes
    content_type: str
    headers: Headers = ()


ErrorFormat = Callable[[Request, RipstopError], ErrorBody]


def as_json(_: Request, error: RipstopError) -> ErrorBody:
    return ErrorBody(msgspec.json.encode(Refusal(Reason(error.code, str(error)))), JSON)


def as_text(_: Request, error: RipstopError) -> ErrorBody:
    return ErrorBody(f"{error}\n".encode(errors="replace"), TEXT)


class Route(NamedTuple):
    methods: str  # as in an Allow header
    roles: frozenset[Role]
    handle: Handler
    format_error: ErrorFormat = as_json
    # Serves a whole request as it is read, without a task's costs. If it returns False or raises, `handle` does.
    take_at_once: Callable[[Request, Principal], bool] | None = None


Routes = dict[str, Route]  # by path. One that ends in `*` serves all that start so.
MESSAGE_CHARACTERS_MAX = 10_000  # an error may quote its request, and is sent without a lease


class HttpDoor:
    """Serves these routes, and plain health checks at the paths that they leave free.

    Web pages of these `origins` may use the routes that are for senders.
    """

    def __init__(
        self,
        routes: Routes,
        access: Access,
        on_loopback: bool,
        ledger: Ledger,
        tls: bool = False,
        origins: Collection[str] = (),
    ) -> None:
        self.connections = Connections(self._handle, self._take_at_once, ledger, tls)
        self._access = access
        self._on_loopback = on_loopback
        self._origins = origins
        alive = Route("GET", ANYONE, _say_ok)
        self._routes = {"/healthz": alive, "/ready": alive} | routes  # Vector asks a Loki for /ready
        self._by_prefix = {path.removesuffix("*"): route for path, route in routes.items() if path.endswith("*")}

    async def _handle(self, request: Request) -> None:
        route = self._routes.get(request.path) or self._find_by_prefix(request.path)
        try:
            await self._handler_for(request, route)(request)
            return
        except Exception as error:
            refusal = refusal_for(error, f"{request.method} {request.path}")
        if request.is_answered:  # all that can be said now is that the response is cut short
            request.connection.abort()
        else:
            await _refuse(request, route.format_error if route else as_json, refusal)

    def _take_at_once(self, request: Request) -> bool:
        route = self._routes.get(request.path)
        if not (route and route.take_at_once) or request.fault or "origin" in request.headers:
            return False
        try:
            return route.take_at_once(request, self._admit(request, route))
        except Exception:  # `_handle` meets it again, and answers
            return False

    def _handler_for(self, request: Request, route: Route | None) -> Handler:
        """Return what answers the request, or raise what refuses it."""
        headers = request.headers
        if request.fault:
            raise request.fault
        if route is None:
            raise NotFound("there is nothing at this path; OTLP goes to /v1/logs, /v1/metrics and /v1/traces")
        if "origin" in headers and route.roles == SENDERS:
            if headers["origin"] in self._origins:  # it is served as any other sender, and may read the response
                request.sharing_headers = sharing_headers(headers.pop("origin"))
                if request.method == "OPTIONS":
                    return partial(answer_preflight, route.methods)
            elif request.method == "OPTIONS":
                raise Forbidden("a web page may send only if --allow-origin lists its origin")
        PRINCIPAL.set(self._admit(request, route))
        return route.handle

    def _admit(self, request: Request, route: Route) -> Principal:
        headers = request.headers
        if request.method != route.methods and request.method not in route.methods.split(", "):
            raise WrongMethod(f"this path takes {route.methods}")
        local = self._on_loopback and names_loopback(headers.get("host", ""))
        principal = self._access.admit(route.roles, headers, local, request.connection.peer)
        if principal.role != "anyone":
            request.connection.mark_busy()
        return principal

    def _find_by_prefix(self, path: str) -> Route | None:
        for prefix, route in self._by_prefix.items():
            if path.startswith(prefix):
                return route
        return None


async def _refuse(request: Request, format_error: ErrorFormat, error: RipstopError) -> None:
    if len(str(error)) > MESSAGE_CHARACTERS_MAX:
        error.args = (str(error)[:MESSAGE_CHARACTERS_MAX] + "…",)
    headers = {"X-Content-Type-Options": "nosniff"}
    if isinstance(error, Unavailable):
        headers["Retry-After"] = str(RETRY_AFTER_S)
    if isinstance(error, Unauthorized):
        headers["WWW-Authenticate"] = "Bearer"
    body = format_error(request, error)
    headers.update(body.headers)
    await send(request, body.content, body.content_type, error.status, tuple(headers.items()))


async def _say_ok(request: Request) -> None:
    await send(request, b"ok\n", TEXT)
