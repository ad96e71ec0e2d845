"""The page's server. It is on loopback, under a secret path, and answers no other site."""

import secrets
import socket
import threading
from collections.abc import Awaitable, Callable

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from fewlabel.errors import FewlabelError
from fewlabel.labeling.finishing import FinishingJob
from fewlabel.labeling.routes import answer_routes, file_routes, finishing_routes
from fewlabel.labeling.session import LabelingSession

_HOST = "127.0.0.1"
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def serve(
    session: LabelingSession, job: FinishingJob, port: int, on_ready: Callable[[str], object]
) -> None:
    """Serve the page until it says to finish, or Ctrl-C. Port 0 is any free one."""
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise FewlabelError(f"cannot listen on port {port}: {error}. Leave --port out.") from None
    # Else a reply's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, secret = listener.getsockname()[1], secrets.token_urlsafe(24)
    finished = threading.Event()
    routes = [answer_routes(session), finishing_routes(session, job, finished.set)]
    app = _guarded([*routes, file_routes(session)], port, secret)
    config = uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    server = uvicorn.Server(config)
    # On a thread of its own, since a notebook's already has an event loop.
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        on_ready(f"http://{_HOST}:{port}/{secret}/")
        while thread.is_alive() and not finished.wait(0.2):
            pass
    except KeyboardInterrupt:
        pass
    finally:
        server.should_exit = True
        thread.join()
        listener.close()


def _guarded(routers: list[APIRouter], port: int, secret: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for routes in routers:
        app.include_router(routes, prefix=f"/{secret}")
    hosts = (f"{_HOST}:{port}", f"localhost:{port}")

    @app.middleware("http")
    async def guard(
        request: Request, proceed: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        host, origin = request.headers.get("host"), request.headers.get("origin")
        ours = origin == f"http://{host}" or (origin is None and request.method == "GET")
        given = request.scope["path"].removeprefix("/").partition("/")[0].encode(errors="replace")
        if not (host in hosts and ours and secrets.compare_digest(given, secret.encode())):
            return PlainTextResponse("Open the address that `fewlabel label` printed.", 403)
        response = await proceed(request)
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    @app.exception_handler(FewlabelError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    return app
