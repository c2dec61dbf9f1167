"""The web application: who may ask, and what answers."""

import ipaddress
import logging
import re
from collections.abc import Callable, Collection
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from trialrun.viewer import Viewer
from trialrun_command_serve.asking import Ask, Refusal, not_found
from trialrun_command_serve.catalogue import renamed
from trialrun_command_serve.routes import ENDPOINTS, Endpoint
from trialrun_command_serve.rows import encode
from trialrun_command_serve.store import Store
from trialrun_core import TrialrunError

_Handler = Callable[[Request], Response]
_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_HEALTH = "/api/health"
_RELEASED_KEY = re.compile("(?<=^/_run/)[0-9a-f]{16}(?=/|$)")
_FORBIDDEN = "This server does not answer to that Host. Add the name with --allowed-host."


def host_name(header: str) -> str:
    """Without the port, and empty if it is no host."""
    try:
        return "" if "@" in header else (urlsplit(f"//{header}").hostname or "").removesuffix(".")
    except ValueError:
        return ""


def _allowed(header: str, names: Collection[str]) -> bool:
    """A web page can point its own name at this machine, but cannot pass for an address."""
    name = host_name(header)
    try:
        return bool(name) and (name in ("localhost", *names) or bool(ipaddress.ip_address(name)))
    except ValueError:
        return False


def _json(body: object, status: int = 200) -> Response:
    return Response(encode(body), status, _HEADERS, "application/json")


def make_app(
    store: Store,
    viewer: Viewer,
    refresh: Callable[[], object],
    hosts: Collection[str],
    *,
    cors: bool,
) -> Starlette:
    names = [host_name(host) for host in hosts]

    def guarded(answer: _Handler) -> _Handler:
        def handle(request: Request) -> Response:
            try:
                is_open = request.scope["path"] == _HEALTH
                if not (is_open or _allowed(request.headers.get("host", ""), names)):
                    raise Refusal(403, "forbidden_host", _FORBIDDEN)
                return answer(request)
            except Refusal as refusal:
                return _json(refusal.body, refusal.status)
            except TrialrunError as error:
                return _json(Refusal(500, "internal_error", str(error)).body, 500)
            except Exception:
                logging.getLogger(__name__).exception("a request failed")
                return _json(Refusal(500, "internal_error", "Internal server error").body, 500)

        return handle

    def api(endpoint: Endpoint) -> Route:
        def answer(request: Request) -> Response:
            if endpoint.path != _HEALTH:
                refresh()
            ask = Ask(store, request.path_params.get("id", ""), request.query_params)
            return _json(endpoint.answer(ask))

        return Route(endpoint.path.replace("{id}", "{id:path}"), guarded(answer))

    def page(request: Request) -> Response:
        if request.scope["path"].startswith("/api/"):
            raise not_found("There is no such route; /api/openapi.json lists them")
        path, query = (
            request.scope[part].decode("latin-1") for part in ("raw_path", "query_string")
        )
        path = _RELEASED_KEY.sub(lambda key: renamed(store, key[0]) or key[0], path)
        found = viewer.get(f"{path}?{query}", request.headers.get("if-none-match", ""))
        return Response(found.body, found.status, found.headers)

    def unrouted(request: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        code = "method_not_allowed" if error.status_code == 405 else "not_found"
        reply = _json(Refusal(error.status_code, code, error.detail).body, error.status_code)
        reply.headers.update(error.headers or {})
        return reply

    return Starlette(
        exception_handlers={HTTPException: unrouted},
        routes=[*map(api, ENDPOINTS), Route("/{path:path}", guarded(page))],
        middleware=[Middleware(CORSMiddleware, allow_origins=["*"])] * cors,
    )
