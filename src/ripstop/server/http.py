"""The HTTP door: finds a request's route, and turns a refusal into a response."""

import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from aiohttp import web

from ripstop.errors import BadInput, NotFound, RipstopError, Unavailable, WrongMethod
from ripstop.memory.ledger import Ledger
from ripstop.protocol.answer import Reason, Refusal
from ripstop.protocol.roles import ANYONE, Role
from ripstop.server.access import Access, names_loopback
from ripstop.server.connections import Connections
from ripstop.server.rpc_status import RETRY_AFTER_S

JSON = "application/json"
HEALTH_PATHS = "/healthz", "/ready"  # Vector asks the second of a Loki
log = logging.getLogger(__name__)


def json_response(content: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(content), content_type=JSON)


def as_json(_: web.BaseRequest, error: RipstopError) -> tuple[bytes, str]:
    return msgspec.json.encode(Refusal(Reason(error.code, str(error)))), JSON


def as_text(_: web.BaseRequest, error: RipstopError) -> tuple[bytes, str]:
    return f"{error}\n".encode(errors="replace"), "text/plain; charset=utf-8"


class Route(NamedTuple):
    methods: str  # as in an Allow header
    roles: frozenset[Role]
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
    explain: Callable[[web.BaseRequest, RipstopError], tuple[bytes, str]] = as_json  # a body, and its type


Routes = dict[str, Route]  # by path. One that ends in `*` serves all that start so.


class HttpDoor:
    def __init__(self, routes: Routes, access: Access, on_loopback: bool, ledger: Ledger, tls: bool = False) -> None:
        self.connections = Connections(self._handle, ledger, tls)
        self._access, self._on_loopback = access, on_loopback
        self._routes = routes | dict.fromkeys(HEALTH_PATHS, Route("GET", ANYONE, _health))
        self._prefixed = [(path[:-1], route) for path, route in routes.items() if path.endswith("*")]

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path
        route = self._routes.get(path) or next((it for start, it in self._prefixed if path.startswith(start)), None)
        try:
            if route is None:
                raise NotFound("there is nothing at this path; OTLP goes to /v1/logs, /v1/metrics and /v1/traces")
            if request.method != route.methods and request.method not in route.methods.split(", "):
                raise WrongMethod(f"this path takes {route.methods}")
            local = self._on_loopback and names_loopback(request.headers.get("host", ""))
            if self._access.admit(route.roles, request.headers, local).role != "anyone":
                self.connections.serve(request)
            return await route.handle(request)
        except RipstopError as error:
            return _refuse(request, route, error)
        except ConnectionError:
            return _refuse(request, route, BadInput("the connection closed before the request was whole"))
        except Exception:
            log.exception("%s %a failed", request.method, request.path)
            return _refuse(request, route, RipstopError("this is a bug in Ripstop; the server's log has the details"))
        finally:
            self.connections.rest(request)


def _refuse(request: web.BaseRequest, route: Route | None, error: RipstopError) -> web.Response:
    headers = {"Retry-After": str(RETRY_AFTER_S)} if isinstance(error, Unavailable) else {}
    headers |= {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    body, type = (route.explain if route else as_json)(request, error)
    return web.Response(
        status=error.status, body=body, headers=headers | {"Content-Type": type, "X-Content-Type-Options": "nosniff"}
    )


async def _health(_: web.BaseRequest) -> web.Response:
    return web.Response(text="ok\n")
