"""The page's server. It is on loopback, under a secret path, and answers no other site."""

import io
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel

from fewlabel.errors import FewlabelError
from fewlabel.labeling.session import LabelingSession

_HOST = "127.0.0.1"
_SIDE = 1024  # px, at which pictures are sent
_FILES = {"": "text/html", "page.css": "text/css", "page.js": "text/javascript"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _AnswerBody(BaseModel):
    name: str
    label: str | None


def serve(session: LabelingSession, port: int, on_ready: Callable[[str], object]) -> None:
    """Serve the page until it says to finish, or Ctrl-C. Port 0 is any free one."""
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError) as error:
        raise FewlabelError(f"cannot listen on port {port}: {error}. Leave --port out.") from None
    # Else a reply's body waits 40 ms for the acknowledgement of its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port, secret = listener.getsockname()[1], secrets.token_urlsafe(24)
    finished = threading.Event()
    app = _guarded(_routes(session, finished.set), port, secret)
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


def _guarded(routes: APIRouter, port: int, secret: str) -> FastAPI:
    app = FastAPI(openapi_url=None)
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
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.exception_handler(FewlabelError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 409)

    return app


def _routes(session: LabelingSession, finish: Callable[[], None]) -> APIRouter:
    routes = APIRouter()

    @routes.get("/state")
    def state() -> Any:
        return session.state()

    @routes.post("/answer")
    def answer(given: _AnswerBody) -> Any:
        session.answer(given.name, given.label)
        return session.state()

    @routes.post("/undo")
    def undo() -> Any:
        session.undo()
        return session.state()

    @routes.post("/finish")
    def stop() -> None:
        finish()

    @routes.get("/image")
    def image(name: str) -> Response:
        """Send pixels that were decoded here, never a file's bytes. `name` is a key, not a path."""
        if (picture := session.picture(name, _SIDE)) is None:
            raise HTTPException(404)
        picture.save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0)
        headers = {"Cache-Control": "private, max-age=600"}
        return Response(content.getvalue(), media_type="image/jpeg", headers=headers)

    @routes.get("/")
    @routes.get("/{name}")
    def page(name: str = "") -> Response:
        if name not in _FILES:
            raise HTTPException(404)
        content = files(__package__).joinpath(name or "page.html").read_bytes()
        return Response(content, media_type=_FILES[name])

    return routes
