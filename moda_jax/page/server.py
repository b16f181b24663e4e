"""Serving the page to this computer alone, and only to whoever has its address."""

from __future__ import annotations

import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from pathlib import Path

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request as HttpRequest
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route

from moda_jax.errors import ModaError
from moda_jax.page.session import Json, PageRequest, Session

_HOST = "127.0.0.1"
_STATIC = Path(__file__).parent / "static"
# Windows takes these from its registry, where they can be wrong.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_POLICY_OF_REPORT = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"

_Endpoint = Callable[[HttpRequest], Awaitable[Response]]


def listener_on(port: int) -> socket.socket:
    """With `port` 0, on any that is free."""
    if not 0 <= port < 2**16:
        raise ModaError(f"There is no port {port}. Give another --port, up to {2**16 - 1}.")
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        raise ModaError(f"Cannot listen on port {port}: {error}. Give another --port.") from None
    # Or else an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server:
    """It runs on a thread of its own."""

    def __init__(self, session: Session, listener: socket.socket) -> None:
        secret = secrets.token_urlsafe(24)
        self.url = f"http://{_HOST}:{listener.getsockname()[1]}/{secret}/"
        options = {"log_config": None, "access_log": False, "lifespan": "off", "ws": "none"}
        config = uvicorn.Config(_application(session, secret), proxy_headers=False, **options)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.2)  # On Windows, Ctrl+C does not end an endless wait.

    def close(self) -> None:
        self._server.should_exit = True
        self.wait()


def _application(session: Session, secret: str) -> Starlette:
    async def guard(request: HttpRequest, call_next: _Endpoint) -> Response:
        own, given = f"http://{request.headers['host']}", request.url.path.split("/")[1]
        if not secrets.compare_digest(given.encode(), secret.encode()):
            response = PlainTextResponse("Open the whole address that `moda label` printed.", 403)
        elif request.headers.get("origin", own) != own:
            response = PlainTextResponse("Other sites may not use this page.", 403)
        else:
            response = await call_next(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    def report(_: HttpRequest) -> Response:
        if session.report is None or not session.report.is_file():
            return PlainTextResponse("There is no report yet.", 404)
        return FileResponse(session.report, headers={"Content-Security-Policy": _POLICY_OF_REPORT})

    methods = (session.study, session.open, session.save, session.progress, session.disagreements)
    routes = [
        *(
            Route(f"/{method.__name__}", _endpoint(method), methods=["POST"])
            for method in (*methods, session.more, session.finish)
        ),
        *(_file(path) for path in _STATIC.iterdir() if path.suffix in _TYPES),
        Route("/report", report),
    ]
    hosts = Middleware(TrustedHostMiddleware, allowed_hosts=[_HOST, "localhost"])
    guards = [hosts, Middleware(BaseHTTPMiddleware, dispatch=guard)]
    return Starlette(routes=[Mount(f"/{secret}", routes=routes)], middleware=guards)


def _file(path: Path) -> Route:
    address = "/" if path.name == "index.html" else f"/{path.name}"
    return Route(address, lambda _: FileResponse(path, media_type=_TYPES[path.suffix]))


def _endpoint(method: Callable[[PageRequest], Json]) -> _Endpoint:
    async def endpoint(http: HttpRequest) -> Response:
        try:
            request = msgspec.json.decode(await http.body(), type=PageRequest)
            answer, status = await run_in_threadpool(method, request), 200
        except (ModaError, msgspec.DecodeError) as error:
            answer, status = {"error": str(error)}, 400
        except OSError as error:
            fix = "Check the space on the disk, and close the file in any other program."
            answer, status = {"error": f"Cannot write the sheet: {error}. {fix}"}, 503
        return Response(msgspec.json.encode(answer), status, media_type="application/json")

    return endpoint
