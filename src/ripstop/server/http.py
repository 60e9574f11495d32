"""The HTTP door: finds a request's route, and turns a refusal into a response."""

import logging
from collections.abc import Awaitable, Callable
from typing import NamedTuple

import msgspec
from aiohttp import web

from ripstop.errors import BadInput, NotFound, RipstopError, Unavailable, WrongMethod
from ripstop.server.rpc_status import RETRY_AFTER_S

JSON = "application/json"
log = logging.getLogger(__name__)


def as_json(_: web.BaseRequest, error: RipstopError) -> tuple[bytes, str]:
    return msgspec.json.encode({"error": {"code": error.code, "message": str(error)}}), JSON


class Route(NamedTuple):
    method: str
    handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
    explain: Callable[[web.BaseRequest, RipstopError], tuple[bytes, str]] = as_json  # a body, and its type


Routes = dict[str, Route]  # by path. One that ends in `*` serves all that start so.


class HttpDoor:
    def __init__(self, routes: Routes) -> None:
        self._routes = routes | {"/healthz": Route("GET", _health)}
        self._prefixed = [(path[:-1], route) for path, route in routes.items() if path.endswith("*")]

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        path = request.path
        route = self._routes.get(path) or next((it for start, it in self._prefixed if path.startswith(start)), None)
        try:
            if route is None:
                raise NotFound("there is nothing at this path; OTLP goes to /v1/logs, /v1/metrics and /v1/traces")
            if request.method != route.method:
                raise WrongMethod(f"this path takes {route.method}")
            return await route.handle(request)
        except RipstopError as error:
            return _refuse(request, route, error)
        except ConnectionError:
            return _refuse(request, route, BadInput("the connection closed before the request was whole"))
        except Exception:
            log.exception("%s %s failed", request.method, request.path)
            return _refuse(request, route, RipstopError("this is a bug in Ripstop; the server's log has the details"))


def _refuse(request: web.BaseRequest, route: Route | None, error: RipstopError) -> web.Response:
    headers = {"Retry-After": str(RETRY_AFTER_S)} if isinstance(error, Unavailable) else {}
    headers |= {"WWW-Authenticate": "Bearer"} if error.status == 401 else {}
    body, type = (route.explain if route else as_json)(request, error)
    return web.Response(status=error.status, body=body, content_type=type, headers=headers)


async def _health(_: web.BaseRequest) -> web.Response:
    return web.Response(text="ok\n")
